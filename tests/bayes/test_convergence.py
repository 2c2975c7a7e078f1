"""`converged` fails where it should, and its advice helps."""

import re

import arviz
import keras
import numpy as np
import pytest

from tests.bayes.problems import briefly, linear, sample
from tf_plugin import bayes
from tf_plugin.bayes._results._diagnostics import Diagnostics, Settings

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 2))
Y = X @ [1, -2] + RANDOM.normal(size=40)
NETWORK = Settings(30_000, 30_000, is_linear=False, prior="given")


def advised(verdict):
    """The first options that it suggests."""
    options = re.search(r'`(\w+=[\w"].*?)`', verdict)[1]
    return eval(f"dict({options})")


def test_the_thresholds_are_those_of_arviz():
    draws = np.random.default_rng(1).normal(size=(4, 1000))
    apart = draws + np.array([[0.4], [0], [0], [0]])
    # Each chain's lowest values come in one run, so only the tail has few effective draws.
    clumped = np.array([own[np.argsort(own > -1.7, kind="stable")] for own in draws])
    clumped = np.roll(clumped, 480, axis=1)
    assert 1.01 < arviz.rhat(apart) < 1.05
    assert arviz.rhat(clumped) < 1.01
    for trace, problem in [(draws, "have converged"), (apart, "R-hat"), (clumped, "in the tails")]:
        assert problem in Diagnostics({"output": trace[..., None]}, 0, NETWORK).verdict()


def test_improper_posteriors_fail_and_the_advice_mends_them():
    """The first has separable classes, and the second has equal columns."""
    x, y = [X, X[:, [0, 0]]], [X[:, 0] > 0, Y]
    models, likelihoods = [linear(2, 1, "sigmoid"), linear(2)], ["bernoulli", "gaussian"]
    for problem in zip(models, x, y, likelihoods, strict=True):
        with pytest.raises(bayes.ConvergenceWarning, match="there may be no posterior") as warning:
            sample(*problem, prior_stddev=None)
    inputs = [keras.Input([2]) for _ in models]
    outputs = [model.layers[0](own) for model, own in zip(models, inputs, strict=True)]
    advice = advised(str(warning.value))
    assert sample(keras.Model(inputs, outputs), x, y, likelihoods, **advice).converged


def test_a_short_run_converges_with_the_advised_lengths():
    posterior = briefly(linear(2), X, Y)
    assert "moved too little" in posterior.summary()
    assert sample(linear(2), X, Y, **advised(posterior.summary())).converged


def test_chains_that_nearly_agree_converge_with_the_advised_steps():
    posterior = briefly(linear(2), X, Y, warmup=1000, steps=1000, draws=70, jit_compile=None)
    steps = re.search(r"`sample_more\((\d+)\)`", posterior.summary())[1]
    assert posterior.sample_more(int(steps)).converged


def test_a_stuck_chain_is_told_from_chains_that_only_disagree():
    draws = np.random.default_rng(0).normal(1, 0.05, size=(4, 250, 1))
    stuck = draws * np.reshape([1, 1, 0.01, 1], (4, 1, 1))
    verdict = Diagnostics({"output": stuck, "noise": stuck}, 0, NETWORK).verdict()
    assert re.search(r'noise of 0.0\d+ and another.*prior_stddev="auto"', verdict)
    assert "held-out" not in verdict
    verdict = Diagnostics({"output": stuck, "noise": draws}, 0, NETWORK).verdict()
    assert re.search("only its last layer.*held-out", verdict)


@pytest.mark.slow
def test_the_advice_for_a_network_helps(capsys):
    random = np.random.default_rng(2)
    x = random.uniform(-2, 2, (400, 1))
    y = np.sin(3 * x) + random.normal(0, 0.1, x.shape)
    train, held_out = (x[:100], y[:100]), (x[100:], y[100:])
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(12, "tanh"), keras.layers.Dense(1)])
    with pytest.warns(bayes.ConvergenceWarning, match="R-hat is up to.*`warmup=3000.*`evaluate`"):
        short = bayes.sample(
            model, *train, warmup=100, steps=20, chains=2, seed=0, jit_compile=False
        )
    assert "120/120" in capsys.readouterr().out
    longer = briefly(model, *train, jit_compile=None, **advised(short.summary()))
    scores = [each.evaluate(*held_out)["log_likelihood"] for each in (short, longer)]
    assert scores[0] < 0.6 < scores[1]  # The true curve and noise give 0.88.
    assert not longer.converged

    model.set_weights([draws[0, -1] for draws in longer.weight_draws()])
    model.layers[0].trainable = False
    assert sample(model, *train).evaluate(*held_out)["log_likelihood"] > 0.6


def test_a_softplus_mends_steps_that_are_not_finite():
    def exponential(y, rate):
        return keras.ops.log(rate) - rate * y

    def model(last):
        return linear(2, 1, last, kernel_initializer="zeros", bias_initializer="ones")

    data = X[:5], np.full((5, 1), 3.0), exponential
    options = {"prior_stddev": 1.0, "warmup": 300, "steps": 300, "chains": 1}
    with pytest.raises(FloatingPointError, match="softplus"):
        briefly(model(keras.ops.sqrt), *data, **options)
    assert "not finite" not in briefly(model("softplus"), *data, **options).summary()
