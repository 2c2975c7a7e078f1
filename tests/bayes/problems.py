import warnings
from unittest import mock

import keras
import numpy as np

from tf_plugin import bayes


def linear(width, units=1, activation=None, **options):
    layer = keras.layers.Dense(units, activation, **options)
    return keras.Sequential([keras.Input([width]), layer])


def sample(*arguments, **options):
    """A run that must converge."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", bayes.ConvergenceWarning)
        return bayes.sample(*arguments, **{"seed": 0, "verbose": False, "chains": 2, **options})


def briefly(*arguments, **options):
    """A run that is too short to converge, for tests of everything else.

    XLA would take longer to compile than these steps take, so the default of `sample` has to be
    asked for, by `jit_compile=None`. The diagnostics are computed only if a test reads them.
    """
    short = {"seed": 0, "verbose": False, "warmup": 150, "steps": 60, "draws": 6, "chains": 2}
    with mock.patch.object(bayes.Posterior, "_warn_unless_converged", lambda self: self):
        return bayes.sample(*arguments, **{**short, "jit_compile": False, **options})


def pooled(draws):
    return draws.reshape(-1, *draws.shape[2:]).astype(np.float64)


def assert_moments(draws, mean, stddev):
    draws = pooled(draws).reshape(-1, np.size(mean))
    np.testing.assert_array_less(abs(draws.mean(axis=0) - mean) / stddev, 0.2)
    np.testing.assert_allclose(draws.std(axis=0), stddev, rtol=0.12)


def outputs_by_hand(model, posterior, x):
    """Sets each draw's weights in the model itself."""
    saved, outputs = model.get_weights(), []
    for weights in zip(*map(pooled, posterior.weight_draws()), strict=True):
        for variable, value in zip(model.trainable_weights, weights, strict=True):
            variable.assign(value)
        outputs.append(model(x, training=False))
    model.set_weights(saved)
    return keras.tree.map_structure(lambda *parts: np.stack(parts), *outputs)
