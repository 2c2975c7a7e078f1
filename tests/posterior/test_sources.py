"""What holds for draws from every source: arrays in memory, and either format on disk."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import special, stats

from tests.bayes.problems import briefly, pooled
from tf_plugin import bayes, elementwise
from tf_plugin.optimizers import SGLD, PosteriorSamples

layers = keras.layers
X = np.random.default_rng(0).normal(3, 2, (16, 3)).astype("float32")
LABELS = np.arange(16) % 4


class Scaled(keras.Layer):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def call(self, x):
        return self.factor * x


def network(activation="tanh", factor=2, skips=True, extra=None, **options):
    """Its normalisation is not adapted, and its weights are new each time."""
    inputs = keras.Input([3])
    normal = layers.Normalization(**options)(inputs)
    hidden = layers.Dense(3, activation)(extra(normal) if extra else normal)
    hidden = Scaled(factor)(hidden + normal if skips else hidden)
    return keras.Model(inputs, layers.Dense(4, "softmax")(hidden))


def adapted(**options):
    model = network(**options)
    model.layers[1].adapt(X)
    return model


def by_hand(draws):
    normal = (X - X.mean(axis=0)) / X.std(axis=0)
    logits = [2 * (np.tanh(normal @ w + b) + normal) @ v + c for w, b, v, c in draws]
    return special.softmax(np.float64(logits), axis=-1)


class Source(NamedTuple):
    draws: Any
    model: keras.Model
    probabilities: Any


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each format: its directory, how to load that, and the source in memory."""
    folder, model = tmp_path_factory.mktemp("draws"), adapted()
    model.compile(SGLD(0.02, data_size=0.5, seed=0), "sparse_categorical_crossentropy")
    both = [PosteriorSamples(0, 2), PosteriorSamples(0, 2, directory=folder / "posterior")]
    model.fit(X, LABELS, batch_size=16, epochs=9, verbose=0, callbacks=both)
    samples = Source(both[0], model, by_hand(both[0].get_weights(i)[3:] for i in range(4)))
    model = adapted()
    run = briefly(model, X, LABELS, "categorical", directory=folder / "bayes")
    drawn = Source(run, model, by_hand(zip(*map(pooled, run.weight_draws()), strict=True)))
    return {
        "posterior": (folder / "posterior", PosteriorSamples.load, samples),
        "bayes": (folder / "bayes", bayes.Posterior.load, drawn),
    }


@pytest.fixture(scope="module", params=["memory", "posterior", "bayes"])
def source(request, runs):
    if request.param == "memory":
        return runs["posterior"][2]
    directory, load, kept = runs[request.param]
    # Samples hold every weight, and a run of `bayes` only those that it sampled.
    model = network() if request.param == "posterior" else adapted()
    return Source(load(directory, model), model, kept.probabilities)


def assert_uncertainty(result, each):
    total, data = stats.entropy(each.mean(0), axis=-1), stats.entropy(each, axis=-1).mean(0)
    for actual, expected in zip(result, (each.mean(0), total, total - data, data), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5)


class Rows(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return X[5 * index : 5 * index + 5], LABELS[5 * index : 5 * index + 5]


def refilled():
    buffer = np.empty((4, 3), np.float32)
    for batch in np.split(X, 4):
        buffer[:] = batch
        yield (buffer,)


def slices(data=X):
    return tf.data.Dataset.from_tensor_slices(data)


def anything(*_):
    return True


INPUTS = {
    "array": lambda: X,
    "lists": X.tolist,
    "tensor": lambda: tf.constant(X),
    "data frame": lambda: pd.DataFrame(X, columns=list("abc")),
    "masked array that masks nothing": lambda: np.ma.masked_invalid(X),
    "dataset with targets": lambda: slices((X, LABELS)).batch(5),
    "end of an endless dataset": lambda: slices().repeat().filter(anything).take(16).batch(7),
    "PyDataset with workers": lambda: Rows(workers=2),
    "generator that refills one array": refilled,
    "iterator of bare batches": lambda: iter(np.split(X, [3, 4])),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input(source, kind):
    assert_uncertainty(source.draws.uncertainty(INPUTS[kind]()), source.probabilities)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (lambda: X[:0], "no examples"),
        (lambda: iter([]), "no examples"),
        (lambda: slices().batch(4).repeat(), "never ends"),
        (lambda: slices().repeat().filter(anything).batch(4), "never ends"),
        (lambda: slices().filter(anything).repeat().batch(4).prefetch(1), "never ends"),
        (lambda: slices().filter(anything).concatenate(slices().repeat()).batch(4), "never ends"),
        (lambda: [X, X[:3]], "one row for each example"),
        (lambda: np.ma.masked_greater(X, 5), "masked entries"),
        (lambda: pd.DataFrame({"a": [1], "b": [2], "c": ["x"]}), "only numbers or only text"),
        (lambda: "rows.csv", "Unrecognized data type"),
    ],
)
def test_bad_input_is_explained(source, x, message):
    with pytest.raises(ValueError, match=message):
        source.draws.predict(x())


def test_threads_get_right_results_and_see_the_models_own_weights(source):
    own = source.model(X).numpy()

    def work(index):
        rows = slice(index % 3, None)
        mean = source.draws.predict(X[rows]).mean
        np.testing.assert_allclose(mean, source.probabilities[:, rows].mean(axis=0), atol=2e-5)
        return source.model(X)

    with ThreadPoolExecutor(4) as pool:
        for each in pool.map(work, range(8)):
            np.testing.assert_array_equal(each, own)


def test_later_changes_to_the_model_have_no_effect(source):
    source.draws.predict(X)
    source.model.layers[1].adapt(5 * X + 1)
    source.model.layers[-2].factor = 7
    source.model.set_weights([weights + 1 for weights in source.model.get_weights()])
    # Another dtype, so that nothing is taken from an earlier trace.
    result = source.draws.uncertainty(slices(X.astype("float64")).batch(16))
    assert_uncertainty(result, source.probabilities)


@pytest.mark.parametrize("kind", ["posterior", "bayes"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"activation": "relu"}, r"Dense\(activation=tanh\) where .* Dense\(activation=relu\)"),
        ({"invert": True}, r"Normalization\(invert=0\)"),
        ({"extra": layers.ReLU()}, "has Dense where the model has ReLU"),
        ({"extra": layers.Dense(3)}, "7 weights, and the model has 9"),
        ({"factor": 2.01}, r"Scaled\(factor=2\)"),
        ({"extra": lambda x: 1.2 * x}, "outputs for equal weights"),
        ({"skips": False}, "outputs for equal weights"),
    ],
)
def test_a_directory_refuses_another_model(runs, kind, options, cause):
    directory, load, _ = runs[kind]
    with pytest.raises(ValueError, match=f"belongs to another model.*{cause}"):
        load(directory, adapted(**options))


@pytest.mark.parametrize("kind", ["posterior", "bayes"])
def test_dropout_and_wrappers_make_no_other_model(runs, kind):
    directory, load, kept = runs[kind]
    loaded = load(directory, elementwise.fuse(adapted(extra=layers.Dropout(0.5))))
    assert_uncertainty(loaded.uncertainty(X), kept.probabilities)


@pytest.mark.filterwarnings("ignore::tf_plugin.bayes.ConvergenceWarning")
def test_samples_go_from_one_format_to_the_other(runs, tmp_path):
    directory, load, kept = runs["posterior"]
    posterior = bayes.Posterior.from_samples(load(directory, network()), "categorical")
    posterior.save(tmp_path)
    for each in (posterior, bayes.Posterior.load(tmp_path, network())):
        assert_uncertainty(each.uncertainty(X), kept.probabilities)
    served = posterior.as_model()(X)["probabilities"]
    np.testing.assert_allclose(served, kept.probabilities.mean(axis=0), atol=2e-5)


def test_chains_of_different_models_are_not_pooled(runs):
    model, other = adapted(activation="relu"), PosteriorSamples(0, 1)
    sampler = SGLD(0.1, data_size=16, seed=1)
    sampler.apply([tf.zeros(x.shape) for x in model.trainable_weights], model.trainable_weights)
    other.observe(model, sampler)
    directory, load, _ = runs["posterior"]
    with pytest.raises(ValueError, match="Chain 1 belongs to another model"):
        bayes.Posterior.from_samples([load(directory, network()), other], "categorical")


def test_a_normalisation_that_ignores_its_weights_is_refused():
    model = network()
    model.set_weights(adapted().get_weights())
    with pytest.raises(ValueError, match="finalize_state"):
        briefly(model, X, LABELS, "categorical")
    with pytest.raises(ValueError, match="finalize_state"):
        PosteriorSamples(0, 1).observe(model, SGLD(0.1, data_size=16))
