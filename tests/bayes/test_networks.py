"""What the defaults do for a network with a hidden layer."""

import keras
import numpy as np
import pytest
from sklearn import datasets

from tests.bayes.problems import briefly
from tf_plugin import bayes

# The shortest warm-up for which temperatures are tried.
LONG = {"warmup": 3000, "chains": 1}


def network(width, units=1, activation=None):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(30, "relu"), keras.layers.Dense(units, activation)]
    return keras.Sequential([keras.Input([width]), *layers])


@pytest.mark.slow
def test_a_network_that_could_pass_through_its_data_finds_the_noise():
    x, y = datasets.make_friedman1(150, noise=1, random_state=0)
    posterior = briefly(network(10), x, y, warmup=9000, steps=500, chains=1, jit_compile=None)
    assert 0.5 < posterior.noise_draws().mean() < 2


@pytest.mark.slow
def test_clean_labels_are_sampled_cold_and_the_run_remembers_it(tmp_path):
    x, y = datasets.load_digits(return_X_y=True)
    x, y = x[y < 3][:200], y[y < 3][:200]
    model = network(64, 3, "softmax")
    posterior = briefly(model, x, y, "categorical", directory=tmp_path, **LONG)
    assert "at temperature 0.1" in posterior.summary()
    assert bayes.Posterior.load(tmp_path, model).temperature == 0.1
    assert briefly(model, x, y, "categorical", directory=tmp_path, **LONG).temperature == 0.1


@pytest.mark.slow
def test_noisy_labels_get_the_exact_posterior(monkeypatch):
    def stop(density, *_):
        raise InterruptedError(density.temperature)

    # The trials have engines of their own.
    monkeypatch.setattr("tf_plugin.bayes._sampling._sample.Engine", stop)
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 8))
    y = x[:, 0] > random.logistic(size=200)
    with pytest.raises(InterruptedError) as stopped:
        briefly(network(8, 1, "sigmoid"), x, y, "bernoulli", **LONG)
    assert stopped.value.args == (1,)


def test_the_default_prior_does_not_shorten_a_run(monkeypatch):
    def stop(setup, engine, *_):
        raise InterruptedError(engine.plan)

    monkeypatch.setattr("tf_plugin.bayes._sampling._run.Run", stop)
    x, y = datasets.load_digits(return_X_y=True)
    plans = []
    for prior in "auto", 1.0:
        with pytest.raises(InterruptedError) as stopped:
            bayes.sample(
                network(64, 10, "softmax"), x, y, "categorical", prior_stddev=prior, temperature=1
            )
        plans += stopped.value.args
    assert plans[0] == plans[1]
