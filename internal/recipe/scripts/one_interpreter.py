"""Runs a command whose calls of `python -c` all go to this interpreter: one_interpreter.py DIRECTORY COMMAND...

Horovod's CMake files ask about the framework in up to seven such calls, each of which would import it again.
The command must call one-interpreter.sh in place of Python. The two talk through named pipes in a new DIRECTORY.
"""

import os
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from typing import List


def run_and_exit(command: List[str], pipes: Path) -> None:
    status = 1
    try:
        status = subprocess.call(command, env={**os.environ, "INTERPRETER_PIPES": str(pipes)})
    except OSError:
        traceback.print_exc()
    # The main thread is waiting for a request that will not come.
    os._exit(status)


def serve_request(pipes: Path) -> None:
    """Runs the code of one call, with its standard output sent to the caller."""
    python_path, code = (pipes / "requests").read_text(encoding="utf-8").split("\0")
    sys.path[:0] = [directory for directory in python_path.split(":") if directory and directory not in sys.path]
    with (pipes / "replies").open("wb") as replies:
        os.dup2(replies.fileno(), 1)
    stdout, stderr = sys.stdout, sys.stderr
    try:
        exec(code, {"__name__": "__main__"})
    except Exception:
        traceback.print_exc(file=stderr)

    # Some of the calls replace the streams.
    sys.stdout, sys.stderr = stdout, stderr
    stdout.flush()
    # This closes the pipe, which ends the call.
    os.dup2(2, 1)


def main(pipes: Path, command: List[str]) -> None:
    pipes.mkdir()
    os.mkfifo(pipes / "requests")
    os.mkfifo(pipes / "replies")
    # Frameworks install signal handlers as they are imported, which only the main thread may do.
    threading.Thread(target=run_and_exit, args=(command, pipes), daemon=True).start()
    while True:
        serve_request(pipes)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
