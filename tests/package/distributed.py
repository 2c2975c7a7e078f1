"""A check that tests/replicas.py runs."""

import keras
import numpy as np

from tests.package.wrapped_models import Counting, X, Y
from tf_plugin.elementwise import fuse


def check_fused_metrics_add_up_the_replicas(strategy):
    with strategy.scope():
        (model := Counting())(X)
        model.compile("sgd", keras.losses.Huber(), metrics=[fuse(keras.metrics.MeanSquaredError())])
    outputs = model(X).numpy()
    scores = fuse(model).evaluate(X, Y, batch_size=4, verbose=0, return_dict=True)
    np.testing.assert_allclose(scores["mean_squared_error"], np.mean((outputs - Y) ** 2), 1e-5)
    np.testing.assert_allclose(scores["activity"], np.abs(outputs).mean(), 1e-5)
