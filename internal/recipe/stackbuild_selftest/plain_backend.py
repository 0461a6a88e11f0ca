"""A framework with no Horovod. It computes the gradients, and the launcher's own library carries them."""

import ctypes
import importlib
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

import numpy as np

from .backend import Backend

if TYPE_CHECKING:
    from .backend import Array

NAME = next(name for name in ("torch", "tensorflow", "mxnet") if importlib.util.find_spec(name))
framework: Any = importlib.import_module(NAME)
if NAME == "tensorflow":
    from . import tensorflow_devices

LOCAL_RANK_VARIABLES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
# From the MPICH family's mpi.h.
MPICH_COMM_WORLD = 0x44000000
MPICH_BYTE = 0x4C00010D


def gradient(weights: "Array", inputs: "Array", targets: "Array", gpu: int) -> "Array":
    if NAME == "torch":
        w, x, y = (framework.tensor(each, device="cpu" if gpu < 0 else gpu) for each in (weights, inputs, targets))
        (((x @ w.requires_grad_().t() - y) ** 2).mean() / 2).backward()
        return np.asarray(w.grad.cpu().numpy())
    if NAME == "tensorflow":
        with tensorflow_devices.scope(gpu):
            w = framework.Variable(weights)
            with framework.GradientTape() as tape:
                predictions = framework.matmul(inputs, w, transpose_b=True)
                loss = framework.reduce_mean((predictions - targets) ** 2) / 2
            tensorflow_devices.expect_computed_on(predictions, gpu)
            return np.asarray(tape.gradient(loss, w))
    device = framework.cpu() if gpu < 0 else framework.gpu(gpu)
    w, x, y = (framework.nd.array(each, device) for each in (weights, inputs, targets))
    w.attach_grad()
    with framework.autograd.record():
        loss = ((framework.nd.dot(x, w, transpose_b=True) - y) ** 2).mean() / 2
    loss.backward()
    return np.asarray(w.grad.asnumpy())


class Alone(Backend):
    """One process. The others replace its allgather, of which the rest is made."""

    def __init__(self, rank: int = 0, size: int = 1, transport: str = "no network") -> None:
        self.rank, self.size, self.transport, self.gpu = rank, size, transport, -1
        self.local_rank = int(next(filter(None, map(os.environ.get, LOCAL_RANK_VARIABLES)), 0))
        if NAME == "tensorflow":
            tensorflow_devices.configure()
            self.has_cuda = bool(framework.test.is_built_with_cuda())
        elif NAME == "torch":
            self.has_cuda = bool(framework.version.cuda)
        else:
            self.has_cuda = "libcudart" in Path("/proc/self/maps").read_text()

    def use_gpu(self, index: int) -> None:
        if NAME == "tensorflow":
            tensorflow_devices.require_gpu(index)
        self.gpu = index

    def allgather(self, values: "Array") -> "Array":
        return values

    def allreduce(self, values: "Array") -> "Array":
        return np.asarray(self.allgather(values[np.newaxis]).sum(axis=0))

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        for _ in range(rounds):
            self.allreduce(values)

    def broadcast(self, values: "Array", root: int) -> "Array":
        return np.asarray(self.allgather(values[np.newaxis])[root])

    def train(self, weights: "Array", inputs: "Array", targets: "Array", steps: int, learning_rate: float) -> "Array":
        weights = self.broadcast(weights, 0)
        for _ in range(steps):
            weights = weights - learning_rate * self.allreduce(gradient(weights, inputs, targets, self.gpu)) / self.size
        return weights

    def shutdown(self) -> None:
        pass


class Torchrun(Alone):
    def __init__(self) -> None:
        from .gloo import GlooGroup

        self.group = GlooGroup()
        super().__init__(self.group.rank, self.group.size, "Gloo")

    def allgather(self, values: "Array") -> "Array":
        return self.group.allgather(values)

    def shutdown(self) -> None:
        self.group.destroy()


class MPI(Alone):
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.world, self.byte = ctypes.c_void_p(MPICH_COMM_WORLD), ctypes.c_void_p(MPICH_BYTE)
        if hasattr(library, "ompi_mpi_comm_world"):
            self.world = ctypes.cast(library.ompi_mpi_comm_world, ctypes.c_void_p)
            self.byte = ctypes.cast(library.ompi_mpi_byte, ctypes.c_void_p)
        rank, size = ctypes.c_int(), ctypes.c_int()
        # MPI ends the job on any error.
        library.MPI_Init(None, None)
        library.MPI_Comm_rank(self.world, ctypes.byref(rank))
        library.MPI_Comm_size(self.world, ctypes.byref(size))
        super().__init__(rank.value, size.value, "MPI")

    def allgather(self, values: "Array") -> "Array":
        mine = np.ascontiguousarray(values)
        gathered = np.empty((self.size * len(mine), *mine.shape[1:]), mine.dtype)
        self.library.MPI_Allgather(
            mine.ctypes, mine.nbytes, self.byte, gathered.ctypes, mine.nbytes, self.byte, self.world
        )
        return gathered

    def shutdown(self) -> None:
        self.library.MPI_Finalize()


def mpi_library() -> Optional[ctypes.CDLL]:
    """Goes by the image's soname, so that a site can bind its own library over it."""
    for soname in ("libmpi.so.40", "libmpi.so.12", "libmpi.so.0"):
        if Path("/opt/stack/lib", soname).exists():
            return ctypes.CDLL(soname, ctypes.RTLD_GLOBAL)
    return None


def start() -> Backend:
    if NAME == "torch" and "TORCHELASTIC_RUN_ID" in os.environ:
        return Torchrun()
    library = mpi_library()
    return MPI(library) if library else Alone()
