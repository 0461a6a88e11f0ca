"""Asks a source's build backend for its metadata, and writes a MetadataReport of metadata.go to /out/report.json.

A backend that fails is an answer too, and the engine may cache it. One that is killed or takes too long is not.
"""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any, Dict

import source_backend

LOG = Path("/tmp/hook.log")
OUTPUT = Path("/tmp/metadata")
MAX_FAILURE_BYTES = 16384


class HookError(Exception):
    """A hook failed. The message is the end of its output."""


def add_stand_in(module: str, version: str) -> str:
    """Installs metadata_stand_in.py under a framework's name, and returns the directory that has it."""
    path = Path("/tmp/stand-in", module + ".py")
    path.parent.mkdir()
    path.write_text(Path("/recipe/metadata_stand_in.py").read_text() + f"\ninstall(__name__, {version!r})\n")
    return str(path.parent)


def hook_environment(settings: Dict[str, Any]) -> Dict[str, str]:
    variables = dict(os.environ, PYTHONUNBUFFERED="1")
    # Nothing that the step writes is kept, and with bytecode the second hook starts several times faster.
    del variables["PYTHONDONTWRITEBYTECODE"]
    if settings["stand_in"]:
        variables["PYTHONPATH"] = add_stand_in(settings["stand_in"], settings["stand_in_version"])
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


def ask_backend(settings: Dict[str, Any]) -> Dict[str, Any]:
    variables = hook_environment(settings)
    needed = call(settings, variables, "get_requires_for_build_wheel") or []
    asked = [requirement for requirement in needed if requirement not in settings["answered"]]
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


def main() -> None:
    settings = json.loads(Path("/recipe/metadata.json").read_text(encoding="utf-8"))
    try:
        report = ask_backend(settings)
    except (HookError, FileNotFoundError, zipfile.BadZipFile) as error:
        report = {"failure": str(error)}
    Path("/out/report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
