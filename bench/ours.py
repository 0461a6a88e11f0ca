"""Builds a stack with stackbuild."""

import json
import os
import re
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator, List

from common import Build, run


def build(program: Path, stack: Path, *options: str) -> Build:
    """Builds every cell of a stack, and reads the phases from the JSON report."""
    start = time.monotonic()
    report = run(program, "build", "--json", "--timings", *options, stack.name, cwd=stack.parent).stdout
    seconds = time.monotonic() - start

    cells = []
    for cell in json.loads(report)["cells"]:
        timings = cell["timings"]
        phases = {phase["name"]: phase["seconds"] for phase in timings["phases"]}
        phases.update({f"... {work['name']}": work["seconds"] for work in timings["work"]})
        cells.append(Build(seconds=sum(phases.values()), size=cell["size"], phases=phases))
    return Build.of_cells(seconds, cells)


def resident_kb(program: Path) -> int:
    """Returns the resident memory of every process that runs the program, which is the client and its engine."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.path.samefile(process / "exe", program):
                total += sum(map(int, re.findall(r"VmRSS:\s*(\d+)", (process / "status").read_text())))
    return total


@contextmanager
def sampling_memory(program: Path) -> Iterator[List[int]]:
    """Yields a list to which resident_kb is appended twice a second."""
    samples = [0]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.5):
            samples.append(resident_kb(program))

    threading.Thread(target=sample).start()
    try:
        yield samples
    finally:
        done.set()
