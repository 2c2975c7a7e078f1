"""A check that tests/replicas.py runs."""

import random

import keras
import numpy as np

from tests.package.wrapped_models import Counting, X, Y, chain
from tf_plugin.elementwise import fuse


def check_fused_metrics_add_up_the_replicas(strategy):
    with strategy.scope():
        (model := Counting())(X)
        model.compile("sgd", keras.losses.Huber(), metrics=[fuse(keras.metrics.MeanSquaredError())])
    outputs = model(X).numpy()
    scores = fuse(model).evaluate(X, Y, batch_size=4, verbose=0, return_dict=True)
    np.testing.assert_allclose(scores["mean_squared_error"], np.mean((outputs - Y) ** 2), 1e-5)
    np.testing.assert_allclose(scores["activity"], np.abs(outputs).mean(), 1e-5)


def check_a_fused_model_with_synchronised_statistics_trains_as_the_plain_one(strategy):
    def trained(wrap):
        random.seed(0)
        with strategy.scope():
            norm = keras.layers.BatchNormalization(synchronized=True)
            model = wrap(chain(keras.layers.Dense(4, "gelu"), norm, keras.layers.Dense(2, "mish")))
            model.compile("sgd", "mse")
        model.fit(X[:8], Y[:8], batch_size=4, shuffle=False, verbose=0)
        return model.get_weights()

    for ours, theirs in zip(trained(fuse), trained(lambda model: model), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
