import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.trees import reference
from tf_plugin import trees


@pytest.mark.parametrize("direction", ["up", "down"])
def test_levels_roots_positions_and_order(direction, form):
    rng = np.random.default_rng(0)
    flat = reference.random_forest(rng, [1, 20, 7])
    for parents in (flat, reference.padded_forest(rng, [5, 0, 12], 12)):
        order, *per_node = trees.schedule(parents, direction)
        expected = np.stack(
            [reference.schedule(row, direction) for row in np.atleast_2d(parents)], 1
        )
        np.testing.assert_array_equal(per_node, expected.reshape(3, *parents.shape))
        levels = expected[0].ravel()
        np.testing.assert_array_equal(
            order, np.argsort(np.where(levels < 0, 99, levels), kind="stable")
        )


def test_a_deep_chain(form):
    levels = trees.schedule(np.arange(-1, 99_999)).levels
    np.testing.assert_array_equal(levels, np.arange(100_000)[::-1])


FAULTS = [
    ([1, 0], r"node\W+0\W.*cycle"),
    ([-1, 1], r"node\W+1\W.*cycle"),
    ([-1, 2], r"node\W+1\W.*has (parent 2|a parent that is out of range)"),
    ([-1, -3], r"node\W+1\W.*has (parent -3|a parent that is out of range)"),
    (np.array([-1, 2**32]), r"node\W+1\W.*has (a )?parent"),
    ([[-1, 0], [-2, 0]], r"node\W+1\W+of row\W+1\W.*padding"),
    ([[-1, 2], [-1, 0]], r"node\W+1\W+of row\W+0\W"),
    ([1, -1, 1, 1], r"node\W+1\W.*children.*arity"),
]


def test_a_fault_names_the_node(form):
    layer = trees.NaryTreeLSTM(2)

    def states(parents):
        return layer(tf.ones_like(parents, tf.float32)[..., None], parents)

    specs = {rank: [tf.TensorSpec([None] * rank, tf.int64)] for rank in (1, 2)}
    traced = {rank: tf.function(states, spec, autograph=False) for rank, spec in specs.items()}
    for parents, message in FAULTS:
        for call in (functools.partial(trees.schedule, arity=2), traced[np.ndim(parents)]):
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s){message}"):
                call(np.int64(parents))


def test_the_cycle_is_listed():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"node 1 .* cycle 2 -> 4 -> 3 -> 2"):
        trees.schedule([-1, 3, 4, 2, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"7 -> \.\.\. \(1000 nodes\) -> 0"):
        trees.schedule(np.roll(np.arange(1000), -1))


def test_under_xla_on_the_cpu_a_fault_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="cycle 0 -> 1 -> 0"):
        tf.function(trees.schedule, jit_compile=True)(tf.constant([1, 0]))


def test_under_xla_elsewhere_a_fault_gives_nan(as_off_the_cpu):
    layer, pool = trees.NaryTreeLSTM(2), trees.RootState()
    layer.build((None, None, 1))
    x = tf.ones([1, 4, 1])
    run = tf.function(
        lambda parents: (layer(x, parents), pool(x, parents)), autograph=False, jit_compile=True
    )
    assert all(np.isfinite(result).all() for result in run(tf.constant([[-1, 0, 0, -2]])))
    for parents in ([1, 0, -1, -2], [-1, 4, 0, 0], [-1, 3, 0, -2]):
        assert all(np.isnan(result).all() for result in run(tf.constant([parents])))
    assert np.isnan(run(tf.constant([[-1, 0, 0, 0]]))[0]).all()
    assert np.isnan(run(tf.constant([[-1, -1, 0, 0]]))[1]).all()
