"""Asks a source's build backend for its metadata, and writes a MetadataReport of metadata.go to /out/report.json.

A backend that fails is an answer too, and the engine may cache it. One that is killed or takes too long is not.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Dict

import source_backend

LOG = Path("/tmp/hook.log")
OUTPUT = Path("/tmp/metadata")
MAX_FAILURE_BYTES = 16384


class HookError(Exception):
    """A hook failed. The message is the end of its output."""


def add_mock(module: str, version: str, has_cuda: bool) -> str:
    """Installs metadata_mock.py under a framework's name, and returns the directory that has it."""
    path = Path(tempfile.mkdtemp(), module + ".py")
    call_install = f"install(__name__, {version!r}, {has_cuda})"
    path.write_text(Path("/recipe/metadata_mock.py").read_text() + f"\n{call_install}\n")
    return str(path.parent)


def hook_environment(settings: Dict[str, Any], has_cuda: bool) -> Dict[str, str]:
    variables = dict(os.environ, PYTHONUNBUFFERED="1")
    # Nothing that the step writes is kept, and with bytecode the second hook starts several times faster.
    del variables["PYTHONDONTWRITEBYTECODE"]
    if settings["mock"]:
        variables["PYTHONPATH"] = add_mock(settings["mock"], settings["mock_version"], has_cuda)
    return source_backend.environment(settings["source"], variables)


def call(settings: Dict[str, Any], variables: Dict[str, str], hook: str, *arguments: str) -> Any:
    command = source_backend.command(settings["source"], hook, *arguments)
    with LOG.open("wb") as log:
        try:
            status = subprocess.call(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=settings["timeout"]
            )
        except subprocess.TimeoutExpired:
            sys.exit(settings["timeout_status"])

    output = LOG.read_bytes()[-MAX_FAILURE_BYTES:].decode(errors="replace").strip()
    if status == -9:
        sys.exit("Killed")
    if "No space left on device" in output:
        sys.exit(output)
    # A setup.py may also give up with sys.exit(0), and then there is no result.
    if status != 0 or not source_backend.RESULT.exists():
        raise HookError(output or f"its build backend exited with status {status}")
    returned = source_backend.result()
    source_backend.RESULT.unlink()
    return returned


def ask_backend(settings: Dict[str, Any], variables: Dict[str, str]) -> Dict[str, Any]:
    needed = call(settings, variables, "get_requires_for_build_wheel") or []
    asked = [requirement for requirement in needed if requirement not in (settings["answered"] or [])]
    if asked:
        return {"asked": asked}

    dist_info = call(settings, variables, "prepare_metadata_for_build_wheel", str(OUTPUT))
    if dist_info:
        return {"metadata": (OUTPUT / dist_info / "METADATA").read_bytes().decode(errors="replace")}

    with zipfile.ZipFile(OUTPUT / call(settings, variables, "build_wheel", str(OUTPUT))) as wheel:
        for name in wheel.namelist():
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return {"metadata": wheel.read(name).decode(errors="replace")}
    raise HookError("its wheel has no METADATA file")


def make_report(settings: Dict[str, Any], has_cuda: bool) -> Dict[str, Any]:
    try:
        return ask_backend(settings, hook_environment(settings, has_cuda))
    except (HookError, FileNotFoundError, zipfile.BadZipFile) as error:
        return {"failure": str(error)}


def main() -> None:
    # Wheels such as NumPy's find the C++ runtime through the linker cache.
    subprocess.run(["/sbin/ldconfig"], check=True)
    settings = json.loads(Path("/recipe/metadata.json").read_text(encoding="utf-8"))
    report = make_report(settings, has_cuda=False)
    if "failure" in report and settings["mock"]:
        report = make_report(settings, has_cuda=True)
    Path("/out/report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
