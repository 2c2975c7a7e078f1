import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import optimize, stats

from tf_plugin.addons import activations

X = np.random.default_rng(0).normal(size=(4, 6)) * 2


def nearest_probabilities(row):
    level = optimize.brentq(lambda t: np.maximum(row - t, 0).sum() - 1, -99, 99, xtol=1e-14)
    return np.maximum(row - level, 0)


FORMS = [
    ("gelu", {"approximate": False}, X * stats.norm.cdf(X)),
    ("gelu", {}, X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3)))),
    ("hardshrink", {"lower": -1.0}, X * ((X < -1) | (X > 0.5))),
    ("softshrink", {"upper": 1.0}, np.minimum(X + 0.5, 0) + np.maximum(X - 1, 0)),
    ("tanhshrink", {}, X - np.tanh(X)),
    ("lisht", {}, X * np.tanh(X)),
    ("mish", {}, X * np.tanh(np.logaddexp(0, X))),
    ("snake", {"frequency": 0.3}, X + (1 - np.cos(0.6 * X)) / 0.6),
    ("snake", {"frequency": 0}, X),
    ("rrelu", {}, np.where(X > 0, X, X * 11 / 48)),
    ("sparsemax", {}, np.apply_along_axis(nearest_probabilities, 1, X)),
    ("sparsemax", {"axis": 0}, np.apply_along_axis(nearest_probabilities, 0, X)),
]


@pytest.mark.parametrize(("name", "keywords", "expected"), FORMS)
def test_values_in_each_dtype(name, keywords, expected):
    for dtype, tolerance in [("float64", 1e-7), ("float32", 1e-5), ("bfloat16", 0.1)]:
        actual = getattr(activations, name)(tf.cast(X, dtype), **keywords)
        assert actual.dtype == dtype
        np.testing.assert_allclose(np.float64(actual), expected, atol=tolerance)


def test_symbolic_calls_are_saved_and_compiled(tmp_path):
    x = keras.Input([6])
    outputs = [getattr(activations, name)(x, **keywords) for name, keywords, _ in FORMS]
    keras.Model(x, outputs).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.compile(jit_compile=True)
    np.testing.assert_allclose(model.predict_on_batch(X), [row[2] for row in FORMS], atol=1e-5)


def test_rrelu_is_random_when_its_layer_trains():
    model = keras.Sequential([keras.layers.Activation(activations.rrelu)])
    x = -np.ones([1, 2000], "float32")
    slopes = -tf.function(model)(x, training=True).numpy()[0]
    assert 1 / 8 <= slopes.min() < 0.14
    assert 0.32 < slopes.max() <= 1 / 3
    np.testing.assert_allclose(model(x), x * 11 / 48, 1e-6)


def test_sparsemax_at_the_extremes():
    logits = [[1e9, 1e9], [-np.inf, 1], [np.nan, 1], [np.inf, 1]]
    expected = [[0.5, 0.5], [0, 1], [np.nan] * 2, [np.nan] * 2]
    np.testing.assert_array_equal(activations.sparsemax(logits), expected)


def test_the_gradient_of_sparsemax():
    x = tf.constant([0.0, 2.0, 2.5, -np.inf])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = activations.sparsemax(x)[1]
    np.testing.assert_array_equal(tape.gradient(y, x), [0, 0.5, -0.5, 0])


def test_nan_passes_and_crossed_bounds_are_refused():
    for function in (activations.hardshrink, activations.softshrink, activations.rrelu):
        assert np.isnan(function([np.nan]))
        with pytest.raises(ValueError, match="`lower` must not be above"):
            function(X, 1.0, 0.0)


def test_rrelu_takes_one_source_of_randomness():
    with pytest.raises(ValueError, match="not both"):
        activations.rrelu(X, seed=1, rng=tf.random.Generator.from_seed(1))
