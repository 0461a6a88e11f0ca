#!/bin/bash
# Compiles the library or MPI that /recipe/extension.json describes, and installs it under /out.
# Its argument is the Python to do that with.
set -euo pipefail

/sbin/ldconfig
jobs=1
# shellcheck source=/dev/null
source /recipe/compiler.sh
MAX_JOBS=$jobs exec "$1" /recipe/compile_library.py
