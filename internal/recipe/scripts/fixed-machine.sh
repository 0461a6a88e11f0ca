#!/bin/bash
# Stands in for date, hostname and uname, by the name that it is called with. Projects such as HDF5 record
# when and where they were built, which would give each build another digest.
set -eu

case ${0##*/} in
date)
  for argument; do
    case $argument in
    -d* | -r* | -ud* | -ur* | --date* | --reference*) exec /usr/bin/env PATH=/usr/bin:/bin date "$@" ;;
    esac
  done
  exec /usr/bin/env PATH=/usr/bin:/bin date --utc --date="@$SOURCE_DATE_EPOCH" "$@"
  ;;
hostname)
  echo stackbuild
  ;;
uname)
  real() { PATH=/usr/bin:/bin uname "$@"; }
  answer=$(real "$@")
  # The kernel's version may hold its release, so it goes first. The release is the oldest that glibc 2.28 runs on.
  answer=${answer/"$(real -v)"/#1}
  answer=${answer/"$(real -r)"/3.2.0}
  if [[ " $* " =~ \ (-[a-z]*[an][a-z]*|--all|--nodename)\  ]]; then
    answer=${answer/"$(real -n)"/stackbuild}
  fi
  echo "$answer"
  ;;
esac
