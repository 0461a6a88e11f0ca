#!/usr/bin/env python3
"""Builds stacks with stackbuild and with a Dockerfile or Apptainer, in turns, and prints the ratios.

Needs root, Go, debootstrap and micromamba. What the two need beforehand is made first, and is not timed.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import List

import apptainer
import dockerfile
import edits
import ours
from cases import CASES, Case
from common import REPOSITORY, Build, run

SIF_CASE = "sif"
# A shared machine's speed changes from one moment to the next, so the two images take turns this many times.
TURNS = 9


def print_comparison(title: str, our_build: Build, their_build: Build) -> None:
    """Prints both durations, their ratio, and each phase that took at least a second."""
    ratio = our_build.seconds / their_build.seconds
    print(f"  {title}: {our_build.seconds:.2f} s against {their_build.seconds:.2f} s: {ratio:.2f}")
    for tool, build in (("stackbuild", our_build), ("Dockerfile", their_build)):
        for phase, seconds in build.phases.items():
            if seconds >= 1:
                print(f"    {tool} {seconds:6.1f} s  {phase:.90}")


def print_sizes(our_build: Build, their_build: Build) -> None:
    ratio = our_build.size / their_build.size
    print(f"  size: {our_build.size / 1e6:.0f} MB against {their_build.size / 1e6:.0f} MB: {ratio:.2f}")


def compare_speed_in_images(program: Path, work: Path, our_image: str, their_image: str) -> None:
    """Times the tasks of in_image.py in both images."""
    shutil.copy(REPOSITORY / "bench/in_image.py", work)

    def milliseconds(image: str, command: List[str]) -> float:
        return 1000 * float(run(program, "run", image, "--", *command, cwd=work).stdout)

    for task, launcher in (("import", []), ("allreduce", ["mpirun", "--allow-run-as-root", "-np", "2"])):
        command = [*launcher, "python", "in_image.py", task]
        our_times = []
        their_times = []
        for _ in range(TURNS):
            our_times.append(milliseconds(our_image, command))
            their_times.append(milliseconds(their_image, command))

        ranges = [f"{min(times):.1f} to {max(times):.1f} ms" for times in (our_times, their_times)]
        median = statistics.median(a / b for a, b in zip(our_times, their_times))
        best = min(our_times) / min(their_times)
        print(f"  {task}: {' against '.join(ranges)}: {median:.2f} at the median, {best:.2f} at their best")


def write_ten_copies(stack: Path) -> Path:
    """Writes a file with ten renamed copies of the stack "matrix", and a lock for it."""
    names = [f"copy{number}" for number in range(10)]
    copies = stack.with_name("copies.hcl")
    copies.write_text("".join(stack.read_text().replace('"matrix"', f'"{name}"') for name in names))

    lock = json.loads(stack.with_suffix(".lock.json").read_text())
    cells = lock["cells"]
    lock["cells"] = {cell.replace("matrix", name): inputs for name in names for cell, inputs in cells.items()}
    copies.with_suffix(".lock.json").write_text(json.dumps(lock))
    return copies


def compare_with_ten_copies(program: Path, stack: Path) -> None:
    """Shows how the time of a cached build grows with the number of cells."""

    def best_of_three(file: Path) -> float:
        return min(ours.build(program, file).seconds for _ in range(3))

    copies = write_ten_copies(stack)
    ours.build(program, copies)
    few = best_of_three(stack)
    many = best_of_three(copies)
    print(f"  80 cached cells against 8: {many:.2f} s against {few:.2f} s: {many / few:.1f}")


def copy_stack(case: Case, work: Path) -> Path:
    """Copies a case's stack and its lock, and gives stackbuild an empty state directory."""
    os.environ.update(STACKBUILD_HOME=str(work / "state"), BUILDKIT_HOST="")
    shutil.copy((REPOSITORY / case.stack).with_suffix(".lock.json"), work)
    return Path(shutil.copy(REPOSITORY / case.stack, work))


def compare(name: str, case: Case, tools: Path, work: Path) -> None:
    """Measures one case: a cold build, a build with nothing changed, and then what suits the case."""
    program = tools / "stackbuild"
    stack = copy_stack(case, work)
    (work / "app").mkdir()
    if name != "matrix":
        edits.add_copy(stack)

    def build_both(added_packages: List[str]) -> edits.Pair:
        return ours.build(program, stack), dockerfile.build(tools, work, case, added_packages)

    with dockerfile.stock_daemon(tools, work):
        with ours.sampling_memory(program) as samples:
            our_cold = ours.build(program, stack)
        print(f"  memory of stackbuild and its engine, over {our_cold.seconds:.0f} s: {max(samples) / 1000:.0f} MB")

        # Neither tool is to pay for writing out the other's files.
        os.sync()
        their_cold = dockerfile.build(tools, work, case, [])
        os.sync()
        print_comparison("cold", our_cold, their_cold)
        print_sizes(our_cold, their_cold)
        print_comparison("nothing changed", *edits.change_nothing(build_both))
        if name == "matrix":
            compare_with_ten_copies(program, stack)
            return

        print_comparison("one line of a copied file edited", *edits.edit_copied_file(stack, build_both))
        print_comparison("one package added", *edits.add_package(stack, build_both))
        if name == "mxnet2-cpu":
            compare_speed_in_images(program, work, f"oci:images:{name}", "oci:theirs-0")
            print_comparison("nothing changed in 2 GB", *edits.change_nothing_in_large_copy(stack, build_both))


def compare_sif(tools: Path, work: Path) -> None:
    """Measures a cold build of the project to a SIF file."""
    our_cold = ours.build(tools / "stackbuild", copy_stack(CASES["project"], work), "--to=sif:ours.sif")
    our_cold.size = (work / "ours.sif").stat().st_size
    os.sync()
    their_cold = apptainer.build(tools, work)
    print_comparison("cold", our_cold, their_cold)
    print_sizes(our_cold, their_cold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CASES, SIF_CASE]
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--tools", type=Path, metavar="DIR", help="keep buildkitd and the Debian root there")
    options = parser.parse_args()
    if not set(names) >= set(options.cases):
        parser.error(f"the cases are {', '.join(names)}")
    missing = [tool for tool in ("go", "debootstrap", "micromamba") if not shutil.which(tool)]
    if missing or os.geteuid() != 0:
        parser.error(f"run it as root, with {', '.join(missing or ['go'])} on the PATH")

    with tempfile.TemporaryDirectory() as temporary:
        tools = (options.tools or Path(temporary)).resolve()
        tools.mkdir(parents=True, exist_ok=True)
        run("go", "build", "-o", tools / "stackbuild", "./cmd/stackbuild", cwd=REPOSITORY)
        dockerfile.prepare(tools)
        for name in options.cases or names:
            print(name)
            with tempfile.TemporaryDirectory() as work:
                if name == SIF_CASE:
                    compare_sif(tools, Path(work))
                else:
                    compare(name, CASES[name], tools, Path(work))
            os.sync()


if __name__ == "__main__":
    main()
