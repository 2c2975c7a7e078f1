"""Each sampler, through `fit` with minibatches, finds the posterior of a linear regression."""

import arviz
import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin.optimizers import PSGLD, SGHMC, SGLD, PosteriorSamples, to_arviz

SIZE, PRIOR_STDDEV, CHAINS = 64, 0.25, 1000
RNG = np.random.default_rng(0)
X = RNG.multivariate_normal([0, 0, 0], [[1, 0.7, 0], [0.7, 1, -0.2], [0, -0.2, 0.5]], SIZE)
Y = X @ [1, -2, 0.5] + RNG.normal(size=SIZE)
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(3) / PRIOR_STDDEV**2)
MEAN = COVARIANCE @ X.T @ Y


def sample(optimizer, chains, samples, steps):
    """Each output of the layer is a chain of its own, since the loss sums over them."""
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(chains, use_bias=False)])
    model.compile(
        optimizer,
        lambda y, predicted: 0.5 * keras.ops.sum((y - predicted) ** 2, axis=-1),
        steps_per_execution=100,
    )
    data = tf.data.Dataset.from_tensor_slices((np.float32(X), np.float32(Y)[:, None]))
    batches = data.shuffle(SIZE, seed=0).batch(16).repeat()
    model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[samples])
    return samples


@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        (SGLD, {"learning_rate": 0.02}),
        (SGHMC, {"learning_rate": 0.002}),
        (PSGLD, {"learning_rate": 0.005}),
    ],
)
@pytest.mark.slow
def test_recovers_the_closed_form(sampler, options):
    optimizer = sampler(data_size=SIZE, prior_stddev=PRIOR_STDDEV, seed=0, **options)
    samples = sample(optimizer, CHAINS, PosteriorSamples(1000, 200), steps=5000)
    draws = np.concatenate([samples.get_weights(i)[0].T for i in range(len(samples))])
    # In these coordinates the posterior is standard normal. The 20,000 draws give standard errors
    # of about 0.01; the rest of the tolerance is for the step size and the shared minibatches.
    white = np.linalg.solve(np.linalg.cholesky(COVARIANCE), (draws - MEAN).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(white), np.eye(3), atol=0.05)


@pytest.mark.slow
def test_arviz_finds_that_the_chains_mix():
    chains = [
        sample(
            SGLD(0.02, data_size=SIZE, prior_stddev=PRIOR_STDDEV, seed=seed),
            1,
            PosteriorSamples(500, 100),
            steps=8500,
        )
        for seed in range(2)
    ]
    data = to_arviz(chains)
    (r_hat,), (size,) = (f(data).data_vars.values() for f in (arviz.rhat, arviz.ess))
    assert r_hat.max() < 1.1
    assert size.min() > 40
