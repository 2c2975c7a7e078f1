"""Bad input is refused before sampling, with its cause."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.bayes.problems import briefly, linear
from tf_plugin import bayes

X = np.random.default_rng(0).normal(size=(12, 2)).astype("float32")
LABELS = np.arange(12) % 3
PAIRS = tf.data.Dataset.from_tensor_slices((X, X[:, 0]))
ZEROS = {"kernel_initializer": "zeros"}


@pytest.mark.parametrize(
    ("layer", "y", "likelihood", "cause"),
    [
        ([1], np.where(LABELS == 2, np.nan, 1), "gaussian", "`y` has nan in row 2"),
        ([1], LABELS[:11], "gaussian", "one row for each example"),
        ([1], X, "gaussian", r"shape \[1\] for each example, but `y` has \[2\]"),
        ([1], None, "gaussian", "`y` is missing"),
        ([1], LABELS, "normal", "must be one of 'gaussian'"),
        ([1], LABELS, {"a": "gaussian"}, "an entry for each output"),
        ([1], LABELS, lambda y, output: tf.reduce_mean(y - output), "not their sum or mean"),
        ([1], LABELS, lambda y, output: tf.math.log(y) - output, "log likelihood is -inf"),
        ([3, "softmax"], LABELS, "gaussian", 'use the likelihood "categorical"'),
        ([3, "softmax"], np.eye(3)[LABELS], "gaussian", "`y` is labels"),
        ([3, "softmax"], LABELS + 1, "categorical", "from 0 to 2; got 3"),
        ([3, "softmax"], LABELS - 1, "categorical", "from 0 to 2; got -1"),
        ([3, "softmax"], LABELS / 2, "categorical", "got 0.5"),
        ([3, "softmax"], np.array(list("abc" * 4)), "categorical", "not text"),
        ([3, "softmax"], np.ones([12, 3]), "categorical", "single 1"),
        ([3, "softmax"], LABELS, bayes.Categorical(True), "probabilities already"),
        ([3, "softmax"], np.eye(3)[LABELS], "bernoulli", "ends in a softmax"),
        ([3, "sigmoid"], LABELS, "categorical", "sum to 1"),
        ([3], LABELS, "categorical", r"Categorical\(from_logits=True\)"),
        ([1, "sigmoid"], LABELS % 2, "categorical", "one unit"),
        ([1, "sigmoid"], LABELS, "bernoulli", "0 or 1; got 2"),
        ([1], LABELS % 2, "bernoulli", r"Bernoulli\(from_logits=True\)"),
        ([1], LABELS, "poisson", r"Poisson\(from_logits=True\)"),
        ([1, "softplus"], LABELS - 1, "poisson", "counts; got -1"),
        ([1, "softplus"], LABELS / 2, "negative_binomial", "counts; got 0.5"),
        ([1], LABELS, "heteroscedastic", "two units for each target"),
        ([2], X, "heteroscedastic", r"means of shape \[1\].*`y` has \[2\]"),
        ([2], X[:, :1], lambda y, output: -((y - output[:, 0]) ** 2), "mixes different examples"),
        ([2], X[:, 0], lambda y, output: -((y - output[:, :1]) ** 2), "mixes different examples"),
    ],
)
def test_data_output_and_likelihood_must_fit(layer, y, likelihood, cause):
    with pytest.raises(ValueError, match=cause):
        briefly(linear(2, *layer, **ZEROS), X, y, likelihood)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (PAIRS, "Call `batch`"),
        (PAIRS.batch(4).repeat(), "never ends"),
        (PAIRS.batch(4).take(0), "no examples"),
        (
            PAIRS.batch(4).map(lambda x, y: (x, y, y)),
            "`sample_weight` must be finite and not negative",
        ),
        (PAIRS.batch(4).map(lambda x, y: (x / 0, y)), "`x` has inf in row 0"),
    ],
)
def test_datasets(x, cause):
    with pytest.raises(ValueError, match=cause):
        briefly(linear(2), x)


@pytest.mark.parametrize(
    "options",
    [
        {"prior_stddev": 0},
        {"prior_stddev": lambda _: np.nan},
        {"prior_mean": "mean"},
        {"warmup": 5},
        {"prior_stddev": "wide"},
        {"class_weight": {0: -1}},
    ],
)
def test_options(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must"):
        briefly(linear(2), X, X[:, 0], **options)


@pytest.mark.parametrize(
    ("layer", "likelihood", "options", "cause"),
    [
        ([1], "gaussian", {"class_weight": {0: 2}}, "use `sample_weight`"),
        ([3, "softmax"], "categorical", {"class_weight": {3: 2}}, "has the label 3"),
        ([1], "gaussian", {"sample_weight": np.zeros(12)}, "No observation counts"),
    ],
)
def test_weights(layer, likelihood, options, cause):
    with pytest.raises(ValueError, match=cause):
        briefly(linear(2, *layer), X, LABELS, likelihood, **options)


def test_a_loss_is_no_likelihood():
    for loss in (keras.losses.Huber(), keras.losses.mean_squared_error):
        with pytest.raises(TypeError, match="gives a loss"):
            briefly(linear(2), X, X[:, 0], loss)


class AlwaysDropping(keras.layers.Dropout):
    def call(self, x):
        return super().call(x, training=True)


class Hiding(keras.layers.Dense):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def call(self, x):
        return x @ self._kernel._value


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [keras.layers.Dense(1, trainable=False)], "nothing to sample"),
        (lambda: [keras.layers.Dense(1, kernel_constraint="non_neg")], "has a constraint"),
        (lambda: [keras.layers.Dense(1, kernel_regularizer="l2")], "set its `regularizer` to None"),
        (lambda: [keras.layers.Dense(1, activity_regularizer="l1")], "`activity_regularizer`"),
        (lambda: [keras.layers.Dense(1), AlwaysDropping(0.5)], "random numbers"),
        (lambda: [Hiding(1)], "hides other values"),
    ],
)
def test_models(make, cause):
    with pytest.raises(ValueError, match=cause):
        briefly(keras.Sequential([keras.Input([2]), *make()]), X, X[:, 0])


def test_a_gradient_that_is_never_finite():
    with pytest.raises(FloatingPointError, match="not finite"):
        briefly(linear(2), X, X[:, 0], lambda y, output: -tf.sqrt(0 * output))
