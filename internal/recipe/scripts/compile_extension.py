"""Builds the wheel of the extension that /recipe/extension.json describes, and installs it under /out."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any, Dict, List

import extension_wheel
import record_build

SITE = Path(sysconfig.get_paths()["purelib"])
WRAPPERS = Path("/build/bin")
PIP = [sys.executable, "-m", "pip", "--no-cache-dir", "--disable-pip-version-check"]
# These would crowd out the lines that say why a build failed.
PIP_ASIDES = re.compile(rb"subprocess-exited-with|originates from a subprocess|hint: See above|Failed (to )?build")

# The first that matches a failed build's output is shown.
HINTS = {
    r"urlopen error|name resolution|Network is unreachable|Connection refused|ProxyError|resolve (host|proxy)": (
        "it reached for the network, which a build does not have. List the packages that it fetches in build_requires, "
        "and turn off any download of a prebuilt wheel with env or a patch"
    ),
    r"No module named '(\w+)|No matching distribution found for ([\w.-]+)": "add what provides {} to build_requires",
    r"CUDA_HOME|nvcc.*not found|cuda\w*\.h: No such file": "it needs nvcc: set cuda = true, with a CUDA framework",
    r"error: (\S+): No such|cannot find -l(\w+)": "add what provides {} to conda, or name its extension in needs",
    r"__cxx11|abi:cxx11": "it mixes the two std::string ABIs. Remove any _GLIBCXX_USE_CXX11_ABI from its flags",
    r"": "this release may not support this framework or compiler. Try another version, or mend it with patches",
}


def add_wrapper(path: Path, name: str, program: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-IS", "/recipe/compiler_wrapper.py", name, program]
    path.write_text(f'#!/bin/sh\nexec {" ".join(map(shlex.quote, command))} "$@"\n')
    path.chmod(0o755)


def cuda_variables(toolkit: Path, architectures: List[int], libraries: List[Path]) -> Dict[str, str]:
    """Builds take nvcc from $CUDA_HOME, so they are given a copy of links, with the wrapper in it."""
    home = Path("/build/cuda")
    add_wrapper(home / "bin/nvcc", "nvcc", str(toolkit / "bin/nvcc"))
    for entry in [*toolkit.iterdir(), *(toolkit / "bin").iterdir()]:
        if not (home / entry.relative_to(toolkit)).exists():
            (home / entry.relative_to(toolkit)).symlink_to(entry)
    # NVIDIA's wheels lack the names that a linker looks for.
    for library in sorted(library for folder in libraries for library in folder.glob("lib*.so.*")):
        link = Path("/build/lib", library.name.split(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library)
    headers = [toolkit / "include", *sorted(SITE.glob("nvidia/*/include"))]
    return {
        "CUDA_HOME": str(home),
        "CUDACXX": str(home / "bin/nvcc"),
        "CPLUS_INCLUDE_PATH": ":".join(map(str, headers)),
        "CMAKE_INCLUDE_PATH": ":".join(map(str, headers)),
        "TORCH_CUDA_ARCH_LIST": ";".join(f"{gpu // 10}.{gpu % 10}" for gpu in architectures),
        "CUDAARCHS": ";".join(map(str, architectures)),
    }


def build_variables(settings: Dict[str, Any], libraries: List[Path]) -> Dict[str, str]:
    for names, variable in ((("gcc", "cc"), "CC"), (("g++", "c++"), "CXX")):
        for name in names:
            add_wrapper(WRAPPERS / name, names[0], os.environ[variable])
    Path("/build/lib").mkdir()
    tools = ["/build/cuda", "/opt/build-requires", "/opt/build-tools", "/opt/extension-tools"]
    jobs = os.environ["MAX_JOBS"]
    variables = {
        **os.environ,
        **dict.fromkeys(["CC", "OMPI_CC", "MPICH_CC"], f"{WRAPPERS}/gcc"),
        **dict.fromkeys(["CXX", "OMPI_CXX", "MPICH_CXX"], f"{WRAPPERS}/g++"),
        **dict.fromkeys(["STACKBUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"], jobs),
        "MAKEFLAGS": f"-j{jobs}",
        "PATH": ":".join([str(WRAPPERS), *(f"{tool}/bin" for tool in tools), os.environ["PATH"]]),
        "PYTHONPATH": str("/opt/build-requires" / SITE.relative_to(sys.prefix)),
        "LIBRARY_PATH": f"/build/lib:{settings['libraries']}:/opt/stack/lib",
        "CMAKE_LIBRARY_PATH": "/build/lib",
        "CMAKE_PREFIX_PATH": f"/opt/stack:{SITE}/torch",
        "PIP_NO_INDEX": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    if "DRIVER_STUBS" in os.environ:
        variables["LD_LIBRARY_PATH"] = os.environ["DRIVER_STUBS"]
        variables["LIBRARY_PATH"] += ":/opt/cuda-stubs/targets/x86_64-linux/lib/stubs"
    if settings["architectures"]:
        toolkit = Path(os.environ["STACKBUILD_CUDA_HOME"])
        variables.update(cuda_variables(toolkit, settings["architectures"], libraries))
    return {**variables, **settings["env"]}


def with_line_ends_of_source(patch: bytes) -> bytes:
    """Gives each hunk the line ends of the file that it changes, whichever the patch was saved with."""
    lines = []
    line_end = b"\n"
    original = [line.rstrip(b"\r") for line in patch.split(b"\n")]
    for line, following in zip(original, [*original[1:], b""]):
        if line.startswith(b"--- ") and following.startswith(b"+++ "):
            target = Path("/build/source", os.fsdecode(line[4:].split(b"\t")[0].partition(b"/")[2]))
            has_crlf = target.is_file() and target.read_bytes().partition(b"\n")[0].endswith(b"\r")
            line_end = b"\r\n" if has_crlf else b"\n"
        is_header = line.startswith((b"--- ", b"+++ "))
        # A backslash starts the note that the line before it has no line end.
        is_content = line[:1] in (b" ", b"+", b"-") and not is_header and not following.startswith(b"\\")
        lines.append(line + (line_end if is_content else b"\n"))
    return b"".join(lines)


def apply_patches(names: List[str], variables: Dict[str, str]) -> None:
    def apply(patch: bytes, *options: str) -> bool:
        command = ["patch", "-p1", "--batch", "--forward", "--no-backup-if-mismatch", *options]
        output = subprocess.DEVNULL if "--dry-run" in options else None
        return subprocess.run(command, input=patch, stdout=output, cwd="/build/source", env=variables).returncode == 0

    for number, name in enumerate(names):
        patch = Path(f"/recipe/{number}.patch").read_bytes()
        if not apply(patch, "--dry-run"):
            patch = with_line_ends_of_source(patch)
        if not apply(patch):
            print(f"error: the patch {name} does not apply", flush=True)
            sys.exit("hint: make it with `git diff` at the top of this release's source")


def build_wheel(folder: str, variables: Dict[str, str]) -> Path:
    command = [*PIP, "wheel", "--verbose", "--no-deps", "--no-build-isolation", "--wheel-dir=/build/wheel", "."]
    process = subprocess.Popen(
        command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    faults = []
    for line in process.stdout or []:
        if PIP_ASIDES.search(line):
            continue
        sys.stdout.buffer.write(line)
        sys.stdout.flush()
        if re.search(rb"(?i)error|fatal|undefined|cannot find", line) and b" -c " not in line:
            faults.append(line.decode(errors="replace"))
    if process.wait() != 0:
        for sign, hint in HINTS.items():
            match = re.search(sign, "".join(faults))
            if match:
                sys.exit("hint: " + hint.format(match[match.lastindex or 0]))
    return next(Path("/build/wheel").glob("*.whl"))


def check_ops(ops: List[str], folder: Path) -> None:
    """DeepSpeed passes over an op that it does not know or cannot build."""
    known = {
        (variable.lower(), name)
        for builder in folder.glob("op_builder/**/*.py")
        for variable, name in re.findall(r'"DS_BUILD_(\w+)"\s+NAME = "(\w+)"', builder.read_text(encoding="utf-8"))
    }
    record = (folder / "deepspeed/git_version_info_installed.py").read_text()
    built = {variable for variable, name in known if re.search(f"'{name}': (1|True)", record)}
    for op in sorted(set(ops) - built):
        print(f"error: DeepSpeed did not build the op {op}", flush=True)
        offered = sorted({variable for variable, name in known if f"'{name}'" in record})
        sys.exit(f"hint: here it has {', '.join(offered)}. The log says what one needs; most need cuda = true")


def main() -> None:
    settings = json.loads(Path("/recipe/extension.json").read_text(encoding="utf-8"))
    libraries = [Path(settings["libraries"]), *sorted(SITE.glob("nvidia/*/lib"))]
    variables = build_variables(settings, libraries)
    apply_patches(settings["patches"], variables)
    wheel = build_wheel(settings["folder"], variables)
    if settings["ops"]:
        check_ops(settings["ops"], Path(settings["folder"]))

    subprocess.run([sys.executable, "-m", "wheel", "unpack", "--dest=/build/unpacked", str(wheel)], check=True)
    wheel.unlink()
    (unpacked,) = Path("/build/unpacked").iterdir()
    extension_wheel.check_requirements(next(unpacked.glob("*.dist-info")), SITE)
    extension_wheel.set_runpaths(unpacked, SITE, libraries)
    subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir=/build/wheel", str(unpacked)], check=True)
    # By name, since pip records the path of a file that it is given.
    options = ["--quiet", "--no-deps", "--no-compile", "--ignore-installed", "--no-warn-script-location", "--pre"]
    name = wheel.name.split("-")[0]
    subprocess.run([*PIP, "install", *options, "--root=/out", "-f", "/build/wheel", name], env=variables, check=True)
    record_build.write(
        next(Path(f"/out{SITE}").glob("*.dist-info")),
        fixes=settings["patches"],
        block=settings["name"],
        imports=settings["imports"] or extension_wheel.top_modules(unpacked),
    )


if __name__ == "__main__":
    main()
