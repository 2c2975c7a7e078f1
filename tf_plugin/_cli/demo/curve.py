"""A regression in one dimension, with a gap in its data."""

import warnings
from typing import NamedTuple

import keras
import numpy as np

from tf_plugin import bayes
from tf_plugin._cli.demo.data import Array


class Curve(NamedTuple):
    x: Array
    y: Array
    grid: Array
    truth: Array
    mean: Array
    low: Array
    high: Array


def fit(seed: int) -> Curve:
    print("\nFitting a curve to 40 noisy points with bayes.sample.", flush=True)
    random = np.random.default_rng(seed)
    x = np.concatenate([random.uniform(-2, -0.8, 20), random.uniform(0.8, 2, 20)])
    y = np.sin(2 * x) + random.normal(0, 0.1, len(x))
    layers = [keras.layers.Dense(30, activation="tanh"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input([1]), *layers])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bayes.ConvergenceWarning)  # The summary says the same.
        posterior = bayes.sample(model, x, y, "gaussian", seed=seed, verbose=False)
    print(posterior.summary())
    grid = np.linspace(-4, 4, 200)
    low, high = posterior.interval(grid, 0.9)
    mean = posterior.predict(grid).mean
    return Curve(x, y, grid, np.sin(2 * grid), mean[:, 0], low[:, 0], high[:, 0])
