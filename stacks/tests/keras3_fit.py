"""Each way of training a Keras 3 model must learn from every rank's data, and leave the ranks with the same weights."""

import horovod.tensorflow as hvd_tf
import horovod.tensorflow.keras as hvd
import keras
import numpy as np
import tensorflow as tf

hvd.init()
rank, size = hvd.rank(), hvd.size()
truth = np.arange(1, size + 1, dtype=np.float32)
# Each rank sees only its own feature, so none could fit the model alone.
inputs = np.zeros((8, size), np.float32)
inputs[:, rank] = 1
targets = (inputs @ truth)[:, None]


def new_model():
    return keras.Sequential([keras.Input((size,)), keras.layers.Dense(1, use_bias=False)])


def fit(model, epochs, *callbacks):
    callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0), hvd.callbacks.MetricAverageCallback(), *callbacks]
    return model.fit(inputs, targets, epochs=epochs, verbose=0, callbacks=callbacks).history


def expect_fitted(model):
    np.testing.assert_allclose(model.get_weights()[0].ravel(), truth, atol=1e-2)


for options in [{}, {"backward_passes_per_step": 2, "average_aggregated_gradients": True}, {"groups": 1}]:
    model = new_model()
    model.compile(hvd.DistributedOptimizer(keras.optimizers.SGD(0.1, momentum=0.1), **options), loss="mse")
    history = fit(model, 30, hvd.callbacks.LearningRateWarmupCallback(0.5, warmup_epochs=2))
    expect_fitted(model)
    assert history["lr"][0] < history["lr"][-1] == 0.5
    assert hvd_tf.allgather_object(history["loss"]) == [history["loss"]] * size

model.save(f"{rank}.keras")
loaded = hvd.load_model(f"{rank}.keras")
assert int(loaded.optimizer.iterations) == 30
loaded.set_weights([np.zeros((size, 1))])
fit(loaded, 20)
expect_fitted(loaded)

model, optimizer = new_model(), keras.optimizers.SGD(0.5)
hvd_tf.broadcast_variables(model.variables, root_rank=0)
for _ in range(20):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(inputs) - targets) ** 2)
    optimizer.apply(hvd_tf.DistributedGradientTape(tape).gradient(loss, model.trainable_variables), model.weights)
expect_fitted(model)

model.set_weights([np.full((size, 1), rank)])
model.compile(keras.optimizers.SGD(0.0), loss="mse")
callback = hvd.callbacks.BroadcastGlobalVariablesCallback(0, local_variables=model.weights)
model.fit(inputs, targets, verbose=0, callbacks=[callback])
np.testing.assert_array_equal(model.get_weights()[0], rank)

model.add(keras.layers.Dropout(0.5, seed=rank))
state = hvd.elastic.KerasState(model)
state.sync()
assert int(model.layers[-1].seed_generator.state[0]) == rank
model.set_weights([np.ones((size, 1))])
state.restore()
np.testing.assert_array_equal(model.get_weights()[0], 0)

normalized = hvd_tf.SyncBatchNormalization(epsilon=0)(tf.fill([4, 1], float(rank)), training=True)
np.testing.assert_allclose(normalized, (rank - np.arange(size).mean()) / np.arange(size).std(), atol=1e-5)


def weights_after_schedule(optimizer, momentum_correction):
    """Trains for three steps on a loss whose gradient is 1, while the learning rate doubles each step."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    model.compile(hvd.DistributedOptimizer(optimizer), loss=lambda _, prediction: prediction)
    schedule = hvd.callbacks.LearningRateScheduleCallback(0.1, 2.0, momentum_correction=momentum_correction)
    model.fit(np.ones((1, 1)), np.ones((1, 1)), epochs=3, verbose=0, callbacks=[schedule])
    return model.get_weights()[0].item()


# With the correction, each step is its own learning rate times 1, 1.5 and 1.75. With rho=0, RMSprop steps like SGD.
corrected, uncorrected = -(0.1 + 0.2 * 1.5 + 0.4 * 1.75), -(0.1 + 0.25 + 0.525)
for optimizer, correction, expected in [
    (keras.optimizers.SGD(0.1, momentum=0.5), True, corrected),
    (keras.optimizers.SGD(0.1, momentum=0.5), False, uncorrected),
    (keras.optimizers.RMSprop(0.1, rho=0.0, momentum=0.5), True, corrected),
    (keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1, momentum=0.5)), True, corrected),
]:
    np.testing.assert_allclose(weights_after_schedule(optimizer, correction), expected, rtol=1e-4)

# Only rank 0 overflows, in the first of two steps. Every rank must skip that step, whichever wrapper is outside.
keras.mixed_precision.set_global_policy("mixed_float16")
for optimizer in [
    hvd.DistributedOptimizer(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.5))),
    keras.optimizers.LossScaleOptimizer(hvd.DistributedOptimizer(keras.optimizers.SGD(0.5))),
    hvd.DistributedOptimizer(keras.optimizers.SGD(0.5)),  # compile() adds the LossScaleOptimizer.
]:
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    model.compile(optimizer, loss=lambda _, prediction: prediction)
    batches = np.array([[1000.0 if rank == 0 else 0.5], [(rank + 1) / size]])
    model.fit(batches, np.zeros((2, 1)), batch_size=1, shuffle=False, verbose=0)
    assert float(model.optimizer.dynamic_scale) == model.optimizer.initial_scale / 2
    np.testing.assert_allclose(model.get_weights()[0], -0.5 * (size + 1) / (2 * size), rtol=1e-3)
