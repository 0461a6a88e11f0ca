"""The changes that people make all day, each followed by a build with both tools."""

import os
import statistics
from pathlib import Path
from typing import Callable, List, Tuple

from common import Build

# Each is pure Python, and in none of the stacks.
ADDED_PACKAGES = ["humanize==4.9.0", "toolz==0.12.1", "cachetools==5.3.3"]
EDITS = 5
LARGE_FILES = 20
LARGE_FILE_BYTES = 100_000_000

# A Pair holds stackbuild's build and the Dockerfile's. A BuildBoth is given the packages that the Dockerfile is to add.
Pair = Tuple[Build, Build]
BuildBoth = Callable[[List[str]], Pair]


def add_copy(stack: Path) -> None:
    """Gives a stack a copy block for the directory app, which the Dockerfiles copy too."""
    stack.write_text(stack.read_text().rstrip().rstrip("}") + '\n  copy "app" { to = "/app" }\n}\n')
    (stack.parent / "app/train.py").write_text("print(0)\n")


def median_of(pairs: List[Pair]) -> Pair:
    """Returns the median build of each tool."""

    def median(builds: List[Build]) -> Build:
        seconds = statistics.median_low(build.seconds for build in builds)
        return next(build for build in builds if build.seconds == seconds)

    return median([ours for ours, _ in pairs]), median([theirs for _, theirs in pairs])


def change_nothing(build_both: BuildBoth) -> Pair:
    return median_of([build_both([]) for _ in range(EDITS)])


def edit_copied_file(stack: Path, build_both: BuildBoth) -> Pair:
    pairs = []
    for number in range(1, EDITS + 1):
        (stack.parent / "app/train.py").write_text(f"print({number})\n")
        pairs.append(build_both([]))
    return median_of(pairs)


def add_package(stack: Path, build_both: BuildBoth) -> Pair:
    """Adds each package in turn, and takes it out again. stackbuild's time includes locking."""
    lock = stack.with_suffix(".lock.json")
    original_stack, original_lock = stack.read_text(), lock.read_text()
    text = original_stack if "packages" in original_stack else original_stack.replace("{", "{\n  packages  = []", 1)

    pairs = []
    for package in ADDED_PACKAGES:
        stack.write_text(text.replace("packages  = [", f'packages  = ["{package}", ', 1))
        pairs.append(build_both([package]))
        lock.write_text(original_lock)
    stack.write_text(original_stack)
    return median_of(pairs)


def change_nothing_in_large_copy(stack: Path, build_both: BuildBoth) -> Pair:
    for number in range(LARGE_FILES):
        (stack.parent / f"app/weights-{number}.bin").write_bytes(os.urandom(LARGE_FILE_BYTES))
    build_both([])
    return change_nothing(build_both)
