"""Horovod on TensorFlow."""

from typing import TYPE_CHECKING, Any

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

from . import tensorflow_devices
from .backend import Backend

if TYPE_CHECKING:
    from .backend import Array


class TensorFlowBackend(Backend):
    def use_gpu(self, index: int) -> None:
        tensorflow_devices.require_gpu(index)
        super().use_gpu(index)

    def device(self) -> Any:
        """Places Horovod's operations."""
        return tensorflow_devices.scope(self.collective_gpu())

    def allreduce(self, values: "Array") -> "Array":
        with self.device():
            return np.asarray(hvd.allreduce(tf.constant(values), op=hvd.Sum))

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        with self.device():
            tensor = tf.constant(values)
            for _ in range(rounds):
                tensor = hvd.allreduce(tensor, op=hvd.Sum)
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


def start() -> Backend:
    tensorflow_devices.configure()
    return TensorFlowBackend(hvd, has_cuda=bool(tf.test.is_built_with_cuda()))
