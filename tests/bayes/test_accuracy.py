"""Posteriors that are known in closed form, or by quadrature."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

from tests.bayes.problems import assert_moments, briefly, linear, pooled, sample
from tf_plugin import bayes


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.slow
def test_a_regression_on_unscaled_and_nearly_collinear_data(batch_size):
    random = np.random.default_rng(0)
    height, rows = random.normal(170, 4, 600), 600
    x = np.stack([np.ones(rows), height, height * (1 + random.normal(0, 0.002, rows))], axis=1)
    x = np.column_stack([x, random.normal(0, 1e-3, rows)])
    y = x @ [-60_000, 900, 300, 5e6] + random.normal(0, 15_000, rows)
    options = {"prior_stddev": None, "batch_size": batch_size, "steps": 10_000}
    posterior = sample(linear(4, use_bias=False), x, y, **options)

    mean, (squares,), *_ = np.linalg.lstsq(x, y)
    variance = squares / (rows - 7)
    assert_moments(
        posterior.weight_draws()[0], mean, np.sqrt(variance * np.diag(np.linalg.inv(x.T @ x)))
    )
    assert_moments(posterior.noise_draws(), variance**0.5, np.sqrt(variance / 2 / rows))


def test_the_priors_and_the_temperature():
    random = np.random.default_rng(1)
    x, y = random.normal(size=(10, 2)), random.normal(size=10)
    model = linear(2, dtype="float64")
    model.set_weights([np.array([[3.0], [-2.0]]), np.array([1.0])])
    posterior = sample(
        model,
        x,
        y,
        bayes.Gaussian(2.0),
        prior_mean="current",
        prior_stddev=lambda variable: None if variable.name == "bias" else 0.5,
        temperature=0.25,
    )
    design, prior = np.column_stack([x, np.ones(10)]), np.diag([4.0, 4.0, 0.0])
    covariance = np.linalg.inv(design.T @ design / 4 + prior)
    mean = covariance @ (design.T @ y / 4 + prior @ [3, -2, 1])
    kernel, bias = posterior.weight_draws()
    assert kernel.dtype == np.float64
    draws = np.concatenate([kernel[..., 0], bias], axis=-1)
    assert_moments(draws, mean, np.sqrt(0.25 * np.diag(covariance)))
    np.testing.assert_array_equal(model.get_weights()[0], [[3], [-2]])


def test_each_likelihood_on_a_skewed_posterior():
    x, grid = np.linspace(0.2, 2, 8), np.linspace(-8, 12, 4001)[:, None]
    labels, counts = np.array([0, 1, 1, 1, 1, 1, 1, 1]), np.array([0, 2, 1, 0, 1, 3, 2, 4])
    inputs = keras.Input([1])

    def unit(activation=None):
        return keras.layers.Dense(1, activation, use_bias=False)(inputs)

    logit = unit()
    outputs = {
        "a": unit("sigmoid"),
        "b": keras.layers.Softmax()(keras.ops.concatenate([0 * logit, logit], axis=1)),
        "c": unit(),
        "d": unit(),
    }
    likelihood = {
        "a": "bernoulli",
        "b": "categorical",
        "c": bayes.Poisson(from_logits=True),
        "d": lambda y, output: -tf.math.log1p((y - output) ** 2),
    }
    model = keras.Model(inputs, outputs)
    y = {"a": labels, "b": labels, "c": counts, "d": counts}
    posterior = sample(model, x, y, likelihood, prior_stddev=2.0)

    binary = stats.bernoulli.logpmf(labels, special.expit(grid * x))
    terms = {
        "a": binary,
        "b": binary,
        "c": stats.poisson.logpmf(counts, np.exp(grid * x)),
        "d": stats.cauchy.logpdf(counts, grid * x),
    }
    slopes = posterior.draws(np.ones(1))
    slopes |= {"a": special.logit(slopes["a"]), "b": special.logit(slopes["b"][..., 1])}
    for name, own in terms.items():
        weights = special.softmax(own.sum(axis=1) + stats.norm.logpdf(grid[:, 0], 0, 2))
        mean = weights @ grid[:, 0]
        assert_moments(slopes[name], mean, np.sqrt(weights @ (grid[:, 0] - mean) ** 2))


@pytest.mark.slow
def test_many_weights_in_batches_with_a_scale_for_each():
    """A table of group means is too large for the dense factor. Rare groups vary more."""
    random = np.random.default_rng(2)
    groups = random.permutation(np.repeat(np.arange(800), np.tile([1, 9], 400)))
    y = random.normal(size=800)[groups] + random.normal(0, 0.5, len(groups))
    model = keras.Sequential([keras.Input([], dtype="int32"), keras.layers.Embedding(800, 1)])
    options = {"batch_size": 500, "warmup": 3000, "steps": 6000, "draws": 30, "jit_compile": None}
    posterior = briefly(model, groups, y, bayes.Gaussian(0.5), prior_stddev=1, **options)
    precision = 1 + 4 * np.bincount(groups)
    errors = pooled(posterior.weight_draws()[0])[..., 0] - 4 * np.bincount(groups, y) / precision
    errors *= np.sqrt(precision)
    assert np.sqrt(np.mean(errors.mean(axis=0) ** 2)) < 0.25
    np.testing.assert_allclose([errors[:, 0::2].std(), errors[:, 1::2].std()], 1, atol=0.05)


def test_observations_so_precise_that_the_mode_is_far_away():
    random = np.random.default_rng(3)
    x = random.normal(size=(80, 2))
    y = x @ [2.0, -1.0] + random.normal(0, 1e-4, 80)
    posterior = sample(linear(2, use_bias=False), x, y, bayes.Gaussian(1e-4))
    stddev = 1e-4 * np.sqrt(np.diag(np.linalg.inv(x.T @ x)))
    assert_moments(posterior.weight_draws()[0], np.linalg.lstsq(x, y)[0], stddev)


def test_small_noise_on_a_large_offset():
    random = np.random.default_rng(4)
    x, errors = random.normal(size=(200, 1)), random.normal(0, 0.01, (200, 1))
    model = keras.Sequential(
        [keras.Input([1], dtype="float64"), keras.layers.Dense(1, dtype="float64")]
    )
    posterior = briefly(model, x, 3e6 + x + errors, warmup=1500)
    assert posterior.noise_draws().mean() == pytest.approx(errors.std(), rel=0.1)


@pytest.mark.slow
def test_a_network_follows_noise_that_grows_tenfold():
    random = np.random.default_rng(5)
    x = random.uniform(size=(3300, 1))
    y = 40 + 300 * (np.sin(4 * x) + 0.05 * 10**x * random.normal(size=x.shape))
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(2)])
    options = {"warmup": 6000, "steps": 6000, "draws": 30, "jit_compile": None}
    low, high = briefly(model, x[:300], y[:300], "heteroscedastic", **options).interval(x[300:])
    is_inside = ((low < y[300:]) & (y[300:] < high))[np.argsort(x[300:, 0])]
    np.testing.assert_allclose(is_inside.reshape(3, -1).mean(axis=1), 0.9, atol=0.06)
