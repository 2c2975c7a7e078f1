"""Frozen layers, batch normalisation, masks, subclasses and mixed precision."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.bayes.problems import briefly, outputs_by_hand, pooled
from tf_plugin import bayes, optimizers
from tf_plugin.bayes._problem import _batch_norm
from tf_plugin.bayes._problem._network import Network

X = np.random.default_rng(0).normal(5, 3, (90, 3)).astype("float32")
Y = (X[:, 0] > 5).astype("int32")


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_frozen_layers_run_once_and_are_not_stored(tmp_path):
    rows = tf.Variable(0)

    class Counting(keras.layers.Dense):
        def call(self, x):
            rows.assign_add(tf.shape(x)[0])
            return super().call(x)

    base = keras.Sequential([keras.layers.Dense(4000), Counting(4)])
    model = keras.Sequential([keras.Input([3]), base, keras.layers.Dense(2, "softmax")])
    base.trainable = False
    posterior = briefly(model, X, Y, "categorical", directory=tmp_path)
    assert 90 <= rows.numpy() < 2 * 90
    assert [x.shape for x in posterior.weight_draws()] == [(2, 6, 4, 2), (2, 6, 2)]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 4000 * 8
    expected = outputs_by_hand(model, posterior, X)
    served = posterior.as_model()
    assert served.count_params() == base.count_params() + 12 * 10
    close(served(X)["probabilities"], expected.mean(axis=0))

    model.set_weights([weights + 1 for weights in model.get_weights()])
    close(pooled(posterior.draws(X)), expected)
    close(posterior.as_model()(X)["probabilities"], expected.mean(axis=0))
    with pytest.raises(ValueError, match="differs in its frozen weights"):
        bayes.Posterior.load(tmp_path, model)


def test_batch_norm_is_measured_on_the_data_without_dropout(tmp_path):
    norm = keras.layers.BatchNormalization()
    model = keras.Sequential(
        [keras.Input([3]), keras.layers.Dropout(0.5), norm, keras.layers.Dense(1, "sigmoid")]
    )
    before = model.get_weights()
    posterior = briefly(model, X, Y, "bernoulli", directory=tmp_path, jit_compile=None)
    np.testing.assert_equal(model.get_weights(), before)
    results = [posterior, bayes.Posterior.load(tmp_path, model)]
    served = posterior.as_model()
    norm.moving_mean.assign(X.mean(axis=0))
    norm.moving_variance.assign(X.var(axis=0))
    expected = outputs_by_hand(model, posterior, X)
    for each in results:
        close(pooled(each.draws(X)), expected)
    close(served(X)["probabilities"], expected.mean(axis=0))


def test_the_models_own_layers_are_never_told_to_train():
    told = []

    class Watching(keras.Layer):
        def call(self, x):
            told.append("call" in vars(norm))
            return x

    norm = keras.layers.BatchNormalization()
    model = keras.Sequential([keras.Input([3]), norm, Watching()])
    measured = _batch_norm.statistics(Network(model, [0, 1]), [X])
    close(measured[2], X.mean(axis=0))
    assert told
    assert not any(told)


def test_masked_steps_do_not_count_even_after_a_frozen_embedding():
    words = np.random.default_rng(0).integers(1, 5, (30, 6)) * (np.arange(6) < 4)
    embedding = keras.layers.Embedding(5, 4, mask_zero=True, trainable=False)
    model = keras.Sequential([keras.Input([6], dtype="int32"), embedding, keras.layers.Dense(2)])
    tags, likelihood = words % 2, bayes.Categorical(from_logits=True)
    padded = np.where(words > 0, tags, 1)
    first, second = (briefly(model, words, y, likelihood) for y in (tags, padded))
    np.testing.assert_equal(first.weight_draws(), second.weight_draws())
    assert first.evaluate(words, tags) == first.evaluate(words, padded)


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.hidden = keras.layers.Dense(12, "relu", dtype="mixed_bfloat16")
        self.last = keras.layers.Dense(1)

    def call(self, inputs):
        return {"level": self.last(self.hidden(inputs["a"] * inputs["b"]))}


def test_an_unbuilt_subclass_with_named_inputs_and_mixed_precision():
    model, x = Subclassed(), {"a": X / 5, "b": X[:, :1] / 5}
    posterior = briefly(model, x, X[:, 0] / 5, batch_size=32)
    expected = outputs_by_hand(model, posterior, x)["level"]
    np.testing.assert_allclose(pooled(posterior.draws(x)["level"]), expected, atol=0.02)
    np.testing.assert_allclose(posterior.as_model()(x)["mean"], expected.mean(axis=0), atol=0.02)


def chain_of(seed, y, loss, *last):
    keras.utils.set_random_seed(seed)
    model = keras.Sequential([keras.Input([3]), keras.layers.BatchNormalization(), *last])
    model.compile(optimizers.SGLD(0.05, data_size=90, seed=seed), loss)
    samples = optimizers.PosteriorSamples(burn_in=2, thin=2)
    model.fit(X, y, epochs=4, callbacks=[samples], verbose=0)
    return samples


@pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")
def test_released_chains_are_pooled():
    chains = [chain_of(seed, X[:, 0], "mse", keras.layers.Dense(1)) for seed in range(2)]
    with pytest.raises(ValueError, match="do not know the noise"):
        bayes.Posterior.from_samples(chains, "gaussian")
    with pytest.raises(ValueError, match="identical"):
        bayes.Posterior.from_samples([chains[0], chains[0]], bayes.Gaussian(1))
    with pytest.warns(bayes.ConvergenceWarning):
        posterior = bayes.Posterior.from_samples(chains, "gaussian", X, X[:, 0])
    expected = np.mean([chain.predict(X).mean for chain in chains], axis=0)
    close(posterior.predict(X).mean, expected)
    close(posterior.as_model()(X)["mean"], expected)
    assert [x.shape[:2] for x in posterior.weight_draws()] == [(2, 5)] * 4
    errors = np.sqrt(np.mean((posterior.draws(X) - X[:, :1]) ** 2, axis=2))
    np.testing.assert_allclose(posterior.noise_draws(), errors, rtol=0.3)

    binary = bayes.Posterior.from_samples(chains[0], bayes.Bernoulli(from_logits=True))
    close(binary.predict(X).mean, special.expit(pooled(posterior.draws(X)[:1])).mean(axis=0))
