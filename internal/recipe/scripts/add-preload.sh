#!/bin/sh
# Adds the library $1 to those that every program of the image loads, after any that the image already has.
set -eu

mkdir /out/etc
{
  if [ -s /etc/ld.so.preload ]; then
    printf '%s\n' "$(cat /etc/ld.so.preload)"
  fi
  echo "$1"
} >/out/etc/ld.so.preload
