"""Keras 3 for Horovod. stackbuild adds this module, and edits Horovod to call it."""

import functools
import importlib
import os
from typing import Any, Callable, List, Optional

import numpy as np
import tensorflow as tf


def is_keras3(optimizer: Any) -> bool:
    return hasattr(optimizer, "stateless_apply")


def backing(variable: Any) -> Any:
    """Returns the tf.Variable that holds a Keras variable's value. Anything else is returned as it is."""
    inner = getattr(variable, "_value", None)
    return inner if isinstance(inner, tf.Variable) else variable


def variables_of(optimizer: Any) -> List[Any]:
    variables = optimizer.variables
    return list(variables() if callable(variables) else variables)


def correct_momentum(optimizer: Any, old_rate: float, new_rate: float) -> None:
    """Rescales the velocity, which has the old learning rate folded in, to the new rate.

    Horovod does this by multiplying the momentum by the same ratio for one step. In Keras 3 the momentum is a constant
    of the compiled training step, but the velocity is a variable, and only their product enters the next velocity.
    """
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    momentum = getattr(optimizer, "momentum", 0)
    # Horovod itself corrects a momentum that is a variable.
    if not isinstance(momentum, float) or momentum == 0:
        return
    kinds = {each.__name__ for each in type(optimizer).__mro__}
    if "Muon" in kinds:
        # Its velocity holds no learning rate.
        return
    if not kinds & {"SGD", "RMSprop"}:
        raise ValueError(
            f"Horovod cannot correct the momentum of {type(optimizer).__name__}, which is a constant. "
            "Pass momentum_correction=False to the learning-rate callback."
        )
    # Before the first step neither attribute exists, and there is no velocity.
    velocities = getattr(optimizer, "momentums" if "SGD" in kinds else "_momentums", [])
    ratio = np.float32(new_rate) / np.float32(old_rate) if old_rate else 1
    if ratio == 1:
        return
    for velocity in velocities:
        if velocity is not None:
            backing(velocity).assign(backing(velocity) * float(ratio))


class Backend:
    """The functions of keras.backend that Horovod's callbacks use and Keras 3 dropped."""

    constant = staticmethod(lambda value, name=None: tf.constant(value, tf.keras.backend.floatx(), name=name))
    get_value = staticmethod(lambda variable: variable.numpy() if hasattr(variable, "numpy") else variable)
    set_value = staticmethod(lambda variable, value: variable.assign(value))


class _CallableList(List[Any]):
    """Scripts written for Keras 2 call optimizer.variables()."""

    def __call__(self) -> "_CallableList":
        return self


class Reducer:
    """One optimizer's allreduce. Keras does not look inside it, so its variables stay out of checkpoints."""

    def __init__(
        self, allreduce: Callable[..., Any], passes: int, average_passes: bool, process_set: Any, scale_local: bool
    ) -> None:
        self.allreduce, self.passes, self.average_passes = allreduce, passes, average_passes
        self.process_set, self.scale_local = process_set, scale_local
        self.local: Any = set()
        self.sums: Any = None

    def reduce(self, gradients: List[Any], variables: List[Any]) -> List[Any]:
        from horovod.tensorflow.mpi_ops import size_op

        shared = [at for at, variable in enumerate(variables) if variable.ref() not in self.local]
        reduced = dict(zip(shared, self.allreduce([gradients[at] for at in shared], [variables[at] for at in shared])))
        for at, gradient in enumerate(gradients):
            if at not in reduced and gradient is not None and self.scale_local:
                elastic = int(os.environ.get("HOROVOD_ELASTIC", 0))
                size = size_op(self.process_set.process_set_id) if elastic else self.process_set.size()
                reduced[at] = tf.math.scalar_mul(1 / tf.cast(size, gradient.dtype), gradient)
        return [reduced.get(at, gradient) for at, gradient in enumerate(gradients)]

    def on_all_ranks(self, condition: Any) -> Any:
        from horovod.tensorflow.mpi_ops import Sum, _allreduce

        with tf.device("/CPU:0"):
            failures = tf.cast(tf.logical_not(condition), tf.float32)
            return tf.equal(_allreduce(failures, op=Sum, process_set=self.process_set), 0)

    def step(self, gradients: List[Any], variables: List[Any], apply: Callable[[List[Any]], Any], skip: Any) -> None:
        if self.passes == 1:
            apply(self.reduce(gradients, variables))
            return
        if self.sums is None:
            with tf.init_scope():
                self.count = tf.Variable(0, trainable=False)
                self.sums = [tf.Variable(tf.zeros(each.shape, each.dtype), trainable=False) for each in variables]
        for total, gradient in zip(self.sums, gradients):
            if gradient is not None:
                total.assign_add(tf.convert_to_tensor(gradient))

        def flush() -> None:
            divisor = self.passes if self.average_passes else 1
            totals = [None if own is None else total / divisor for total, own in zip(self.sums, gradients)]
            apply(self.reduce(totals, variables))
            for total in self.sums:
                total.assign(tf.zeros_like(total))

        tf.cond(self.count.assign_add(1) % self.passes == 0, flush, skip)


@functools.lru_cache(maxsize=None)
def share_overflows() -> None:
    """Makes a LossScaleOptimizer around a distributed optimizer skip a step on all ranks or on none. Runs once.

    Otherwise a rank whose gradients overflow skips the allreduce that the others wait for. Under the mixed_float16
    policy, model.compile() adds such a wrapper by itself, so the change has to be to Keras's class.
    """
    # tf.keras may be Keras 2, even in a process that has Keras 3 optimizers.
    loss_scaler = importlib.import_module("keras").optimizers.LossScaleOptimizer
    check_own = loss_scaler.check_finite

    def check_finite(self: Any, grads: Any) -> Any:
        finite = check_own(self, grads)
        reducer = getattr(self.inner_optimizer, "_reducer", None)
        return finite if reducer is None else reducer.on_all_ranks(finite)

    loss_scaler.check_finite = check_finite


def distribute(optimizer: Any, new_reducer: Callable[[], Reducer]) -> Any:
    """Keras 3 computes gradients outside the optimizer, so they are reduced as they are applied."""
    share_overflows()
    base: Any = type(optimizer)

    class Distributed(base):  # type: ignore[misc]
        built: bool

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self._reducer = new_reducer()

        @property
        def variables(self) -> _CallableList:
            return _CallableList(super().variables)

        def register_local_var(self, variable: Any) -> None:
            self._reducer.local.add(backing(variable).ref())

        def apply(self, grads: Any, trainable_variables: Optional[List[Any]] = None) -> None:
            variables = list(self._trainable_variables if trainable_variables is None else trainable_variables)
            if not self.built:
                with tf.init_scope(), tf.keras.name_scope(self.name):
                    self.build(variables)
                self.built = True

            def skip() -> None:
                steps: Any = getattr(self, "_iterations", self.iterations)
                steps.assign_add(1)

            def apply(reduced: List[Any]) -> None:
                base.apply(self, reduced, variables)

            self._reducer.step(list(grads), [backing(variable) for variable in variables], apply, skip)

    # A saved model then names the plain optimizer, and loads without Horovod.
    Distributed.__name__, Distributed.__module__ = base.__name__, base.__module__
    return Distributed.from_config(optimizer.get_config())


def redistribute(model: Any, wrap_optimizer: Callable[..., Any]) -> Any:
    """Keras 3 loads its own optimizers whatever custom_objects says, which would leave each rank training alone."""
    plain: Any = getattr(model, "optimizer", None)
    if is_keras3(plain) and not hasattr(plain, "_reducer"):
        wrapped = wrap_optimizer(lambda: plain)()
        if plain.built:
            wrapped.build(model.trainable_variables)
            wrapped.set_weights([variable.numpy() for variable in variables_of(plain)])
        model.optimizer = wrapped
    return model


def mean_over_ranks(mean: Any, variance: Any) -> Any:
    """Turns the moments of each rank's batch into those of all, for batches of one size."""
    from horovod.tensorflow.mpi_ops import Sum, _allreduce, size

    mean, square = tf.unstack(_allreduce(tf.stack([mean, variance + mean * mean]), op=Sum) / size())
    return mean, square - mean * mean


class SyncBatchNormalization(tf.keras.layers.BatchNormalization):  # type: ignore[misc]
    """Batch normalization over the batches of all ranks."""

    def __init__(self, fused: bool = False, **kwargs: Any) -> None:
        if fused is not False:
            raise ValueError("SyncBatchNormalization cannot be fused.")
        super().__init__(**kwargs)

    def _moments(self, *args: Any, **kwargs: Any) -> Any:
        return mean_over_ranks(*super()._moments(*args, **kwargs))
