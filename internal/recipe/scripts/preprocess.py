"""Splits the build of a Ninja target in the current directory: preprocess.py TARGET JOBS.

/out/common gets the preprocessed sources that read no header of MPI, and /out/horovod the rest.
Each has a build.ninja that needs only the compiler.
Cells that agree on a directory's content share its compile, whatever else they differ in.
The current directory gets the list of CUDA libraries, `kernels`, and the commands that are left, `link.sh`.
"""

import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import List, NamedTuple

OUT = Path("/out")
# These options are each followed by a value, which only the preprocessor or the original command needs.
OPTIONS_WITH_A_VALUE = {"-c", "-o", "-MF", "-MT", "-isystem", "-include", "-I", "-D"}
RULES = """builddir = /tmp
rule compile
  command = $compiler -c $in -o $out
  description = Building CXX object $out
"""


class Unit(NamedTuple):
    """A preprocessed source file, and the command that compiles it without its input and output."""

    preprocessed: Path
    object_file: str
    compiler: List[str]


def commands_of(*targets: str) -> List[str]:
    """Returns the commands that Ninja would run to build some targets, in order."""
    listing = subprocess.check_output(["/opt/build-tools/bin/ninja", "-t", "commands", *targets], encoding="utf-8")
    return listing.splitlines()


def without_preprocessor_options(command: List[str]) -> List[str]:
    kept = []
    for previous, word in zip(["", *command], command):
        is_option_or_value = word in OPTIONS_WITH_A_VALUE or previous in OPTIONS_WITH_A_VALUE
        if not is_option_or_value and not word.startswith(("-I", "-D", "-MD")):
            kept.append(word)
    return kept


def preprocess(command: List[str]) -> Unit:
    """Runs one of Ninja's compile commands only as far as the preprocessor."""
    output = command.index("-o") + 1
    object_file = command[output]
    is_gloo = object_file.startswith("third_party/") and "/mpi/" not in object_file
    directory = "common" if is_gloo or "autotuner" in object_file else "horovod"
    preprocessed = OUT / directory / (object_file + ".ii")
    for path in (preprocessed, Path(object_file)):
        path.parent.mkdir(parents=True, exist_ok=True)

    process = subprocess.run([*command[:output], str(preprocessed), *command[output + 1 :], "-E"])
    if process.returncode != 0:
        sys.exit(process.returncode)

    # Between two releases of Python, the output differs only in the paths of the framework's headers.
    site_packages = sysconfig.get_paths()["purelib"].encode()
    preprocessed.write_bytes(preprocessed.read_bytes().replace(site_packages, b"site-packages"))
    # Nobody acts on the warnings about these sources, and some take long to find.
    compiler = ["-w" if word == "-Wall" else word for word in without_preprocessor_options(command)]
    return Unit(preprocessed, object_file, compiler)


def write_ninja(directory: Path, units: List[Unit]) -> None:
    text = RULES
    # The largest files go first, so that the other cores are not idle while one of those compiles at the end.
    for unit in sorted(units, key=lambda unit: -unit.preprocessed.stat().st_size):
        compiler = " ".join(map(shlex.quote, unit.compiler)).replace("$", "$$")
        text += f"build {unit.object_file}: compile /input/{unit.object_file}.ii\n  compiler = {compiler}\n"
    (directory / "build.ninja").write_text(text)


def main(target: str, jobs: str) -> None:
    commands = commands_of(target)
    # The last command is the link, which names the CUDA libraries. Another step compiles those.
    kernels = sorted({word for word in commands[-1].split() if word.endswith("cuda_kernels.a")})
    kernel_commands = commands_of(*kernels) if kernels else []
    commands = [command for command in commands if command not in kernel_commands]
    compiles = [command for command in commands if " -c " in command]

    with ThreadPoolExecutor(int(jobs)) as pool:
        units = list(pool.map(preprocess, map(shlex.split, compiles)))
    for directory in (OUT / "common", OUT / "horovod"):
        write_ninja(directory, [unit for unit in units if directory in unit.preprocessed.parents])
    Path("kernels").write_text("".join(f"{library}\n" for library in kernels))
    Path("link.sh").write_text("".join(f"({command})\n" for command in commands if command not in compiles))


if __name__ == "__main__":
    main(*sys.argv[1:])
