"""Checks that tests/replicas.py runs on two replicas."""

import random

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import addons as tfa

X = np.float32(np.random.default_rng(0).normal(size=(8, 3)))


def _trained(strategy):
    random.seed(0)
    with strategy.scope():
        layer = tfa.layers.WeightNormalization(keras.layers.Dense(3))
        model = keras.Sequential([keras.Input([3]), layer])
        optimizer = tfa.optimizers.AdamW(0.1, 0.1, exclude_from_weight_decay=["bias"])
        model.compile(optimizer, tfa.losses.PinballLoss(), metrics=[tfa.metrics.RSquare()])
    # Each half of the first batch has the statistics of the whole.
    x = np.concatenate([X[:2], X[:2], X[4:]])
    history = model.fit(x, x * x, batch_size=4, shuffle=False, verbose=0).history
    return np.concatenate([*map(np.ravel, model.get_weights()), history["r_square"]])


def check_replicas_train_as_one_device(strategy):
    np.testing.assert_allclose(_trained(strategy), _trained(tf.distribute.get_strategy()), 1e-4)
