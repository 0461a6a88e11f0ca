# shellcheck shell=bash
# Bash reads this file, as its BASH_ENV, before a user's test script. It makes the script stop at the first failure.

# The script, and any script that it starts, sees the image's own BASH_ENV.
BASH_ENV=$IMAGE_BASH_ENV
unset IMAGE_BASH_ENV
if [[ -z $BASH_ENV ]]; then
  unset BASH_ENV
elif [[ -f $BASH_ENV ]]; then
  # shellcheck source=/dev/null
  source "$BASH_ENV"
fi

stackbuild_report_failure() {
  # After `set +e` the script handles failures itself.
  if [[ $- == *e* ]]; then
    echo "error: line $2 of ${BASH_SOURCE[1]##*/} failed with status $1" >&2
  fi
}
trap 'stackbuild_report_failure "$?" "$LINENO"' ERR

set -o errexit -o errtrace -o pipefail
# A base image may have a Bash older than 4.4, which lacks this option.
shopt -s inherit_errexit 2>/dev/null || true
