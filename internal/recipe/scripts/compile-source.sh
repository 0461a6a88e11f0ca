#!/bin/bash
# Runs build_source.py with a compiler.
set -euo pipefail

/sbin/ldconfig

# A pinned image that lacks a packaged compiler may have one from its base.
if [[ ! -v TOOLCHAIN_ENABLE && ! -d /opt/toolchain/bin ]]; then
  export TOOLCHAIN_ENABLE=
fi
jobs=1
# shellcheck source=/dev/null
source /recipe/compiler.sh
MAX_JOBS=$jobs exec /opt/stack/bin/python /recipe/build_source.py
