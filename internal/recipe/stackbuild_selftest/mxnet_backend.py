"""The back ends for MXNet, with and without Horovod."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

import mxnet as mx
import numpy as np

from . import plain
from .backend import Backend, HorovodBackend
from .settings import HAS_HOROVOD

if HAS_HOROVOD:
    import horovod.mxnet as hvd

if TYPE_CHECKING:
    from .backend import Array


class HorovodMXNet(HorovodBackend):
    def device(self) -> Any:
        return mx.cpu() if self.gpu < 0 else mx.gpu(self.gpu)

    def tensor(self, values: "Array") -> Any:
        return mx.nd.array(values, self.device())

    def allreduce(self, values: "Array") -> "Array":
        return np.asarray(hvd.allreduce(self.tensor(values), average=False).asnumpy())

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        tensor = self.tensor(values)
        for _ in range(rounds):
            hvd.allreduce_(tensor, average=False)
        tensor.wait_to_read()

    def broadcast(self, values: "Array", root: int) -> "Array":
        return np.asarray(hvd.broadcast(self.tensor(values), root).asnumpy())

    def allgather(self, values: "Array") -> "Array":
        return np.asarray(hvd.allgather(self.tensor(values)).asnumpy())

    def train(self, weights: "Array", inputs: "Array", targets: "Array", steps: int, learning_rate: float) -> "Array":
        first, x, y = (self.tensor(values) for values in (weights, inputs, targets))
        # Gluon in MXNet 2 takes only the numpy-like arrays.
        if not mx.__version__.startswith("1."):
            first, x, y = (tensor.as_np_ndarray() for tensor in (first, x, y))
        model = mx.gluon.nn.Dense(1, in_units=weights.shape[1], use_bias=False)
        model.initialize(mx.init.Zero(), self.device())
        model.weight.set_data(first)
        parameters = model.collect_params()
        hvd.broadcast_parameters(parameters, root_rank=0)
        trainer = hvd.DistributedTrainer(parameters, "sgd", {"learning_rate": learning_rate})
        for _ in range(steps):
            with mx.autograd.record():
                loss = mx.gluon.loss.L2Loss()(model(x), y)
            loss.backward()
            trainer.step(len(inputs))
        return np.asarray(model.weight.data().asnumpy())

    def shutdown(self) -> None:
        mx.nd.waitall()
        super().shutdown()


class PlainMXNet(plain.Framework):
    def has_cuda(self) -> bool:
        return "libcudart" in Path("/proc/self/maps").read_text()

    def gradient(self, weights: "Array", inputs: "Array", targets: "Array", gpu: int) -> "Array":
        device = mx.cpu() if gpu < 0 else mx.gpu(gpu)
        w, x, y = (mx.nd.array(each, device) for each in (weights, inputs, targets))
        w.attach_grad()
        with mx.autograd.record():
            loss = ((mx.nd.dot(x, w, transpose_b=True) - y) ** 2).mean() / 2
        loss.backward()
        return np.asarray(w.grad.asnumpy())


def start(ranks: Optional[int]) -> Backend:
    if not HAS_HOROVOD:
        return plain.start(PlainMXNet())
    # Horovod is built with CUDA for every CUDA wheel of MXNet.
    return HorovodMXNet(hvd, has_cuda=bool(hvd.cuda_built()))
