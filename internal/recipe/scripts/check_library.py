"""Checks, in the finished image, what a library block installed.

check_library.py RECORD CONDA_META [--load]
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, List

LIBRARY_DIR = Path("/opt/stack/lib")
LOAD = "import ctypes, os, sys\ntry: ctypes.CDLL(sys.argv[1], os.RTLD_NOW)\nexcept OSError as error: sys.exit(error)"

# Maps a pattern in the loader's message to a hint, with {} as its group.
HINTS = {
    r"(libcudart\S*?):? (?:cannot open|=> not found)": (
        "the framework brings no {}. Link CUDA's run time statically, or set cuda.nvcc to the framework's release"
    ),
    r"(\S+?):? (?:cannot open shared|=> not found)": (
        "add the package that has {} to the block's conda, as build_conda does not stay in the image. "
        'If your sites supply it, add a block waive "missing-library"'
    ),
    r"undefined symbol: (\w+)": 'link it against the library that has {}, as with "LIBS=-lNAME" in configure or make',
    r"version `(GLIBC_[\d.]+)' not found": "the image's glibc lacks {}. Choose an older toolchain, or a newer base",
}


def read_json(path: Path) -> Dict[str, Any]:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def fail(error: str, hint: str) -> None:
    print(f"error: {error}", flush=True)
    sys.exit(f"hint: {hint}")


def check_owners(record: Path, conda_meta: Path) -> None:
    """Fails if another library or a conda package has one of the files, since the image can hold only one copy."""
    library = read_json(record)
    files = set(library["files"])
    for other in map(read_json, sorted(set(record.parent.glob("*.json")) - {record})):
        shared = sorted(files.intersection(other["files"]))
        if shared:
            fail(
                f"{library['name']} and {other['name']} both install {shared[0]}",
                "have one of them use the other's copy, with needs and an option of configure",
            )

    rivals = {}
    for package in map(read_json, sorted(conda_meta.glob("*.json"))):
        shared = sorted(files.intersection(str(LIBRARY_DIR.parent / name) for name in package["files"]))
        if shared:
            rivals[package["name"]] = shared[0]
    if rivals:
        first = next(iter(rivals))
        fail(
            f"the library {library['name']} and the conda package {first} both install {rivals[first]}",
            f"add replaces = {json.dumps(list(rivals))} to the block. "
            "A package that Python itself needs cannot be replaced, so use that one and remove the block",
        )


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def load_problem(path: Path) -> str:
    """Returns why a library or program cannot be loaded, or ""."""
    # A plugin in a subdirectory may take symbols from the program that opens it, so only its libraries are checked.
    is_library = path.parent == LIBRARY_DIR and ".so" in path.name
    command = [sys.executable, "-I", "-c", LOAD] if is_library else ["ldd"]
    result = subprocess.run(
        [*command, str(path)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    )
    if is_library and result.returncode != 0:
        return result.stdout.strip() or f"it ends the program with status {result.returncode}"
    return next((line.strip() for line in result.stdout.splitlines() if not is_library and "not found" in line), "")


def hint_for(problem: str) -> str:
    for pattern, hint in HINTS.items():
        match = re.search(pattern, problem)
        if match:
            return hint.format(match[1])
    return "try another release or other options, or fix it with patches"


def check_loading(library: Dict[str, Any]) -> None:
    for path in filter(is_elf, map(Path, library["files"])):
        problem = load_problem(path)
        if problem:
            fail(f"{path} of the library {library['name']} cannot load: {problem}", hint_for(problem))


def main(arguments: List[str]) -> None:
    record = Path(arguments[0])
    check_owners(record, Path(arguments[1]))
    if "--load" in arguments:
        check_loading(read_json(record))


if __name__ == "__main__":
    main(sys.argv[1:])
