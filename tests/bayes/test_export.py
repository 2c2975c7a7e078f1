"""`as_model` is the posterior's own function, or an error."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import bayes, elementwise, optimizers

layers = keras.layers
X = np.random.default_rng(0).normal(size=(9, 4)).astype("float32")
pytestmark = pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")


def posterior_of(model, likelihood=None):
    """Three draws of a random walk, which is far quicker than a run."""
    sampler, samples = optimizers.SGLD(0.2, data_size=1, seed=0), optimizers.PosteriorSamples(0, 1)
    for _ in range(3):
        sampler.apply([tf.zeros(x.shape) for x in model.trainable_weights], model.trainable_weights)
        samples.observe(model, sampler)
    return bayes.Posterior.from_samples(samples, likelihood or bayes.Gaussian(1))


def stack(*own):
    return keras.Sequential([keras.Input([4]), *own])


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_a_served_model_does_not_augment(tmp_path):
    pictures = [layers.Reshape([2, 2, 1]), layers.RandomFlip(), layers.Flatten()]
    posterior = posterior_of(stack(*pictures, layers.Dense(1)))
    posterior.as_model().export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    close(served.serve(X)["mean"], posterior.draws(X).mean(axis=(0, 1)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: stack(layers.Dense(3, lambda z: keras.ops.softmax(z, axis=1))),
        lambda: stack(layers.Dense(3), layers.Activation(lambda z: z - z[:, :1])),
        lambda: elementwise.fuse(stack(layers.Dense(3, "tanh"))),
        lambda: stack(elementwise.fuse(layers.Dense(3, "tanh")), layers.Dense(1)),
    ],
)
def test_activations_along_an_axis_and_wrappers(make):
    posterior = posterior_of(make())
    close(posterior.as_model()(X)["mean"], posterior.draws(X).mean(axis=(0, 1)))


def test_a_served_model_keeps_what_was_adapted_or_frozen():
    words, sizes = keras.Input([1], dtype="string"), keras.Input([4])
    lookup, normal, frozen = layers.StringLookup(), layers.Normalization(), layers.Dense(2)
    frozen.trainable = False
    lookup.adapt(["a", "a", "b"])
    normal.adapt(X + 3)
    embedded = layers.Flatten()(layers.Embedding(3, 2)(lookup(words)))
    model = keras.Model([words, sizes], layers.Dense(1)(embedded + frozen(normal(sizes))))
    x, posterior = [tf.constant([["a"], ["b"], ["c"]]), tf.constant(X[:3])], posterior_of(model)
    served, expected = posterior.as_model(), posterior.draws(x).mean(axis=(0, 1))
    lookup.adapt(["b", "b", "a"])
    normal.adapt(X)
    frozen.set_weights([weights + 1 for weights in frozen.get_weights()])
    close(served(x)["mean"], expected)
    close(posterior.predict([part[:2] for part in x]).mean, expected[:2])
    with pytest.raises(ValueError, match=r"model has changed.*StringLookup\(vocabulary"):
        posterior.as_model()


class Forgetful(layers.Dense):
    def __init__(self, units, power=1, **options):
        super().__init__(units, **options)
        self.power = power

    def call(self, x):
        return super().call(x) ** self.power


def test_a_config_that_leaves_a_setting_out_is_found():
    layer = Forgetful(2)
    layer.power = 3
    with pytest.raises(ValueError, match=r"another 'mean'.*`get_config`"):
        posterior_of(stack(layer)).as_model()


def test_logits_that_sum_to_one_by_chance_are_logits():
    posterior = posterior_of(stack(layers.Dense(2)), bayes.Categorical(from_logits=True))
    kernel, bias = (each[0, 0] for each in posterior.weight_draws())
    x = np.linalg.lstsq(kernel.T, [0.3, 0.7] - bias, rcond=None)[0][None]
    close(posterior.draws(x)[0, 0], [[0.3, 0.7]])
    with pytest.raises(ValueError, match="probabilities already"):
        posterior_of(stack(layers.Dense(2, "softmax")), bayes.Categorical(True)).predict(X)
