"""Imitates a framework well enough for a setup.py to declare its extensions, on a machine with no GPU and no nvcc.

The real one is a download of gigabytes, and PyTorch refuses to describe a CUDA extension without nvcc. Nothing is
compiled against the stand-in, and the real build checks the requirements that were read with it.
"""

import importlib.machinery
import sys
import types
from typing import Any, Dict, Iterator, List, Optional


class StandIn(types.ModuleType):
    """A module, function or value that has every attribute, and is false and empty."""

    __path__: List[str] = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__config__":
            raise AttributeError(name)
        return StandIn(f"{self.__name__}.{name}")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # A decorator must leave its function or class in place.
        if len(arguments) == 1 and isinstance(arguments[0], (type, types.FunctionType)):
            return arguments[0]
        return self

    def __mro_entries__(self, bases: Any) -> Any:
        return (type("Base", (), {}),)

    def __getitem__(self, key: Any) -> Any:
        return self

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__

    def __bool__(self) -> bool:
        return False

    def __int__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        return iter([])

    def __str__(self) -> str:
        return ""

    __fspath__ = __str__


class Importer:
    """Finds every submodule of the stand-in."""

    def __init__(self, top: str) -> None:
        self.prefix = top + "."

    def find_spec(self, name: str, path: Any, target: Any = None) -> Optional[importlib.machinery.ModuleSpec]:
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if name.startswith(self.prefix) else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> StandIn:
        return StandIn(spec.name)

    def exec_module(self, module: StandIn) -> None:
        pass


def cpp_extension() -> Dict[str, Any]:
    """Returns the parts of torch.utils.cpp_extension whose results setuptools checks."""
    setuptools = importlib.import_module("setuptools")
    build_ext = importlib.import_module("setuptools.command.build_ext").build_ext

    def extension(name: str, sources: List[Any], *arguments: Any, **options: Any) -> Any:
        return setuptools.Extension(name, [str(source) for source in sources])

    with_options = classmethod(lambda cls, **options: cls)
    return {
        "BuildExtension": type("BuildExtension", (build_ext,), {"with_options": with_options}),
        "CppExtension": extension,
        "CUDAExtension": extension,
        "CUDA_HOME": None,
        "ROCM_HOME": None,
    }


def install(name: str, version: str) -> None:
    """Replaces the module that is being imported with a stand-in."""
    top = StandIn(name)
    vars(top).update(__version__=version, __file__=__file__, __path__=[sys.prefix], __spec__=sys.modules[name].__spec__)
    sys.modules[name] = top
    sys.meta_path.insert(0, Importer(name))
    vars(importlib.import_module(name + ".version")).update(__version__=version, VERSION=version, cuda=None, hip=None)
    vars(importlib.import_module(name + ".utils.cpp_extension")).update(cpp_extension())
