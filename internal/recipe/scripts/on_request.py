"""Gives a test the stack's plain packages only if Python asks for them, and records what it asks for.

The wheels' layers are mounted apart from the root. A test's result therefore depends only on the root and on the
wheels that answer the recorded requests, and holds for as long as those stay the same.

Every interpreter of the test calls start, from a .pth file.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

# The module is imported so early that typing would change what every test sees as loaded.
MYPY = False
if MYPY:
    from typing import Any, Iterable, List, Optional

MOUNTS = "/on-request"
REQUESTS = "/out/requests.txt"


class Finder:
    """Stands for the wheels on sys.path, where it finds modules, and on sys.meta_path, where it finds metadata."""

    def __init__(self, directories: "List[str]", requests: str) -> None:
        self.directories = directories
        self.requests = requests

    def record(self, request: str) -> None:
        with open(self.requests, "a", encoding="utf-8", errors="replace") as file:
            file.write(request + "\n")


class ModuleFinder(Finder):
    """Finds a top-level module that no earlier entry of sys.path has."""

    def find_spec(self, name: str, target: object = None) -> "Optional[ModuleSpec]":
        self.record("module " + name)
        return PathFinder.find_spec(name, self.directories)

    def find_module(self, name: str, path: object = None) -> object:
        """Is what pkg_resources calls for a namespace package, up to setuptools 59."""
        spec = self.find_spec(name)
        return spec and spec.loader


class MetadataFinder(Finder):
    """Finds the metadata of an installed package."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # pkg_resources lists the directories of sys.path as it is imported, and cannot be watched.
        if name == "pkg_resources" and MOUNTS in sys.path:
            self.record("all")
            position = sys.path.index(MOUNTS)
            sys.path[position:position] = [entry for entry in self.directories if entry not in sys.path]

    def find_distributions(self, context: "Any" = None) -> "Iterable[Any]":
        # A search without a name is for entry points, of which a plain wheel has none but commands.
        if context is None or not context.name or MOUNTS not in context.path:
            return []
        self.record("distribution " + context.name)
        # That module is importlib.metadata, or one of its backports.
        finder = sys.modules[type(context).__module__].MetadataPathFinder()
        return list(finder.find_distributions(type(context)(name=context.name, path=self.directories)))


def start(directories: "List[str]", requests: str) -> None:
    """Puts the wheels right after site-packages in the order of the search, as if they were in it."""

    def finder_for(entry: str) -> "Any":
        if entry != MOUNTS:
            raise ImportError
        return ModuleFinder(directories, requests)

    # In a virtual environment, Python reads each .pth file twice.
    if any(isinstance(finder, MetadataFinder) for finder in sys.meta_path):
        return
    sys.path_hooks.insert(0, finder_for)
    sys.path_importer_cache.pop(MOUNTS, None)
    sys.path.append(MOUNTS)
    sys.meta_path.insert(0, MetadataFinder(directories, requests))


def install(site_packages: str, mounts: str = MOUNTS, requests: str = REQUESTS) -> None:
    """Hooks every later start of this Python. The test step's root is discarded, so the image does not change."""
    layers = sorted(os.listdir(mounts)) if os.path.isdir(mounts) else []
    directories = [os.path.join(mounts, layer) + site_packages for layer in layers]
    open(requests, "a").close()

    module = "_stackbuild_on_request"
    with open(__file__, "rb") as source, open(os.path.join(site_packages, module + ".py"), "wb") as copy:
        copy.write(source.read())
    # The name sorts before those of the other .pth files, which may import from a plain wheel.
    with open(os.path.join(site_packages, "!" + module + ".pth"), "w") as file:
        file.write(f"import {module}; {module}.start({directories!a}, {requests!a})\n")
