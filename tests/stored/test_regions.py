"""Regions of version 2 open, and give what the stock ops do."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.graphs import op_types
from tests.stored import regions


def test_saved_model():
    loaded = tf.saved_model.load(Path(__file__).parent / "regions-2")
    x = tf.constant(np.random.default_rng(0).normal(size=(5, 21)), tf.float32)
    assert "FusedElementwise" in op_types(lambda x: loaded.call(x), x)
    for ours, theirs in zip(
        loaded.call(x), regions.with_gradient(regions.function, x), strict=True
    ):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(np.float32(ours), np.float32(theirs), rtol=1e-5, atol=1e-6)
