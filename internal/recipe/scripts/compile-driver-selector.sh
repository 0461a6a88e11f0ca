#!/bin/bash
# Compiles select_cuda_driver.c into $SELECTOR under /out.
set -euo pipefail

# shellcheck source=/dev/null
source /recipe/compiler.sh
mkdir -p "/out${SELECTOR%/*}"
"$CC" -std=gnu99 -O2 -Wall "$BASELINE_FLAG" -shared -fPIC -s -Wl,--as-needed \
  -DCOMPAT_DIR="\"$COMPAT_DIR\"" -DCOMPAT_BRANCHES="$COMPAT_BRANCHES" \
  /recipe/select_cuda_driver.c -o "/out$SELECTOR"
