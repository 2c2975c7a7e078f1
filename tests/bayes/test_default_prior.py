"""The default prior follows the units of the data, or says that it cannot."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn import datasets

from tests.bayes.problems import assert_moments, briefly, linear, sample
from tf_plugin import bayes, elementwise
from tf_plugin.bayes._problem import _auto_prior, _data
from tf_plugin.bayes._problem._prior import Prior
from tf_plugin.bayes._sampling import _setup

L = keras.layers
RANDOM = np.random.default_rng(0)
X, STEPS = RANDOM.normal(size=(60, 3)), RANDOM.normal(size=(60, 4, 3))
Y = RANDOM.normal(size=(60, 2))
X_SCALE, X_SHIFT = np.array([1e3, 1e-3, 7]), np.array([-2e4, 0.05, 300])
Y_SCALE, Y_SHIFT = np.array([1e-3, 400]), np.array([0.02, -9e3])


def outputs_under_the_prior(model, x, y, likelihood):
    """At the start of the chains, and at a draw from the prior."""
    network, table = _data.read(model, x, y)
    setup = _setup.prepare(network, table, likelihood, None, (0.0, "auto"), 1.0, ({}, None))
    drawn = np.random.default_rng(0).normal(setup.density.prior.mean, setup.density.prior.stddev)
    weights = map(setup.density.weights_of, (setup.start, drawn))
    return np.float64([network.outputs(own, table.features)[0].value for own in weights])


class OwnLayers(keras.Model):
    def build(self, shape):
        self.first, self.first_offset = self.add_weight([3, 5]), self.add_weight([5], "zeros")
        self.last = L.Dense(2)

    def call(self, x):
        return self.last(tf.tanh(x @ self.first + self.first_offset))


def wide_and_deep():
    x = keras.Input([3])
    return keras.Model(x, L.Dense(2)(L.Concatenate()([x, L.Dense(4, "relu")(x)])))


def stack(*layers):
    return keras.Sequential([*layers, L.Dense(2)])


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda: stack(L.Dense(4, "relu"), L.Dense(4, "tanh")), X),
        (lambda: elementwise.fuse(stack(keras.Input([3]), L.Dense(4, "gelu"))), X),
        (lambda: stack(L.Dense(4), L.BatchNormalization(), L.ReLU()), X),
        (lambda: stack(L.Conv1D(4, 2, activation="relu"), L.Flatten()), STEPS),
        (lambda: stack(L.GRU(4)), STEPS),
        (wide_and_deep, X),
        (OwnLayers, X),
    ],
    ids=["dense", "fused", "batch norm", "convolution", "recurrent", "wide and deep", "subclass"],
)
def test_a_change_of_units_changes_no_function(make, x):
    model = make()
    plain = outputs_under_the_prior(model, x, Y, "gaussian")
    raw = outputs_under_the_prior(model, x * X_SCALE + X_SHIFT, Y * Y_SCALE + Y_SHIFT, "gaussian")
    np.testing.assert_allclose((raw - Y_SHIFT) / Y_SCALE, plain, atol=2e-3)
    assert (plain.std(axis=1) > 0.01).all()


def test_both_halves_of_a_heteroscedastic_output_follow_the_units():
    model = linear(3, 4)
    plain = outputs_under_the_prior(model, X, Y, "heteroscedastic")
    raw = outputs_under_the_prior(model, X, Y * Y_SCALE + Y_SHIFT, "heteroscedastic")
    np.testing.assert_allclose((raw[..., :2] - Y_SHIFT) / Y_SCALE, plain[..., :2], atol=2e-3)
    np.testing.assert_allclose(raw[..., 2:] - np.log(Y_SCALE), plain[..., 2:], atol=2e-3)


@pytest.mark.parametrize(
    ("last", "likelihood"),
    [
        ([L.Dense(1, "relu")], "gaussian"),
        ([L.Dense(1), L.Rescaling(50, 7)], "student_t"),
        ([L.Dense(1, "exponential")], "poisson"),
        ([L.Dense(1)], lambda y, output: -abs(y - output)),
    ],
)
def test_the_prior_is_centred_on_the_targets_through_any_ending(last, likelihood):
    y = np.round(5000 + 100 * Y[:, 0])
    network, table = _data.read(keras.Sequential(last), X, y)
    density = _setup.prepare(network, table, likelihood, None, (0, "auto"), 1, ({}, None)).density
    (output,) = network.outputs(density.weights_of(density.prior.mean), table.features)
    np.testing.assert_allclose(output.value, y.mean(), atol=30)


def test_diabetes_as_shipped_agrees_with_least_squares():
    x, y = datasets.load_diabetes(return_X_y=True)
    posterior = sample(linear(10), x, y)
    design = np.column_stack([x, np.ones(len(x))])
    weights, (squares,), *_ = np.linalg.lstsq(design, y)
    noise = np.sqrt(squares / (len(x) - 11))
    stddev = noise * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    kernel, bias = posterior.weight_draws()
    found = np.concatenate([kernel[..., 0], bias], axis=-1).mean(axis=(0, 1))
    np.testing.assert_array_less(abs(found - weights), 0.4 * stddev)
    assert posterior.noise_draws().mean() == pytest.approx(noise, rel=0.02)


def test_a_column_of_ones_serves_as_the_bias():
    years = np.arange(1980.0, 2040)
    x, y = np.column_stack([np.ones(60), years]), 3 * (years - 2000) + X[:, 0]
    posterior = sample(linear(2, use_bias=False), x, y, bayes.Gaussian(1))
    stddev = np.sqrt(np.diag(np.linalg.inv(x.T @ x)))
    assert_moments(posterior.weight_draws()[0], np.linalg.lstsq(x, y)[0], stddev)


@pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")
def test_a_stored_run_keeps_its_prior(tmp_path, monkeypatch):
    x, y = X * X_SCALE + X_SHIFT, Y * Y_SCALE + Y_SHIFT
    model = linear(3, 2)
    first = briefly(model, x, y)
    first.save(tmp_path)
    loaded = bayes.Posterior.load(tmp_path, model)
    np.testing.assert_equal(loaded.predict(x), first.predict(x))
    assert loaded.summary() == first.summary()
    with pytest.raises(ValueError, match="differs in its prior"):
        briefly(model, x, y, directory=tmp_path, prior_mean="current")
    monkeypatch.setattr(_auto_prior, "_LINEAR_STDDEV", 0.5)
    resumed = briefly(model, x, y, directory=tmp_path)
    np.testing.assert_equal(*(each.sample_more(10).weight_draws() for each in (first, resumed)))


class Hidden(keras.Sequential):
    @tf.function
    def call(self, x):
        return self.layers[-1](x)


@pytest.mark.parametrize(
    ("make", "x", "y", "options", "cause"),
    [
        (lambda: linear(3), X, 170 + X[:, 0], {"prior_mean": "current"}, "would overrule the data"),
        (lambda: linear(3, 1, "tanh"), X, 170 + X[:, 0], {}, "would overrule the data"),
        (lambda: Hidden([L.Dense(2)]), X / 1000, Y, {}, "cannot tell which weights"),
        (lambda: linear(3), X + 1e8, X[:, 0], {}, "Column 0 of `x`.*float32 cannot"),
        (lambda: linear(3), X, X[:, 0] + 1e8, {"prior_stddev": None}, "`y`.*float32 cannot"),
    ],
)
def test_what_cannot_be_settled_is_refused(make, x, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        briefly(make(), x, y, **options)


def classifier():
    return keras.Sequential([L.Dense(5, "relu"), L.Dense(1, "sigmoid")])


def test_a_change_of_units_changes_no_classifier():
    model, x, y = classifier(), X + X[:, :1], Y[:, 0] > 0
    plain = outputs_under_the_prior(model, x, y, "bernoulli")
    raw = outputs_under_the_prior(model, x * X_SCALE + X_SHIFT, y, "bernoulli")
    np.testing.assert_allclose(raw, plain, atol=2e-3)


@pytest.mark.parametrize(
    ("model", "y", "likelihood", "ratio"),
    [
        # Two equal columns vary by 2 along their sum, and not at all along their difference.
        (classifier(), Y[:, 0] > 0, "bernoulli", (2.01 / 0.01) ** 0.25),
        (linear(2, 1, "sigmoid"), Y[:, 0] > 0, "bernoulli", 1),
        (stack(L.Dense(5, "relu")), Y, "gaussian", 1),
    ],
    ids=["classifier", "linear classifier", "regression"],
)
def test_only_a_hidden_kernel_of_a_classifier_follows_correlations(model, y, likelihood, ratio):
    network, table = _data.read(model, X[:, [0, 0]], y)
    density = _setup.prepare(network, table, likelihood, None, (0, "auto"), 1, ({}, None)).density
    coordinates = density.prior.coordinates
    standard = np.random.default_rng(0).normal(size=len(density.prior.mean))
    kernel = density.weights_of(standard)[0].numpy()
    plain = standard[: kernel.size].reshape(kernel.shape)
    along, across = ((way @ kernel) / (way @ plain) for way in np.array([[1, 1], [1, -1]]))
    np.testing.assert_allclose(along / across, ratio, rtol=1e-3)

    weights = coordinates.to_model(standard)
    restored = Prior.restored("", density.prior.arrays()).coordinates
    np.testing.assert_allclose(restored.to_model_in_graph(tf.constant(standard)), weights)
    np.testing.assert_allclose(restored.to_standard(weights), standard)
