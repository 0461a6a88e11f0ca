"""The checks. Each compares what the ranks computed together with what numpy computes alone."""

from typing import TYPE_CHECKING, Tuple

import numpy as np

from .backend import Backend
from .errors import CheckError

if TYPE_CHECKING:
    from .backend import Array

STEPS = 5
LEARNING_RATE = 0.1


def expect(what: str, got: "Array", wanted: "Array", tolerance: float = 0.0) -> None:
    if got.shape != wanted.shape or not np.allclose(got, wanted, rtol=0, atol=tolerance):
        raise CheckError(f"{what} gave {got.ravel()[:8]}, and should give {wanted.ravel()[:8]}.")


def check_collectives(backend: Backend) -> None:
    # Large enough to leave MPI's eager path, and exact in float32.
    pattern = (np.arange(1 << 16) % 13).astype(np.float32)
    values = pattern + backend.rank
    last = backend.size - 1
    expect("allreduce", backend.allreduce(values), pattern * backend.size + sum(range(backend.size)))
    expect("broadcast", backend.broadcast(values, last), pattern + last)
    expect("allgather", backend.allgather(values[:1]), np.arange(backend.size))


def training_data(rank: int) -> Tuple["Array", "Array", "Array"]:
    """Returns the initial weights, the inputs and the targets, all different on each rank."""
    random = np.random.RandomState(rank)
    weights, inputs, targets = (random.uniform(-1, 1, shape).astype(np.float32) for shape in ((1, 4), (8, 4), (8, 1)))
    return weights, inputs, targets


def train_with_numpy(size: int) -> "Array":
    """Returns the weights that one process gets by training on the data of all the ranks."""
    all_weights, all_inputs, all_targets = zip(*(training_data(rank) for rank in range(size)))
    weights: Array = all_weights[0]
    inputs = np.concatenate(all_inputs)
    targets = np.concatenate(all_targets)
    for _ in range(STEPS):
        weights = weights - LEARNING_RATE * (inputs @ weights.T - targets).T @ inputs / len(inputs)
    return weights


def check_training(backend: Backend) -> None:
    trained = backend.train(*training_data(backend.rank), steps=STEPS, learning_rate=LEARNING_RATE)
    expect("comparing the ranks' weights", backend.allgather(trained), np.repeat(trained, backend.size, axis=0), 1e-6)
    expect("training", trained, train_with_numpy(backend.size), 1e-3)


CHECKS = {"collectives": check_collectives, "training": check_training}
# The same checks, under the names that --check distributed reports. stackbuild reads the second in an image's manifest.
DISTRIBUTED_CHECKS = {"distributed": check_collectives, "distributed training": check_training}
