"""Small models that the tests of samplers share."""

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.optimizers import PSGLD, SGHMC, SGLD

SAMPLERS = [PSGLD, SGLD, SGHMC]
X = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [0.5]])
TOKENS = np.random.default_rng(1).integers(0, 12, (16, 3))


def linear_model(optimizer, layer_options=None, **options):
    layer = keras.layers.Dense(1, kernel_initializer="zeros", **layer_options or {})
    model = keras.Sequential([keras.Input([3]), layer])
    model.compile(optimizer, "mse", **options)
    return model


def embedding_model(optimizer, **options):
    """Takes TOKENS. The last rows of its table are never used."""
    layers = [
        keras.layers.Embedding(20, 4, keras.initializers.RandomNormal(seed=0)),
        keras.layers.Flatten(),
        keras.layers.Dense(1, kernel_initializer=keras.initializers.RandomNormal(0, 1, seed=1)),
    ]
    model = keras.Sequential([keras.Input([3], dtype="int64"), *layers])
    model.compile(optimizer, "mse", **options)
    return model


def fit(model, steps, batch_size=16, x=X, builds=True, **options):
    """`builds=False` leaves the first step to build the optimizer, for which it is traced twice."""
    if builds and not getattr(model.optimizer, "built", True) and not model._distribute_strategy:
        model.optimizer.build(model.trainable_weights)
    # Keras takes longer to set up its pipeline for arrays than to train these models.
    batches = tf.data.Dataset.from_tensor_slices((x, Y)).batch(batch_size)
    model.fit(batches, epochs=steps, shuffle=False, verbose=0, **options)
    return model


def assert_same_weights(actual, expected, atol=0.0):
    for a, b in zip(actual.get_weights(), expected.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=atol, equal_nan=False)
