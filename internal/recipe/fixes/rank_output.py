"""horovodrun --output-filename for Open MPI 5. stackbuild adds this module, and edits Horovod to call it.

Open MPI 5 leaves output files to PMIx, which can take an existing directory for an error and then drops the output.
So each rank copies its own output, to the files that Open MPI 4 would write: DIRECTORY/1/rank.N/stdout and stderr.
"""

import copy
import os
from typing import Any, List, Tuple

# The command replaces the shell, so its signals and exit status are its own. Each tee outlives the signals that mpirun
# sends to the rank's process group, to keep the rank's last words. Python would buffer what it writes to a pipe.
RANK_SCRIPT = """
set -e
printf -v directory '%s/1/rank.%0*d' "$1" "$2" "$OMPI_COMM_WORLD_RANK"
shift 2
mkdir -p "$directory"
: >"$directory/stdout" 2>"$directory/stderr"
copy_to() {
  trap '' HUP INT TERM USR1 USR2
  exec tee "$1"
}
export PYTHONUNBUFFERED=1
exec "$@" > >(copy_to "$directory/stdout") 2> >(copy_to "$directory/stderr" >&2)
"""


def redirect(command: List[str], settings: Any) -> Tuple[List[str], Any]:
    """Returns a command that writes the output files itself, and settings that no longer ask mpirun for them."""
    if not settings.output_filename:
        return command, settings
    directory = os.path.abspath(settings.output_filename)
    digits = len(str(settings.num_proc))
    remaining = copy.copy(settings)
    remaining.output_filename = None
    return ["bash", "-c", RANK_SCRIPT, "horovodrun", directory, str(digits), *command], remaining
