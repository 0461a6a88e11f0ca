#!/usr/bin/env python3
"""Locks a project of about 200 packages with stackbuild and with `uv lock`, in turns, and prints the ratios.

Needs Go, and the network. The first turn starts from empty caches. The later ones start from no lock file.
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
WARM_TURNS = 3


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uv", type=Path, help="the uv to compare with")
    uv = parser.parse_args().uv.resolve()
    python = "{}.{}".format(*sys.version_info)

    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        os.environ.update(STACKBUILD_HOME=str(work / "state"), UV_CACHE_DIR=str(work / "uv"))
        run("go", "build", "-o", work / "stackbuild", "./cmd/stackbuild", cwd=REPOSITORY)
        project = work / "project"
        project.mkdir()
        (project / "pyproject.toml").write_text(
            f'[project]\nname = "project"\nversion = "1"\nrequires-python = "=={python}.*"\n'
            f"dependencies = {json.dumps(DEPENDENCIES)}\n[tool.uv]\npackage = false\n"
        )

        ours: List[Measurement] = []
        theirs: List[Measurement] = []
        for _ in range(1 + WARM_TURNS):
            theirs.append(measure([str(uv), "lock", "--system-certs", "--python", sys.executable], project))
            (project / "uv.lock").unlink()
            ours.append(measure([str(work / "stackbuild"), "lock", "."], project))
            lock = json.loads((project / "stackbuild.lock.json").read_text())
            (project / "stackbuild.lock.json").unlink()

        wheels = sum(map(len, lock["cells"]["project"]["wheels"]["files"].values()))
        downloaded = megabytes_in(work / "state/downloads")

    print(f"{wheels} Python packages, of {len(lock['files'])} files in stackbuild's lock")
    print(f"cold: {ours[0].seconds:.1f} s, with {downloaded:.0f} MB of packages, against {theirs[0].seconds:.1f} s")
    our_median, their_median = (statistics.median(turn.seconds for turn in turns[1:]) for turns in (ours, theirs))
    print(f"warm: {our_median:.1f} s against {their_median:.1f} s: {our_median / their_median:.1f}")
    print(f"stackbuild's peak memory: {max(turn.peak_mb for turn in ours):.0f} MB")


if __name__ == "__main__":
    main()
