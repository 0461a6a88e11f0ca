"""The back end for PyTorch with Horovod. pytorch_distributed.py has those without it."""

import gc
from typing import TYPE_CHECKING, Any, Optional

import numpy as np
import torch

from . import pytorch_distributed
from .backend import Backend, HorovodBackend
from .pytorch_distributed import device, select_gpu
from .settings import HAS_HOROVOD

if HAS_HOROVOD:
    import horovod.torch as hvd

    # The first optimizer imports PyTorch's compiler, which is cheaper here, among the other imports.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)

if TYPE_CHECKING:
    from .backend import Array


class HorovodPyTorch(HorovodBackend):
    def use_gpu(self, index: int) -> None:
        select_gpu(index)
        super().use_gpu(index)

    def tensor(self, values: "Array") -> Any:
        return torch.tensor(values, device=device(self.collective_gpu()))

    def allreduce(self, values: "Array") -> "Array":
        return np.asarray(hvd.allreduce(self.tensor(values), op=hvd.Sum).cpu().numpy())

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        tensor = self.tensor(values)
        for _ in range(rounds):
            hvd.allreduce_(tensor, op=hvd.Sum)
        # Reading a value waits for the device to finish.
        tensor[0].item()

    def broadcast(self, values: "Array", root: int) -> "Array":
        return np.asarray(hvd.broadcast(self.tensor(values), root).cpu().numpy())

    def allgather(self, values: "Array") -> "Array":
        return np.asarray(hvd.allgather(self.tensor(values)).cpu().numpy())

    def train(self, weights: "Array", inputs: "Array", targets: "Array", steps: int, learning_rate: float) -> "Array":
        # The weight and its gradient stay where Horovod can reach them. The arithmetic is on this rank's device.
        weight = torch.nn.Parameter(self.tensor(weights))
        x, y = (torch.tensor(values, device=device(self.gpu)) for values in (inputs, targets))
        hvd.broadcast_parameters({"weight": weight.data}, root_rank=0)
        optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], learning_rate), [("weight", weight)])
        for _ in range(steps):
            optimizer.zero_grad()
            (((x @ weight.to(x.device).t() - y) ** 2).mean() / 2).backward()
            optimizer.step()
        return np.asarray(weight.detach().cpu().numpy())

    def shutdown(self) -> None:
        super().shutdown()
        # Freed while Python exits, an optimizer's hooks deadlock PyTorch 1.8 on Python 3.9.
        gc.collect()


def start(ranks: Optional[int]) -> Backend:
    if HAS_HOROVOD:
        return HorovodPyTorch(hvd, has_cuda=bool(torch.version.cuda))
    return pytorch_distributed.start(ranks, always_distributed=False)
