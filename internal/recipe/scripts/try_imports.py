"""Tries to import a package's modules: try_imports.py FAILURES.json PACKAGE [MODULE...] --report PASSED.json.

A module may need a GPU, a display or arguments, none of which a build has. So one that fails is only added to
FAILURES.json, unless it has an undefined symbol, which no machine would supply.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path, PurePosixPath
from typing import List, Optional

# The image may set PYTHONSAFEPATH, with which Python does not look beside this file.
sys.path.insert(0, str(Path(__file__).parent))
import extension_wheel

MAX_MODULES = 8
TIMEOUT_SECONDS = 120
# The symbols of the GPU driver are excepted, because a build has only stubs of its libraries.
UNDEFINED_SYMBOL = re.compile(r"undefined symbol: (?!cu[A-Z]|nvml)")

# This imports the modules that follow its first argument, and writes the outcome to the file that the first names.
# Only an ImportError's text is kept, since that of another exception may differ from one run to the next.
IMPORTER = """
import importlib, sys
report, *modules = sys.argv[1:]
del sys.argv[1:]
def write(outcome):
    with open(report, "w", encoding="utf-8") as file:
        file.write(outcome)
try:
    for module in modules:
        importlib.import_module(module)
except BaseException as error:
    is_stable = isinstance(error, ImportError) or "undefined symbol: " in str(error)
    write(type(error).__name__ + (": " + str(error).strip().partition("\\n")[0] if is_stable else ""))
    raise
write("passed")
"""


def modules_of(package: str, files: List[str]) -> List[str]:
    """Returns the outermost importable packages among a package's files, with the one of its own name first.

    A single Python file counts only if it has that name, because any other is likely to be a script.
    """
    own_name = package.replace("-", "_")
    found = set()
    for file in map(PurePosixPath, files):
        if file.name == "__init__.py":
            found.add(file.parent.parts)
        elif len(file.parts) == 1 and (file.name.lower() == own_name + ".py" or ".cpython-" in file.name):
            found.add((file.name.split(".")[0],))

    modules = []
    for parts in found:
        is_outermost = not any(parts[:length] in found for length in range(1, len(parts)))
        if parts and is_outermost and all(map(str.isidentifier, parts)) and parts[0] not in extension_wheel.NOT_MODULES:
            modules.append(".".join(parts))
    return sorted(modules, key=lambda module: (module.lower() != own_name, module))[:MAX_MODULES]


def installed_files(package: str) -> List[str]:
    installed = extension_wheel.installed_packages(Path(sysconfig.get_paths()["purelib"]))
    return extension_wheel.files_of(installed[extension_wheel.canonical_name(package)])


def try_import(modules: List[str]) -> Optional[str]:
    """Imports some modules in a new process, and returns why that failed, or None."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as report:
        process = subprocess.Popen([sys.executable, "-c", IMPORTER, report.name, *modules], start_new_session=True)
        try:
            process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        outcome = report.read()
    return None if outcome == "passed" else outcome or "it crashed, or did not finish"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("failures", type=Path)
    parser.add_argument("package")
    parser.add_argument("modules", nargs="*")
    parser.add_argument("--after", action="append", default=[], help="a module to import first")
    parser.add_argument("--ranks", type=int)
    parser.add_argument("--report", type=Path, required=True)
    options = parser.parse_args()

    passed = []
    failures = json.loads(options.failures.read_text()) if options.failures.exists() else []
    for module in options.modules or modules_of(options.package, installed_files(options.package)):
        reason = try_import([*options.after, module])
        if reason is None:
            passed.append({"name": f"import {module}", "ranks": options.ranks, "device": "cpu"})
        elif UNDEFINED_SYMBOL.search(reason):
            sys.exit(
                f"hint: {module} loads a library that was built for another release of its dependencies, or links "
                f'too little. If it is its own, set its flags with env or patches in extension "{options.package}" {{}}'
            )
        else:
            failures.append({"module": module, "reason": reason})

    options.report.write_text(json.dumps(passed))
    if failures:
        options.failures.write_text(json.dumps(failures))


if __name__ == "__main__":
    main()
