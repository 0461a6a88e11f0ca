"""Configures, compiles and installs the native library that /recipe/extension.json describes."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any, Dict, List

import changes
import library_files
from compile_extension import WRAPPERS, add_compiler_wrappers, apply_patches, hint_for, run_build
from library_files import PREFIX

BUILD_REQUIRES = "/opt/build-requires"
TOOL_PREFIXES = [BUILD_REQUIRES, "/opt/build-tools", "/opt/library-tools", "/opt/mpi-tools"]
CMAKE_BUILD_DIR = Path("/build/cmake")
CMAKE_DEFAULTS = [
    "-GUnix Makefiles",
    f"-DCMAKE_INSTALL_PREFIX={PREFIX}",
    "-DCMAKE_INSTALL_LIBDIR=lib",
    "-DCMAKE_BUILD_TYPE=Release",
    "-DBUILD_SHARED_LIBS=ON",
    "-DBUILD_TESTING=OFF",
]
# The files that show each build system, in order of preference.
BUILD_FILES = {
    "autotools": ["configure", "configure.ac", "configure.in"],
    "cmake": ["CMakeLists.txt"],
    "make": ["GNUmakefile", "Makefile", "makefile"],
    "headers": ["include"],
}

# What configure merely checks for and does not find is no error.
ERROR_LINE = re.compile(rb"(?i)^(?!checking).*(error|fatal|cannot find|not found|not find|no such file|no rule)")
PROVIDE = "add the package that has {} to conda, or the library block that has it to needs"
# Maps a pattern in the errors of a failed command to a hint. The first that matches is shown, with {} as its group.
HINTS = {
    r"name resolution|Network is unreachable|resolve (host|proxy)": (
        "it reached for the network, which a build does not have. Give what it fetches a library block of its own"
    ),
    r"cuda\w*\.h: No such file|cannot find -lcuda|nvcc.*not found": 'add "cuda" to its needs',
    r"\bmpi\.h: No such file|mpicc.*not found|Could NOT find MPI": 'add "mpi" to its needs',
    r"set to NOTFOUND": "the log names what CMake did not find. Add its package to conda, or its block to needs",
    r"error: (\S+\.h\w*): No such|cannot find -l([\w+-]+)|Could NOT find (\w+)": PROVIDE,
    r"([\w.+-]+): (?:command )?not found|make.*: ([\w.+-]+): No such file": (
        "add the package that has the program {} to build_conda"
    ),
    r"No rule to make target .(\w[\w-]*)'\.": "it has no target {}. List its own targets in make and install",
    r"(?i)support for (C\+\+\d+) language|unrecognized command.line option .-std=(\S+\w)": (
        'it needs a compiler with {}. Set a newer toolchain in the stack, such as toolchain = "gcc-13"'
    ),
    r"(?i)fortran": "the toolchain has no Fortran compiler. Turn that part off in configure",
}
CONFIGURE_HINT = "add what it lacks to conda or needs, or turn that part off in configure"
COMPILE_HINT = "this release may not suit this compiler. Try another release or toolchain, or fix it with patches"


def fail(error: str, hint: str) -> None:
    print(f"error: {error}", flush=True)
    sys.exit(f"hint: {hint}")


def cuda_variables(settings: Dict[str, Any]) -> Dict[str, str]:
    toolkit = os.environ["STACKBUILD_CUDA_HOME"]
    # Many makefiles look nowhere else.
    usual = Path("/usr/local/cuda")
    if not os.path.lexists(usual):
        usual.parent.mkdir(parents=True, exist_ok=True)
        usual.symlink_to(toolkit)
    return {
        **dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"], toolkit),
        "CUDAARCHS": ";".join(map(str, settings["architectures"] or [])),
        # The package of the driver's stubs has nvml.h, which libfabric and UCX include.
        "CPATH": f"{toolkit}/include:{Path(settings['stub_libraries']).parents[1]}/include",
        "LIBRARY_PATH": f"{PREFIX}/lib:{toolkit}/lib64:{settings['stub_libraries']}",
    }


def prepare_environment(settings: Dict[str, Any]) -> Dict[str, str]:
    """Sets up the compiler wrappers, and returns the environment in which the build uses them."""
    add_compiler_wrappers()
    for name in ("date", "hostname", "uname"):
        shutil.copy("/recipe/fixed-machine.sh", WRAPPERS / name)
        (WRAPPERS / name).chmod(0o755)

    programs = [str(WRAPPERS), *(f"{prefix}/bin" for prefix in TOOL_PREFIXES), f"{PREFIX}/bin", os.environ["PATH"]]
    libraries = [f"{PREFIX}/lib", os.environ.get("DRIVER_STUBS"), os.environ.get("LD_LIBRARY_PATH")]
    variables = {
        **os.environ,
        # A project may record these for its users, as mpicc does, so they must not be paths of this step.
        **dict.fromkeys(["CC", "OMPI_CC", "MPICH_CC"], "gcc"),
        **dict.fromkeys(["CXX", "OMPI_CXX", "MPICH_CXX"], "g++"),
        **dict.fromkeys(["USER", "HOSTNAME"], "stackbuild"),
        "STACKBUILD_JOBS": os.environ["MAX_JOBS"],
        "CPPFLAGS": f"-I{PREFIX}/include",
        "LDFLAGS": f"-L{PREFIX}/lib -Wl,-rpath-link,{PREFIX}/lib",
        "LIBRARY_PATH": f"{PREFIX}/lib",
        "PKG_CONFIG_PATH": f"{PREFIX}/lib/pkgconfig:{PREFIX}/share/pkgconfig:{BUILD_REQUIRES}/share/pkgconfig",
        "CMAKE_PREFIX_PATH": f"{PREFIX}:{BUILD_REQUIRES}",
        "ACLOCAL_PATH": f"{BUILD_REQUIRES}/share/aclocal:{PREFIX}/share/aclocal",
        # This keeps an autogen.sh from running configure too.
        "NOCONFIGURE": "1",
    }
    if "STACKBUILD_CUDA_HOME" in os.environ:
        variables.update(cuda_variables(settings))
        programs.append(variables["CUDA_HOME"] + "/bin")
        libraries.append(variables["CUDA_HOME"] + "/lib64")
    variables["PATH"] = ":".join(programs)
    variables["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
    return variables


def has_files_of(build_system: str, source: Path) -> bool:
    return any((source / name).exists() for name in BUILD_FILES[build_system])


def choose_build_system(stated: str, source: Path, options: List[str]) -> str:
    """Returns the stated build system, or else the one that the source's files and the options' style show."""
    if not source.is_dir():
        fail(f"the source has no directory {source.name}", "correct subfolder, which starts below the top directory")
    found = [name for name in BUILD_FILES if has_files_of(name, source)]
    if stated and stated not in found:
        fail(f"the source has no {BUILD_FILES[stated][0]}", "give a release's archive, or correct build or subfolder")
    if not found:
        fail(
            "the source has no configure, configure.ac, CMakeLists.txt, Makefile or include directory",
            "set subfolder to the directory that has one. An archive must hold a single top directory",
        )

    is_for_cmake = "cmake" in found and any(option.startswith("-D") for option in options)
    chosen = stated or ("cmake" if is_for_cmake else found[0])
    if options and chosen not in ("autotools", "cmake"):
        fail("the source has nothing to configure", "remove configure, and give make its variables in make")
    if chosen == "cmake" and any(re.match(r"--(with|without|enable|disable)-|\w+=", option) for option in options):
        fail("the source is built with CMake", 'write its options as "-DNAME=VALUE", and its variables in env')
    return chosen


def is_configure_stale(source: Path) -> bool:
    """Reports whether configure is missing, or a patch has changed one of the files that it is made from."""
    script = source / "configure"
    if not script.exists():
        return True
    inputs = (path for path in source.rglob("*") if path.suffix in (".ac", ".am", ".m4") and path.is_file())
    return any(path.stat().st_mtime > script.stat().st_mtime for path in inputs)


def offered_options(options: List[str], script: str) -> List[str]:
    """Returns the --enable and --disable options that a script knows. One that is not Autoconf's may reject others."""
    return [option for option in options if f"able-{option.split('able-', 1)[1]}" in script]


class Build:
    """Runs the commands of one build."""

    def __init__(self, settings: Dict[str, Any], variables: Dict[str, str]) -> None:
        self.settings = settings
        self.variables = variables
        self.source = Path(settings["directory"])

    def run(self, stage: str, command: List[str], directory: Path, default_hint: str) -> None:
        # Makefiles use $(PWD), which only a shell keeps up to date.
        errors = run_build(command, str(directory), {**self.variables, "PWD": str(directory)}, ERROR_LINE)
        if errors is not None:
            fail(f"{stage} failed", hint_for(errors, HINTS, default_hint))

    def generate_configure(self) -> None:
        if shutil.which("autoreconf", path=self.variables["PATH"]) is None:
            fail("the archive has no configure script", "give a release, as a checkout needs autogen first")
        command = ["autoreconf", "--force", "--install"]
        if (self.source / "autogen.sh").exists():
            command = ["bash", "./autogen.sh"]
        self.run("generating configure", command, self.source, "give a release's archive, which has that script")

    def autotools(self) -> None:
        if is_configure_stale(self.source):
            self.generate_configure()
        script = self.source / "configure"
        script.chmod(0o755)
        optional = offered_options(self.settings["optional"], script.read_text(errors="replace"))
        command = ["./configure", f"--prefix={PREFIX}", *optional, *self.settings["configure"]]
        self.run("configure", command, self.source, CONFIGURE_HINT)
        self.make_and_install(self.source, [])

    def cmake(self) -> None:
        command = ["cmake", "-S", ".", "-B", str(CMAKE_BUILD_DIR), *CMAKE_DEFAULTS, *self.settings["configure"]]
        self.run("cmake", command, self.source, CONFIGURE_HINT)
        self.make_and_install(CMAKE_BUILD_DIR, [])

    def make(self) -> None:
        self.make_and_install(self.source, [f"prefix={PREFIX}", f"PREFIX={PREFIX}"])

    def headers(self) -> None:
        present = [name for name in ("include", "share") if (self.source / name).is_dir()]
        self.run("copying", ["cp", "--recursive", "--remove-destination", *present, str(PREFIX)], self.source, "")

    def make_and_install(self, directory: Path, assignments: List[str]) -> None:
        arguments = self.settings["make"]
        command = ["make", f"--jobs={os.environ['MAX_JOBS']}", *assignments, *arguments]
        self.run("make", command, directory, COMPILE_HINT)

        install = self.settings["install"]
        if all("=" in argument or argument.startswith("-") for argument in install):
            install = [*install, "install"]
        assignments = assignments + [argument for argument in arguments if "=" in argument]
        self.run("make install", ["make", *assignments, *install], directory, "list its own targets in install")


def main() -> None:
    settings = json.loads(Path("/recipe/extension.json").read_text(encoding="utf-8"))
    variables = prepare_environment(settings)
    apply_patches(settings["patches"], variables)

    build_system = choose_build_system(settings["build_system"], Path(settings["directory"]), settings["configure"])
    print(f"compiling with {build_system} and {os.environ['MAX_JOBS']} jobs", flush=True)
    # CMake finds MPI by itself.
    if settings["mpi"] and build_system != "cmake":
        wrappers = {"CC": "mpicc", "CXX": "mpicxx"}
        variables.update({name: wrapper for name, wrapper in wrappers.items() if (PREFIX / "bin" / wrapper).exists()})

    # The build installs in the prefix itself, because many makefiles ignore DESTDIR.
    library_files.prepare_prefix()
    before = changes.snapshot(str(PREFIX))
    system_files = library_files.system_files()
    build = Build(settings, {**variables, **settings["env"]})
    {"autotools": build.autotools, "cmake": build.cmake, "make": build.make, "headers": build.headers}[build_system]()

    files = library_files.export(before)
    strays = sorted(library_files.system_files() - system_files)
    prefix_hint = f'if its makefile has its own name for a directory, set that in make, as in "INSTALL_DIR={PREFIX}"'
    if strays:
        fail(f"the build installed {strays[0]}, and the image gets only what is in {PREFIX}", prefix_hint)
    if not files:
        fail(f"the build installed nothing in {PREFIX}", prefix_hint)
    if settings["expected"] and str(PREFIX / settings["expected"]) not in files:
        fail(f"the build installed no {settings['expected']}", "remove the option of configure that turns it off")
    library_files.write_record(settings["record"], settings["name"], settings["version"], files)


if __name__ == "__main__":
    main()
