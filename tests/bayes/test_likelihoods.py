"""Likelihoods with parameters of their own, and observations that count more, less or not."""

import keras
import numpy as np
import pytest
from scipy import special, stats

from tests.bayes.problems import assert_moments, briefly, linear, pooled, sample
from tf_plugin import bayes

L = keras.layers
RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (600, 1))
MEANS = np.exp(4 + X)
Y = {
    "spread": 900 + 50 * X + 10 * np.exp(X) * RANDOM.normal(size=X.shape),
    "tails": 3 * X + 0.5 * RANDOM.standard_t(3, X.shape),
    "count": RANDOM.negative_binomial(4, 4 / (4 + MEANS)),
}
LIKELIHOOD = {
    "spread": "heteroscedastic",
    "tails": "student_t",
    "count": bayes.NegativeBinomial(from_logits=True),
}
FEW = slice(20)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    x = keras.Input([1])
    return keras.Model(x, {name: L.Dense(1 + (name == "spread"))(x) for name in Y})


@pytest.fixture(scope="module")
def posterior(model):
    return briefly(model, X, Y, LIKELIHOOD, warmup=1500, steps=1000, draws=50, jit_compile=None)


@pytest.fixture(scope="module")
def laws(posterior):
    """SciPy's distributions of the first observations, for each draw."""
    outputs = keras.tree.map_structure(pooled, posterior.draws(X[FEW]))
    scale, df, dispersion = (
        pooled(posterior.noise_draws(parameter)[name])[:, None]
        for name, parameter in [("tails", None), ("tails", "df"), ("count", None)]
    )
    return {
        "spread": stats.norm(outputs["spread"][..., :1], np.exp(outputs["spread"][..., 1:])),
        "tails": stats.t(df, outputs["tails"], scale),
        "count": stats.nbinom(1 / dispersion, 1 / (1 + dispersion * np.exp(outputs["count"]))),
    }


def test_each_finds_the_parameters_that_made_the_data(posterior):
    noise, outputs = posterior.noise_draws(), posterior.draws([[-1.0], [1.0]])
    for draws, truth in [
        (noise["tails"], 0.5),
        (posterior.noise_draws("df")["tails"], 3),
        (noise["count"], 0.25),
        (outputs["count"][..., 0], [3, 5]),
        (outputs["spread"][..., 0], [850, 950]),
        (outputs["spread"][..., 1], np.log(10) + np.array([-1, 1])),
    ]:
        draws = pooled(draws)
        np.testing.assert_array_less(abs(draws.mean(axis=0) - truth), 3 * draws.std(axis=0))
        np.testing.assert_array_less(draws.std(axis=0), 0.25 * np.abs(truth))
    assert noise["spread"] is None


def test_moments_and_intervals_are_those_of_the_mixture(posterior, laws):
    (mean, stddev), served = posterior.predict(X[FEW]), posterior.as_model(4)(X[FEW])
    ends = posterior.interval(X[FEW], 0.8)
    for name, law in laws.items():
        close(mean[name], law.mean().mean(axis=0))
        close(stddev[name] ** 2, law.mean().var(axis=0) + law.var().mean(axis=0))
        chosen = [12, 37, 62, 87]
        variance = law.mean()[chosen].var(axis=0) + law.var()[chosen].mean(axis=0)
        close(served[f"{name}_stddev"] ** 2, variance)
        for end, level in zip(ends, [0.1, 0.9], strict=True):
            if name == "count":
                assert (law.cdf(end[name] - 1).mean(axis=0) < level).all()
                assert (law.cdf(end[name]).mean(axis=0) >= level).all()
            else:
                close(law.cdf(end[name]).mean(axis=0), level)


def test_scores_are_weighted_means(posterior, laws):
    y, weight = {name: own[FEW] for name, own in Y.items()}, np.arange(20) % 3
    scores = posterior.evaluate(X[FEW], y, sample_weight=weight)
    terms = laws["spread"].logpdf(y["spread"]) + laws["tails"].logpdf(y["tails"])
    terms = special.logsumexp(terms + laws["count"].logpmf(y["count"]), 0, 1 / 100)[:, 0]
    close(scores["log_likelihood"], np.average(terms, weights=weight))
    low, high = posterior.interval(X[FEW])
    for name, law in laws.items():
        is_inside = (low[name] <= y[name]) & (y[name] <= high[name])
        close(scores[f"{name}_coverage"], np.average(is_inside[:, 0], weights=weight))
        errors = (law.mean().mean(axis=0) - y[name])[:, 0]
        close(scores[f"{name}_rmse"] ** 2, np.average(errors**2, weights=weight))


def test_learned_parameters_are_stored(posterior, model, tmp_path):
    posterior.save(tmp_path)
    loaded = bayes.Posterior.load(tmp_path, model)
    np.testing.assert_equal(loaded.noise_draws("df"), posterior.noise_draws("df"))
    np.testing.assert_equal(loaded.predict(X[FEW]), posterior.predict(X[FEW]))


def test_huge_counts_are_found_and_scored():
    y = np.random.default_rng(1).poisson(3e7 * np.exp(X[:50]))
    posterior = briefly(linear(1), X[:50], y, bayes.Poisson(from_logits=True), warmup=1000)
    terms = stats.poisson.logpmf(y, np.exp(pooled(posterior.draws(X[:50]))))
    score = posterior.evaluate(X[:50], y)["log_likelihood"]
    assert score == pytest.approx(special.logsumexp(terms, 0, 1 / 12).mean(), abs=0.01)
    assert score == pytest.approx(stats.poisson.logpmf(y, 3e7 * np.exp(X[:50])).mean(), abs=0.1)


def test_a_weight_counts_an_example_that_many_times():
    x, weight = X[:30], np.arange(30) % 4
    y = np.where(weight > 0, Y["tails"][:30, 0], 1e9)
    posterior = sample(linear(1), x, y, bayes.Gaussian(2), sample_weight=weight, prior_stddev=None)
    design = np.repeat(np.column_stack([x, np.ones(30)]), weight, axis=0)
    stddev = 2 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    kernel, bias = posterior.weight_draws()
    draws = np.concatenate([kernel[..., 0], bias], axis=-1)
    assert_moments(draws, np.linalg.lstsq(design, np.repeat(y, weight))[0], stddev)


def test_class_weights_and_an_ignored_class():
    """With no inputs and a flat prior, the first class's share has a beta distribution."""
    labels = np.repeat([0, 1, 255], [6, 20, 30])
    x = keras.Input([1])
    logit = L.Dense(1, use_bias=False)(x)
    model = keras.Model(x, keras.ops.concatenate([logit, 0 * logit], axis=1))
    likelihood, ones = bayes.Categorical(True, ignore_class=255), np.ones([56, 1])
    posterior = sample(model, ones, labels, likelihood, class_weight={0: 5}, prior_stddev=None)
    shares = special.expit(posterior.weight_draws()[0])
    assert_moments(shares, stats.beta.mean(30, 20), stats.beta.std(30, 20))
    assert posterior.evaluate(ones, labels) == pytest.approx(
        posterior.evaluate(ones[:26], labels[:26])
    )


def test_what_a_mask_hides_may_be_anything():
    words = RANDOM.integers(1, 4, (30, 5)) * (np.arange(5) < RANDOM.integers(1, 6, (30, 1)))
    x = keras.Input([5], dtype="int32")
    hidden = L.Embedding(4, 3, mask_zero=True)(x)
    model = keras.Model(x, [L.Dense(1)(hidden), L.Dense(3, "softmax")(hidden)])
    size, tags = words + RANDOM.normal(0, 0.1, words.shape), np.maximum(words - 1, 0)
    padded = [np.where(words, size, -999), np.eye(4)[words][..., 1:]]
    first, second = (
        briefly(model, words, y, ["gaussian", "categorical"]) for y in ([size, tags], padded)
    )
    np.testing.assert_equal(first.noise_draws(), second.noise_draws())
    assert first.evaluate(words, [size, words - 1]) == first.evaluate(words, padded)
