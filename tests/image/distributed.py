"""Checks that tests/replicas.py runs."""

import numpy as np
import tensorflow as tf

from tests.image.test_draws import expected, shift_of, warp


def check_replicas_draw_apart(strategy):
    with strategy.scope():
        layer = warp()

    def step():
        return strategy.experimental_local_results(strategy.run(shift_of, (layer,)))

    shifts = np.array([step(), tf.function(step)()])
    np.testing.assert_allclose(shifts[:, 0], expected(2), atol=1e-6)
    assert len(np.unique(shifts)) == shifts.size

    # A layer that was made in the scope may also serve the input pipeline.
    piped = tf.data.Dataset.range(2).map(lambda _: shift_of(layer))
    np.testing.assert_allclose(list(piped), expected(4)[2:], atol=1e-6)
