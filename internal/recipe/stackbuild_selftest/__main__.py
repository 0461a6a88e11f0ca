"""Runs the self-test as `python -m stackbuild_selftest`, which works outside an image too."""

import sys

from . import main

sys.exit(main())
