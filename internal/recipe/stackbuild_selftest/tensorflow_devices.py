"""TensorFlow's devices. Asked for a GPU that it cannot use, TensorFlow computes on the CPU and raises no error."""

from typing import Any

import tensorflow as tf

from .errors import CheckError


def configure() -> None:
    """Must run before TensorFlow's first operation."""
    tf.compat.v1.enable_eager_execution()
    # Otherwise the first rank takes the memory of every GPU.
    for gpu in tf.config.experimental.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)


def scope(gpu: int) -> Any:
    """Places operations on a GPU, or on the CPU if its index is negative."""
    return tf.device("/CPU:0" if gpu < 0 else f"/GPU:{gpu}")


def require_gpu(index: int) -> None:
    count = len(tf.config.experimental.list_physical_devices("GPU"))
    if index >= count:
        raise CheckError(
            f"the driver offers GPU {index}, but TensorFlow finds {count} GPUs, and would run on the CPU. "
            "Set TF_CPP_MAX_VLOG_LEVEL=1 to see which CUDA library it cannot load, or give --device cpu."
        )


def expect_computed_on(tensor: Any, gpu: int) -> None:
    wanted = "CPU:0" if gpu < 0 else f"GPU:{gpu}"
    if not tensor.device.endswith(f":{wanted}"):
        raise CheckError(f"TensorFlow was asked to compute on {wanted}, and used {tensor.device}.")
