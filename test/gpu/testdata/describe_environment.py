"""Prints what this Python and its PyTorch say about themselves, as JSON."""

import json
import platform
import re
import sys
from importlib import metadata

import torch

packages = {}
for distribution in metadata.distributions():
    # The first copy on the path is the one that an import finds.
    name = re.sub("[-_.]+", "-", distribution.metadata["Name"] or "").lower()
    if name:
        packages.setdefault(name, distribution.version)

description = {
    "executable": sys.executable,
    "python": platform.python_version(),
    "torch": torch.__version__,
    "cxx11_abi": torch.compiled_with_cxx11_abi(),
    "cuda": torch.version.cuda,
    "packages": packages,
}
print(json.dumps(description))
