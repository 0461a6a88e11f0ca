"""Exports what the build of a native library installed, adapted to the image."""

import hashlib
import json
import os
import stat
import subprocess
from pathlib import Path
from typing import List, Set

import changes
from extension_wheel import read_elf, replace_runpath

PREFIX = Path("/opt/stack")
DOCUMENTATION = [PREFIX / name for name in ("doc", "man", "share/doc", "share/examples", "share/info", "share/man")]


def prepare_prefix() -> None:
    """Makes the directories that a makefile may take for granted. The loader looks only in lib, so lib64 is that."""
    for name in ("bin", "include", "lib", "share/aclocal"):
        (PREFIX / name).mkdir(parents=True, exist_ok=True)
    if not (PREFIX / "lib64").exists():
        (PREFIX / "lib64").symlink_to("lib")


def is_wanted(path: Path) -> bool:
    """Leaves out documentation, libtool's files, bytecode, and the static form of a shared library."""
    if any(directory in path.parents for directory in DOCUMENTATION) or path.suffix in (".la", ".pyc"):
        return False
    return not (path.suffix == ".a" and path.with_suffix(".so").exists())


def runpath_for(rpath: str) -> List[str]:
    """Returns the entries of a search path that lead into the image, and then the stack's own directory."""
    kept = [entry for entry in rpath.split(":") if "ORIGIN" in entry or entry.startswith(f"{PREFIX}/lib/")]
    return [*kept, f"{PREFIX}/lib"]


def adapt(path: Path) -> None:
    """Makes a file readable by every user. It gives a binary a RUNPATH, so that a site can replace its libraries."""
    path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)
    with path.open("rb") as file:
        is_archive = file.read(8) == b"!<arch>\n"
    if is_archive:
        # This also removes the times of its members.
        subprocess.run(["strip", "--strip-debug", "--enable-deterministic-archives", str(path)], check=True)
    elif read_elf("--print-needed", path):
        subprocess.run(["strip", "--strip-unneeded", str(path)], check=True)
        replace_runpath(path, runpath_for(read_elf("--print-rpath", path).strip()))


def export(before: changes.Snapshot) -> List[str]:
    """Copies to /out the files and links that are new or changed in the prefix, and returns their paths."""
    exported = []
    for name, info in sorted(changes.snapshot(str(PREFIX)).items()):
        is_file = stat.S_ISREG(info.st_mode)
        is_new = name not in before or changes.has_changed(before[name], info)
        if not is_new or not (is_file or stat.S_ISLNK(info.st_mode)) or not is_wanted(Path(name)):
            continue
        changes.export_file(name)
        if is_file:
            os.chmod("/out" + name, stat.S_IMODE(info.st_mode))
            adapt(Path("/out" + name))
        exported.append(name)
    return exported


def hash_exported(files: List[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        path = Path("/out" + name)
        content = os.readlink(os.fsencode(path)) if path.is_symlink() else path.read_bytes()
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(content).digest())
    return digest.hexdigest()


def system_files() -> Set[str]:
    """Lists the places where a makefile that ignores the prefix installs. Nothing is exported from them."""
    present = filter(os.path.isdir, ["/usr/bin", "/usr/include", "/usr/local"])
    return {name for directory in present for name in changes.snapshot(directory) if not os.path.isdir(name)}


def write_record(path: str, name: str, version: str, files: List[str]) -> None:
    """Writes what the image's tests and its inventory know about the library."""
    record = Path("/out" + path)
    record.parent.mkdir(parents=True, exist_ok=True)
    fields = {"name": name, "version": version, "files": files, "sha256": hash_exported(files)}
    record.write_text(json.dumps(fields, indent=1) + "\n")
