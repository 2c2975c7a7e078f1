"""How examples, targets and sample weights are read."""

import itertools

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.bayes.problems import briefly, linear
from tf_plugin import bayes, trees
from tf_plugin.bayes._problem import _data

X = np.random.default_rng(0).normal(size=(12, 2)).astype("float32")
WEIGHTS = np.arange(12, dtype="float32")


def table(*data):
    return _data.read(linear(2, 2), *data)[1]


def test_weights_come_from_an_argument_a_dataset_or_a_mask():
    triples = tf.data.Dataset.from_tensor_slices((X, X, WEIGHTS))
    given, batched = table(X, X, WEIGHTS[:, None]), table(triples.batch(5), None)
    np.testing.assert_array_equal(given.weights, WEIGHTS)
    np.testing.assert_array_equal(batched.weights, WEIGHTS)
    assert given.digest == batched.digest != table(X, X).digest
    masked = table(X, np.ma.masked_invalid(np.where(X > 0, X, np.nan)), WEIGHTS)
    np.testing.assert_array_equal(masked.weights, WEIGHTS[:, None] * (X > 0))
    np.testing.assert_array_equal(masked.y, np.maximum(X, 0))
    named = table(X, {"a": X, "b": X}, {"b": WEIGHTS}).weights
    np.testing.assert_equal([named["a"].numpy(), named["b"].numpy()], [np.ones(12), WEIGHTS])


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (WEIGHTS[:5], "one row for each example"),
        (np.ones([12, 3]), r"shape \[3\] for each example"),
        (WEIGHTS - 1, "not negative; got -1"),
        (WEIGHTS + np.inf, "finite"),
        ({"a": WEIGHTS}, "structure of `y`"),
    ],
)
def test_bad_weights(weights, cause):
    with pytest.raises(ValueError, match=cause):
        table(X, X, weights)


@pytest.mark.parametrize(("limit", "cause"), [("BATCHES", "may never end"), ("BYTES", "memory")])
def test_a_generator_that_never_ends(limit, cause, monkeypatch):
    monkeypatch.setattr(_data, f"_MOST_{limit}", 100)
    with pytest.raises(ValueError, match=cause):
        table(itertools.repeat((X, X)), None)


@pytest.mark.parametrize("targets", ["tree_targets", "node_targets"])
def test_the_nodes_of_flat_trees_are_not_taken_for_examples(targets):
    forest = trees.parse("(1 (0 a) (1 b)) (0 (0 c) (0 (0 a) (0 c))) " * 3)
    words = trees.Vocabulary.count(forest.tokens)
    tokens, parents = (keras.Input((), dtype="int32") for _ in range(2))
    states = trees.ChildSumTreeLSTM(4)(keras.layers.Embedding(len(words), 4)(tokens), parents)
    states = trees.RootState()(states, parents) if targets == "tree_targets" else states
    model = keras.Model([tokens, parents], keras.layers.Dense(2, "softmax")(states))
    data = trees.dataset(forest, 4, inputs=lambda f: words.encode(f.tokens), **{targets: "labels"})
    with pytest.raises(ValueError, match="padded=True"):
        briefly(model, data, likelihood="categorical")


def test_columns_are_taken_by_name(tmp_path):
    x, y = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(X * [1, -5], columns=["u", "v"])
    posterior = briefly(linear(2, 2), x, y, directory=tmp_path)
    expected = posterior.evaluate(X, y.to_numpy())
    for each in (posterior, bayes.Posterior.load(tmp_path, linear(2, 2))):
        assert each.evaluate(x[["b", "a"]], y[["v", "u"]]) == pytest.approx(expected)
        with pytest.raises(ValueError, match=r"columns \['a', 'c'\], but .* \['a', 'b'\]"):
            each.predict(x.rename(columns={"b": "c"}))
