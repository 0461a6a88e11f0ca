"""The back ends for TensorFlow, with and without Horovod."""

from typing import TYPE_CHECKING, Any, Optional

import numpy as np
import tensorflow as tf

from . import plain, tensorflow_devices
from .backend import Backend, HorovodBackend
from .settings import HAS_HOROVOD

if HAS_HOROVOD:
    import horovod.tensorflow as hvd

if TYPE_CHECKING:
    from .backend import Array


class HorovodTensorFlow(HorovodBackend):
    def use_gpu(self, index: int) -> None:
        tensorflow_devices.require_gpu(index)
        super().use_gpu(index)

    def device(self) -> Any:
        """Returns the scope in which to run Horovod's operations."""
        return tensorflow_devices.scope(self.collective_gpu())

    def allreduce(self, values: "Array") -> "Array":
        with self.device():
            return np.asarray(hvd.allreduce(tf.constant(values), op=hvd.Sum))

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        with self.device():
            tensor = tf.constant(values)
            for _ in range(rounds):
                tensor = hvd.allreduce(tensor, op=hvd.Sum)
            # Reading a value waits for the device to finish.
            tensor[0].numpy()

    def broadcast(self, values: "Array", root: int) -> "Array":
        with self.device():
            return np.asarray(hvd.broadcast(tf.constant(values), root))

    def allgather(self, values: "Array") -> "Array":
        with self.device():
            return np.asarray(hvd.allgather(tf.constant(values)))

    def train(self, weights: "Array", inputs: "Array", targets: "Array", steps: int, learning_rate: float) -> "Array":
        # Where Horovod has no GPU operations, TensorFlow copies their tensors through the host, as in a user's script.
        with tensorflow_devices.scope(self.gpu):
            variable = tf.Variable(weights)
            hvd.broadcast_variables([variable], root_rank=0)
            for _ in range(steps):
                with tf.GradientTape() as tape:
                    predictions = tf.matmul(inputs, variable, transpose_b=True)
                    loss = tf.reduce_mean(tf.square(predictions - targets)) / 2
                tensorflow_devices.expect_computed_on(predictions, self.gpu)
                (gradient,) = hvd.DistributedGradientTape(tape).gradient(loss, [variable])
                variable.assign_sub(learning_rate * gradient)
            return np.asarray(variable.numpy())


class PlainTensorFlow(plain.Framework):
    def configure(self) -> None:
        tensorflow_devices.configure()

    def has_cuda(self) -> bool:
        return bool(tf.test.is_built_with_cuda())

    def require_gpu(self, index: int) -> None:
        tensorflow_devices.require_gpu(index)

    def gradient(self, weights: "Array", inputs: "Array", targets: "Array", gpu: int) -> "Array":
        with tensorflow_devices.scope(gpu):
            w = tf.Variable(weights)
            with tf.GradientTape() as tape:
                predictions = tf.matmul(inputs, w, transpose_b=True)
                loss = tf.reduce_mean((predictions - targets) ** 2) / 2
            tensorflow_devices.expect_computed_on(predictions, gpu)
            return np.asarray(tape.gradient(loss, w))


def start(ranks: Optional[int]) -> Backend:
    if not HAS_HOROVOD:
        return plain.start(PlainTensorFlow())
    tensorflow_devices.configure()
    return HorovodTensorFlow(hvd, has_cuda=bool(tf.test.is_built_with_cuda()))
