"""A lazy step of a rule that asks which rows a sparse gradient has."""

import numpy as np
import pytest
import tensorflow as tf

from tests.optimizers import fused
from tf_plugin.optimizers import AdaBelief, RectifiedAdam, Yogi


@pytest.mark.parametrize("shape", [(6,), (6, 1), (6, 3)])
@pytest.mark.parametrize("rule", [Yogi, RectifiedAdam, AdaBelief])
def test_the_rows_move_as_without_lazy_sparse(rule, shape):
    lazy, weights = rule(0.1, lazy_sparse=True), fused.variables([shape])
    whole, expected = rule(0.1), fused.variables([shape])
    (start,) = fused.values(weights)
    for step in range(3):
        given = tf.IndexedSlices(fused.gradients(step, weights)[0][:3], tf.constant([4, 1, 4]))
        lazy.apply([given], weights)
        whole.apply([given], expected)
    fused.assert_close(fused.values(weights), fused.values(expected))
    moved = (fused.values(weights)[0] != start).reshape(6, -1).any(axis=1)
    assert np.flatnonzero(moved).tolist() == [1, 4]
    assert "1 pass over the gradient's rows" in lazy.explain()
