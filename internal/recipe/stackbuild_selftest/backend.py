"""What the checks need of a framework. An image holds the module for its own."""

import importlib
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]


class Backend:
    """Horovod on one framework, behind numpy arrays."""

    def __init__(self, hvd: Any, has_cuda: bool) -> None:
        """has_cuda is about the framework, which can compute on a GPU even if Horovod was built without CUDA."""
        hvd.init()
        self.hvd = hvd
        self.rank: int = hvd.rank()
        self.local_rank: int = hvd.local_rank()
        self.size: int = hvd.size()
        self.has_cuda = has_cuda
        self.transport = "MPI" if hvd.mpi_enabled() else "Gloo"
        self.gpu = -1

    def use_gpu(self, index: int) -> None:
        self.gpu = index
        if self.hvd.nccl_built():
            self.transport = "NCCL"

    def collective_gpu(self) -> int:
        """Returns the GPU that holds the tensors given to Horovod, or -1 if they must be in the host's memory."""
        return self.gpu if self.hvd.cuda_built() else -1

    def allreduce(self, values: "Array") -> "Array":
        raise NotImplementedError

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        """Keeps the values on the device, so that the time is the network's."""
        raise NotImplementedError

    def broadcast(self, values: "Array", root: int) -> "Array":
        raise NotImplementedError

    def allgather(self, values: "Array") -> "Array":
        raise NotImplementedError

    def train(self, weights: "Array", inputs: "Array", targets: "Array", steps: int, learning_rate: float) -> "Array":
        """Fits a linear model by gradient descent, from rank 0's weights, and returns the new weights."""
        raise NotImplementedError

    def shutdown(self) -> None:
        self.hvd.shutdown()


def import_framework() -> Any:
    """Returns the module of this image's framework, whose start() gives a Backend."""
    modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return importlib.import_module("." + next(name for name in modules if name.endswith("_backend")), __package__)
