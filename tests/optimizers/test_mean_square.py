"""pSGLD's default mean of squares: the distribution that it gives, and how it recovers."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests import stored
from tests.optimizers import reference
from tests.optimizers.models import assert_same_weights, fit, linear_model
from tf_plugin.optimizers import PSGLD, v1

CHAINS = 4000  # The standard error of a variance is then 2.2%.
SETTINGS = {"learning_rate": 2.0**-7, "data_size": 50, "prior_stddev": 2.0, "seed": 3}


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def chains(start, gradient, steps, rate=0.01, **options):
    """Each row of `start` is a chain. `gradient` takes the weights and the step."""
    w, sampler = tf.Variable(start), PSGLD(rate, data_size=1, seed=0, **options)
    sampler.build([w])

    @tf.function(jit_compile=True)
    def run():
        for step in tf.range(steps):
            sampler.apply([gradient(w.read_value(), step)], [w])

    run()
    return w.numpy().astype(np.float64)


def test_the_default_rate_samples_a_standard_normal_and_the_published_rule_does_not():
    default, published = (
        chains(normal(CHAINS), lambda w, _: w, 16_000, 1e-3, rho=rho) for rho in (None, 0.99)
    )
    assert default.var() == pytest.approx(1, abs=0.1)
    assert published.var() > 1.6


@pytest.mark.parametrize(
    ("covariance", "noise"),
    [([[0.04, 0], [0, 9]], 0), ([[1, 0.9], [0.9, 1]], 0), ([[1, 0], [0, 0.25]], 2)],
    ids=["badly scaled", "correlated", "noisy gradients"],
)
def test_other_normals(covariance, noise):
    precision, noises = np.float32(np.linalg.inv(covariance)), noise * normal(CHAINS + 8000, 2)

    def gradient(w, step):
        return w @ precision + tf.slice(noises, [step, 0], [CHAINS, 2])

    draws = chains(normal(CHAINS, 2), gradient, 8000)
    white = np.linalg.solve(np.linalg.cholesky(covariance), draws.T)
    np.testing.assert_allclose(np.cov(white), np.eye(2), atol=0.1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_weights_of_16_bits(dtype):
    draws = chains(tf.cast(normal(CHAINS), dtype), lambda w, _: w, 4000)
    assert draws.var() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("lazy", [False, True])
def test_rows_that_only_some_batches_hold(lazy):
    def gradient(w, step):
        rows = tf.range(CHAINS // 5) * 5 + step % 5
        return tf.IndexedSlices(5 * tf.gather(w, rows), rows)

    draws = chains(normal(CHAINS), gradient, 6000, lazy_sparse=lazy)
    assert draws.var() == pytest.approx(0.2 if lazy else 1, rel=0.1)  # Lazy data count 5 times.


@pytest.mark.parametrize(("when", "size"), [(0, 1e15), (500, 1e4), (500, 1e20)])
def test_chains_move_again_after_a_huge_gradient(when, size):
    def gradient(w, step):
        return tf.where(step == when, size, w - tf.where(step < 3000, 0.0, 2.0))

    draws = chains(normal(CHAINS), gradient, 8000)
    np.testing.assert_allclose([draws.mean(), draws.var()], [2, 1], atol=0.1)


@pytest.mark.parametrize(("start", "rate"), [(0, 1e-3), (20, 0.01)], ids=["no gradient", "far"])
def test_a_start_at_the_mode_or_far_from_it(start, rate):
    draws = chains(np.full(CHAINS, start, np.float32), lambda w, _: w, 12_000, rate)
    np.testing.assert_allclose([draws.mean(), draws.var()], [0, 1], atol=0.1)


class Subclassed(PSGLD):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient, variable, learning_rate)


@pytest.mark.parametrize(
    ("make", "xla", "sparse", "options", "form"),
    [
        (PSGLD, False, False, {"rho": 0.99}, "native"),
        (PSGLD, False, False, {"freeze_after": 255}, "native"),
        (PSGLD, True, True, {}, "native"),
        (PSGLD, False, True, {"lazy_sparse": True}, "native"),
        (PSGLD, True, True, {"lazy_sparse": True}, "portable"),
        (PSGLD, None, False, {}, "native"),  # Traced at first, and eager at the review.
        (Subclassed, False, False, {}, "native"),
        (Subclassed, False, False, {}, "portable"),
        (v1.PSGLDOptimizer, False, True, {}, "native"),
    ],
    indirect=["form"],
)
def test_steps_match_numpy_across_a_review(make, xla, sparse, options, form):
    slices, rows = normal(260, 4, 3), tf.constant([0, 2, 2, 3])
    slices[200, :2] = 1e4
    gradients = [reference.densified((5, 3), each, rows) for each in slices]
    w, sampler = tf.Variable(tf.ones([5, 3])), make(**SETTINGS, **options)

    def step(values):
        gradient = tf.IndexedSlices(values, rows, tf.constant([5, 3]))
        sampler.apply_gradients([(gradient if sparse else tf.convert_to_tensor(gradient), w)])

    if isinstance(sampler, keras.Optimizer):
        sampler.build([w])  # Or the step would be traced twice.
    traced = tf.function(step, jit_compile=xla)
    for index, values in enumerate(tf.unstack(slices)):
        (step if xla is None and index > 250 else traced)(values)
    options = dict(options)
    touched = [rows.numpy()] * 260 if options.pop("lazy_sparse", False) else None
    expected = reference.psgld(np.ones((5, 3)), gradients, touched=touched, **SETTINGS, **options)
    np.testing.assert_allclose(w, expected, atol=2e-5)


def test_the_mean_still_follows_the_gradients_late_in_a_long_chain():
    w, sampler = tf.Variable([0.0]), PSGLD(data_size=1)
    sampler.apply([tf.ones(1)], [w])
    sampler.iterations.assign(10**9)
    sampler.apply([tf.constant([11.0])], [w])
    assert sampler.variables[-1].numpy()[0] - 1 == pytest.approx(120e-6, rel=0.01)


def test_a_chain_resumes_bit_for_bit_across_a_review(tmp_path):
    model = fit(linear_model(PSGLD(0.1, data_size=16)), 1)
    model.optimizer.iterations.assign(254)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.optimizer.rho is None
    assert_same_weights(fit(loaded, 4), fit(model, 4))


def test_a_released_sampler_keeps_the_published_rule():
    path = zipfile.Path(Path(stored.__file__).parent / "0.2.0/model.keras", "config.json")
    config = json.loads(path.read_text())["compile_config"]["optimizer"]
    assert keras.optimizers.deserialize(config).rho == 0.99
