"""The interface between the checks and a framework.

Each framework has one module, NAME_backend.py, with a function start(ranks) that returns a Backend. ranks is the
expected world size, if it is known. In an image with Horovod the result is a subclass of HorovodBackend. In an image
without it, the module passes a plain.Framework to plain.start(). An image holds only the modules of its own framework,
which are those whose names start with NAME_.
"""

import importlib
import json
from typing import TYPE_CHECKING, Any, Dict, List

import numpy as np

from .settings import FRAMEWORK

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]

# Each rank pads its JSON to this size, so that all send arrays of one shape.
MESSAGE_BYTES = 2048


class Backend:
    """One rank of a job: its collective operations and a training loop, all on numpy arrays."""

    rank: int
    # The rank's index among those on its host.
    local_rank: int
    size: int
    # Whether the framework can compute on a GPU, which it may even if Horovod was built without CUDA.
    has_cuda: bool
    # The library that carries the collectives, for the report.
    collectives: str
    # The index of this rank's GPU, or -1 for the CPU.
    gpu: int

    def use_gpu(self, index: int) -> None:
        raise NotImplementedError

    def connect(self) -> "Backend":
        """Returns the back end for the checks, once the device is chosen. Until then, arrays stay on the host."""
        return self

    def allreduce(self, values: "Array") -> "Array":
        """Returns the sum of the values of all ranks."""
        raise NotImplementedError

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        """Runs allreduce for timing. The values stay on the device, so that the time is the network's."""
        raise NotImplementedError

    def broadcast(self, values: "Array", root: int) -> "Array":
        """Returns the values of the rank root."""
        raise NotImplementedError

    def allgather(self, values: "Array") -> "Array":
        """Returns the values of all ranks, concatenated in the order of the ranks."""
        raise NotImplementedError

    def gather_json(self, value: Dict[str, Any]) -> List[Dict[str, Any]]:
        """Returns every rank's value. Each byte of the JSON travels as a float32, which every back end can carry."""
        message = json.dumps(value).encode().ljust(MESSAGE_BYTES)
        floats = np.frombuffer(message, np.uint8).astype(np.float32)
        return [json.loads(row.astype(np.uint8).tobytes()) for row in self.allgather(floats[np.newaxis])]

    def train(self, weights: "Array", inputs: "Array", targets: "Array", steps: int, learning_rate: float) -> "Array":
        """Fits a linear model by gradient descent, from rank 0's weights, and returns the new weights."""
        raise NotImplementedError

    def shutdown(self) -> None:
        raise NotImplementedError


class HorovodBackend(Backend):
    """The part of a back end that is the same for each of Horovod's bindings."""

    def __init__(self, hvd: Any, has_cuda: bool) -> None:
        hvd.init()
        self.hvd = hvd
        self.rank = hvd.rank()
        self.local_rank = hvd.local_rank()
        self.size = hvd.size()
        self.has_cuda = has_cuda
        self.collectives = "MPI" if hvd.mpi_enabled() else "Gloo"
        self.gpu = -1

    def use_gpu(self, index: int) -> None:
        self.gpu = index
        if self.hvd.nccl_built():
            self.collectives = "NCCL"

    def collective_gpu(self) -> int:
        """Returns the GPU that holds the tensors given to Horovod, or -1 if they must be in the host's memory."""
        return self.gpu if self.hvd.cuda_built() else -1

    def shutdown(self) -> None:
        self.hvd.shutdown()


def import_backend() -> Any:
    """Imports this image's framework, and returns the module whose start() gives a Backend."""
    return importlib.import_module(f".{FRAMEWORK}_backend", __package__)
