#!/usr/bin/env python3
"""Locks a project of about 200 packages with stackbuild and with `uv lock`, in turns, and prints the ratios.

Needs Go, and the network. The first turn starts from empty caches. The later ones start from no lock file.
Each turn then adds one package, and locks again.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import List, NamedTuple

from common import REPOSITORY, run

# None of these is pinned, so that both tools have to search. hydra-core and rouge-score bring source-only packages.
DEPENDENCIES = [
    "torch", "torchvision", "transformers", "datasets", "accelerate", "peft", "lightning", "hydra-core", "wandb",
    "tensorboard", "mlflow", "gradio", "scikit-learn", "matplotlib", "rouge-score", "einops", "timm", "pytest",
    "librosa", "optuna", "h5py", "seaborn", "sentencepiece", "ray",
]  # fmt: skip
ADDED = "humanize"
WARM_TURNS = 3


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float


class Turn(NamedTuple):
    first: Measurement
    added: Measurement


def measure(command: List[str], project: Path) -> Measurement:
    """Runs a command, and samples the memory of that one process, without its children."""
    start = time.monotonic()
    peak_kb = 0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=project, stdout=output, stderr=output)
        while process.poll() is None:
            high_water = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak_kb = max(peak_kb, int(high_water[1]) if high_water else 0)
            time.sleep(0.02)
        if process.returncode != 0:
            output.seek(0)
            sys.exit(output.read().decode())
    return Measurement(time.monotonic() - start, peak_kb / 1000)


def megabytes_in(directory: Path) -> float:
    return sum(file.stat().st_size for file in directory.iterdir()) / 1e6


def write_project(project: Path, dependencies: List[str]) -> None:
    python = "{}.{}".format(*sys.version_info)
    (project / "pyproject.toml").write_text(
        f'[project]\nname = "project"\nversion = "1"\nrequires-python = "=={python}.*"\n'
        f"dependencies = {json.dumps(dependencies)}\n[tool.uv]\npackage = false\n"
    )


def lock_twice(command: List[str], project: Path) -> Turn:
    write_project(project, DEPENDENCIES)
    first = measure(command, project)
    write_project(project, [*DEPENDENCIES, ADDED])
    return Turn(first, measure(command, project))


def print_medians(title: str, ours: List[Measurement], theirs: List[Measurement]) -> None:
    our_median, their_median = (statistics.median(each.seconds for each in side) for side in (ours, theirs))
    print(f"{title}: {our_median:.1f} s against {their_median:.1f} s: {our_median / their_median:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uv", type=Path, help="the uv to compare with")
    uv = parser.parse_args().uv.resolve()

    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        os.environ.update(STACKBUILD_HOME=str(work / "state"), UV_CACHE_DIR=str(work / "uv"))
        run("go", "build", "-o", work / "stackbuild", "./cmd/stackbuild", cwd=REPOSITORY)
        project = work / "project"
        project.mkdir()

        ours: List[Turn] = []
        theirs: List[Turn] = []
        for _ in range(1 + WARM_TURNS):
            theirs.append(lock_twice([str(uv), "lock", "--system-certs", "--python", sys.executable], project))
            (project / "uv.lock").unlink()
            ours.append(lock_twice([str(work / "stackbuild"), "lock", "."], project))
            lock = json.loads((project / "stackbuild.lock.json").read_text())
            (project / "stackbuild.lock.json").unlink()

        wheels = sum(map(len, lock["cells"]["project"]["wheels"]["files"].values()))
        downloaded = megabytes_in(work / "state/downloads")

    print(f"{wheels} Python packages, of {len(lock['files'])} files in stackbuild's lock")
    our_cold, their_cold = ours[0].first.seconds, theirs[0].first.seconds
    print(f"cold: {our_cold:.1f} s, with {downloaded:.0f} MB of packages, against {their_cold:.1f} s")
    print_medians("warm", [turn.first for turn in ours[1:]], [turn.first for turn in theirs[1:]])
    print_medians("one package added", [turn.added for turn in ours], [turn.added for turn in theirs])
    print(f"stackbuild's peak memory: {max(turn.first.peak_mb for turn in ours):.0f} MB")


if __name__ == "__main__":
    main()
