"""Imitates a framework well enough for a setup.py to declare its extensions, on a machine with no GPU.

The real one is a download of gigabytes, and PyTorch refuses to describe a CUDA extension without nvcc. Nothing is
compiled against the mock, and the real build checks the requirements that were read with it.
"""

import importlib.machinery
import sys
import tempfile
import types
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

CUDA = "12.8"


class Mock(types.ModuleType):
    """A module, function or value that has every attribute, and is false and empty."""

    __path__: List[str] = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__config__":
            raise AttributeError(name)
        return Mock(f"{self.__name__}.{name}")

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
    """Finds every submodule of the mock."""

    def __init__(self, top: str) -> None:
        self.prefix = top + "."

    def find_spec(self, name: str, path: Any, target: Any = None) -> Optional[importlib.machinery.ModuleSpec]:
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if name.startswith(self.prefix) else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> Mock:
        return Mock(spec.name)

    def exec_module(self, module: Mock) -> None:
        pass


def add_toolkit() -> str:
    """Returns a CUDA_HOME whose nvcc only prints its version."""
    nvcc = Path(tempfile.mkdtemp(), "bin/nvcc")
    nvcc.parent.mkdir()
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {CUDA}, V{CUDA}.0'\n")
    nvcc.chmod(0o755)
    return str(nvcc.parent.parent)


def cpp_extension(has_cuda: bool) -> Dict[str, Any]:
    """Returns the parts of torch.utils.cpp_extension whose results setuptools checks."""
    setuptools = importlib.import_module("setuptools")
    build_ext = importlib.import_module("setuptools.command.build_ext").build_ext

    def extension(name: str, sources: List[Any], *arguments: Any, **options: Any) -> Any:
        return setuptools.Extension(name, [str(source) for source in sources])

    def with_options(cls: Any, **options: Any) -> Any:
        def initialize(self: Any, *arguments: Any, **more: Any) -> None:
            cls.__init__(self, *arguments, **more, **options)

        return type(cls.__name__, (cls,), {"__init__": initialize})

    factory: Any = with_options
    return {
        "BuildExtension": type("BuildExtension", (build_ext,), {"with_options": classmethod(factory)}),
        "CppExtension": extension,
        "CUDAExtension": extension,
        "CUDA_HOME": add_toolkit() if has_cuda else None,
        "ROCM_HOME": None,
    }


def install(name: str, version: str, has_cuda: bool) -> None:
    """Replaces the module that is being imported with a mock for a CPU or a CUDA build of the framework."""
    top = Mock(name)
    vars(top).update(__version__=version, __file__=__file__, __path__=[sys.prefix], __spec__=sys.modules[name].__spec__)
    sys.modules[name] = top
    sys.meta_path.insert(0, Importer(name))
    cuda = CUDA if has_cuda else None
    vars(importlib.import_module(name + ".version")).update(__version__=version, VERSION=version, cuda=cuda, hip=None)
    vars(importlib.import_module(name + ".utils.cpp_extension")).update(cpp_extension(has_cuda))
