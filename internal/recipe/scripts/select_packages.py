"""Copies the packages that some requirements lead to: select_packages.py REQUIREMENTS.json LAYERS OUTPUT.

LAYERS has a directory for each layer to choose from. The packages of the step's own root are followed, but not copied.
"""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Dict, List, Set, Tuple

import extension_wheel


def needed_packages(texts: List[str], installed: Dict[str, Path]) -> Set[str]:
    """Returns the names of the installed packages that meet some requirements, or those of such a package."""
    pending = extension_wheel.applicable_requirements(texts)
    visited: Set[Tuple[str, str]] = set()
    while pending:
        requirement = pending.pop()
        name = extension_wheel.canonical_name(requirement.name)
        wanted = {(name, extra) for extra in ["", *requirement.extras]}
        if name in installed and not wanted <= visited:
            visited |= wanted
            pending += extension_wheel.requirements_of(installed[name], requirement.extras)
    return {name for name, _ in visited}


def copy_package(dist_info: Path, layer: Path, output: Path) -> None:
    """Copies a package's files to the same paths under output that they have under layer."""
    for name in extension_wheel.files_of(dist_info):
        file = Path(os.path.normpath(dist_info.parent / name))
        if file.is_file():
            copy = output / file.relative_to(layer)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)


def main(requirements: Path, layers: Path, output: Path) -> None:
    site_packages = Path(sysconfig.get_paths()["purelib"])
    offered = {
        layer: extension_wheel.installed_packages(layer / site_packages.relative_to("/"))
        for layer in sorted(layers.glob("*"))
    }
    installed = extension_wheel.installed_packages(site_packages)
    for packages in offered.values():
        installed.update(packages)

    needed = needed_packages(json.loads(requirements.read_text(encoding="utf-8")), installed)
    output.mkdir()
    for layer, packages in offered.items():
        for name in sorted(needed.intersection(packages)):
            copy_package(packages[name], layer, output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
