"""Checks that tests/replicas.py runs."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.trees.models import FOREST, classifier
from tf_plugin import trees


def make(padded):
    return classifier(trees.NaryTreeLSTM(4), padded, optimizer=keras.optimizers.SGD(1.0))


def check_batches_are_shared_out(strategy):
    shares = [
        share
        for (batch,) in trees.dataset(FOREST, 5, strategy=strategy)
        for share in strategy.experimental_local_results(batch)
    ]
    start = 0
    for (tokens, parents), count in zip(shares, [3, 2, 3, 2, 3, 2, 1, 0], strict=True):
        expected, start = FOREST[start : start + count], start + count
        np.testing.assert_array_equal(parents, expected.parents)
        assert [token.decode() for token in tokens.numpy()] == expected.tokens.tolist()


def check_fit_matches_one_device(strategy):
    for padded in (False, True):
        options = {"tree_targets": "labels", "padded": padded}
        alone = make(padded)
        alone.run_eagerly = True  # So few steps take less time than a trace.
        alone.fit(trees.dataset(FOREST, 4, **options), epochs=2, verbose=0)
        with strategy.scope():
            model, batches = make(padded), trees.dataset(FOREST, 4, **options)
        model.fit(batches, epochs=2, verbose=0)
        for ours, expected in zip(model.get_weights(), alone.get_weights(), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-5)

    # The last batch leaves one replica without a tree.
    history = model.fit(trees.dataset(FOREST, 5, **options, strategy=strategy), verbose=0)
    assert np.isfinite(history.history["loss"]).all()
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def check_a_batch_cut_in_pieces_is_refused(strategy):
    ((_, halves),) = next(iter(strategy.experimental_distribute_dataset(trees.dataset(FOREST, 2))))
    with pytest.raises(tf.errors.InvalidArgumentError, match="cut in pieces"):
        trees.schedule(strategy.experimental_local_results(halves)[1])
