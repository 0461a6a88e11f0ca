#!/bin/bash
# Stands in for Python, and passes each call of `python -c CODE` to the running one_interpreter.py.
set -euo pipefail

if [[ $# != 2 || $1 != -c ]]; then
  exec /opt/stack/bin/python "$@"
fi
printf '%s\0%s' "${PYTHONPATH-}" "$2" >"$INTERPRETER_PIPES/requests"
exec cat "$INTERPRETER_PIPES/replies"
