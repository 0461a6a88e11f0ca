"""horovodrun --output-filename for Open MPI 5. stackbuild adds this module, and edits Horovod to call it.

Open MPI 5 leaves output files to PMIx, which can take an existing directory for an error and then drops the output.
So each rank runs under this file, which copies its output to the launcher and to the files that Open MPI 4 would
write: DIRECTORY/1/rank.N/stdout and stderr.
"""

import copy
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any, List, Tuple

# mpirun sends these to the rank's whole process group, so the command gets them without any forwarding.
GROUP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# How long to wait for the end of a failed command's output, which a child that it left behind may hold open.
DRAIN_SECONDS = 5


def redirect(command: List[str], settings: Any) -> Tuple[List[str], Any]:
    """Returns a command that writes the output files itself, and settings that no longer ask mpirun for them."""
    if not settings.output_filename:
        return command, settings
    directory = os.path.abspath(settings.output_filename)
    digits = len(str(settings.num_proc))
    remaining = copy.copy(settings)
    remaining.output_filename = None
    return [sys.executable, "-I", os.path.abspath(__file__), directory, str(digits), *command], remaining


def copy_output(source: Any, *destinations: IO[bytes]) -> None:
    # If a destination fails, closing the pipe ends the command instead of blocking it.
    with source:
        for data in iter(lambda: source.read(1 << 16), b""):
            for destination in destinations:
                destination.write(data)
                destination.flush()


def run_rank(directory: str, digits: str, *command: str) -> int:
    """Returns only when the output has been written, because mpirun kills what is left of a rank that fails."""
    own = Path(directory, "1", "rank." + os.environ["OMPI_COMM_WORLD_RANK"].zfill(int(digits)))
    own.mkdir(parents=True, exist_ok=True)
    with (own / "stdout").open("wb") as stdout, (own / "stderr").open("wb") as stderr:
        for number in GROUP_SIGNALS:
            signal.signal(number, lambda *_: None)
        # Python would buffer what it writes to a pipe, and lose that in a crash.
        environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0, close_fds=False
        )
        routes = [(process.stdout, stdout, sys.stdout.buffer), (process.stderr, stderr, sys.stderr.buffer)]
        copiers = [threading.Thread(target=copy_output, args=route, daemon=True) for route in routes]
        for copier in copiers:
            copier.start()
        status = process.wait()
        for copier in copiers:
            copier.join(None if status == 0 else DRAIN_SECONDS)
    if status < 0:
        print(f"{command[0]} was ended by signal {-status}", file=sys.stderr, flush=True)
        return 128 - status
    return status


if __name__ == "__main__":
    sys.exit(run_rank(*sys.argv[1:]))
