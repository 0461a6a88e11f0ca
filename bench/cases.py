"""What is built: each case's stack file, and the Dockerfile's arguments for each of its cells."""

from dataclasses import dataclass
from itertools import product
from typing import Dict, List

Arguments = Dict[str, str]


@dataclass
class Case:
    """One stack, and what the Dockerfile needs to build the same images."""

    # The stack file's path, relative to the repository.
    stack: str
    cells: List[Arguments]
    dockerfile: str = "Dockerfile"
    # BuildKit's default is gzip. The project's Dockerfile is as fast as one can be made, and so uses zstd.
    compression: str = "gzip"


GCC_7 = "gxx_impl_linux-64=7.3.0 cmake=3.18"
GCC_11 = "gxx_impl_linux-64=11.4 sysroot_linux-64=2.28 cmake=3.26"
FOR_MXNET = "HOROVOD_WITH_MXNET=1 HOROVOD_WITHOUT_PYTORCH=1"
WITH_NCCL = "HOROVOD_CUDA_HOME=/tools/cuda CUDA_HOME=/tools/cuda HOROVOD_GPU_OPERATIONS=NCCL HOROVOD_NCCL_LINK=SHARED"
NVIDIA = "/env/lib/python3.10/site-packages/nvidia"


def mxnet(compiler: str = GCC_7, mpi: str = "openmpi=4.0.4", python: str = "3.8") -> Arguments:
    """Returns the Dockerfile's arguments for one cell of MXNet on the CPU."""
    return {
        "CONDA": f"python={python} setuptools<70 {mpi}",
        "WHEELS": "mxnet==2.0.0b1 numpy<1.24",
        "COMPILER": compiler,
        "BUILD_ENV": FOR_MXNET,
    }


MXNET_CUDA = {
    "DEVICE": "cuda",
    "CONDA": "python=3.8 openmpi=4.0.4 cudatoolkit=10.2.89 cudnn=8.1.0.77 nccl=2.14.3.1",
    "WHEELS": "mxnet-cu102==2.0.0b1 numpy<1.24",
    "COMPILER": GCC_7,
    "NVCC": "12.1",
    "HEADERS": "libcublas-dev=12.1 libcurand-dev=10.3.2 libcusolver-dev=11.4.5 libcusparse-dev=12.1",
    "BUILD_ENV": f"{FOR_MXNET} {WITH_NCCL} HOROVOD_NCCL_HOME=/env HOROVOD_BUILD_CUDA_CC_LIST=50,60,70"
    " LD_LIBRARY_PATH=/env/lib:/tools/stubs",
}

TORCH = {
    "DEVICE": "cuda",
    "CONDA": "python=3.10 setuptools<70 openmpi=4.1",
    "WHEELS": "torch==2.7.1 numpy cffi",
    "COMPILER": GCC_11,
    # The stack has jit = true, so its image keeps the compiler.
    "KEEP": "the compiler",
    "NVCC": "12.6",
    "BUILD_ENV": f"HOROVOD_WITH_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1 {WITH_NCCL} HOROVOD_NCCL_HOME={NVIDIA}/nccl"
    " HOROVOD_BUILD_CUDA_CC_LIST=50,60,70,75,80,86,90"
    f" CPLUS_INCLUDE_PATH={NVIDIA}/cublas/include:{NVIDIA}/cusolver/include:{NVIDIA}/cusparse/include",
    "EDIT": "sed -i 's/CXX_STANDARD 14/CXX_STANDARD 17/' CMakeLists.txt horovod/torch/CMakeLists.txt"
    f" && ln -s libnccl.so.2 {NVIDIA}/nccl/lib/libnccl.so",
}

PROJECT = {"CONDA": "python=3.11", "WHEELS": "torch==2.7.1 numpy==2.2.6 pandas==2.3.1 transformers==4.53.2"}

CASES = {
    "project": Case("bench/project.hcl", [PROJECT], "uv.Dockerfile", "zstd"),
    "mxnet2-cpu": Case("stacks/mxnet2-cpu.hcl", [mxnet()]),
    "mxnet2-cu102": Case("stacks/mxnet2-cu102.hcl", [MXNET_CUDA]),
    "torch27-cu126": Case("stacks/torch27-cu126.hcl", [TORCH]),
    "matrix": Case(
        "bench/matrix.hcl",
        [mxnet(*cell) for cell in product([GCC_7, GCC_11], ["openmpi=4.0.4", "mpich=4.1.2"], ["3.8", "3.10"])],
    ),
}
