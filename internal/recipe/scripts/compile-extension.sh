#!/bin/bash
# Compiles the extension that /recipe/extension.json describes, and installs it under /out.
set -euo pipefail

# These are the user's packages that the extension requires.
if [[ -d /packages ]]; then
  cp -R --remove-destination /packages/. /
fi
/sbin/ldconfig

jobs=1
# shellcheck source=/dev/null
source /recipe/compiler.sh
echo "compiling with $jobs jobs"
MAX_JOBS=$jobs /opt/stack/bin/python /recipe/compile_extension.py
/opt/stack/bin/python /recipe/bytecode.py /out /out
