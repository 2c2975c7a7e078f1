"""Wherever TensorFlow's value or gradient is finite, a fused function's agrees with it."""

import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

from tests.elementwise.test_operations import (
    ARITIES,
    STOCK,
    side_by_side,
    values_and_gradients,
)
from tf_plugin._regions.table import TABLE
from tf_plugin.elementwise import fuse

EDGES = [0.0, -0.0, 1.0, -1.0, 0.3, -4.0, 2.5, 800.0, -800.0, np.inf, -np.inf, np.nan]
NUMERIC = [name for name in STOCK if not TABLE[name].gives_truth]
STEPS = {
    **STOCK,
    # In float64, TensorFlow's erf of an infinity is NaN, which a comparison would make finite.
    "erf": lambda x: tf.math.erf(tf.clip_by_value(x, -30, 30)),
    # The sign of a zero from these depends on the length of the tensor. Adding 0 settles it.
    **{
        name: lambda *x, name=name: STOCK[name](*x) + 1e-300 - 1e-300
        for name in ("maximum", "minimum", "relu", "relu6")
    },
}


def results(function, inputs, upstream):
    """The first output, and the gradients of it alone."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = tf.nest.flatten(function(*inputs))[0]
    return [output, *tape.gradient(output, inputs, upstream, unconnected_gradients="zero")]


def assert_agrees_where_finite(actual, expected, tolerance, message=""):
    for ours, theirs in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        finite = np.isfinite(theirs)
        np.testing.assert_allclose(
            ours[finite], theirs[finite], tolerance, tolerance, err_msg=message
        )


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_dropped_square_root(jit_compile):
    fused = fuse(lambda v: tf.where(v > 0, tf.sqrt(v), 2 * v))
    traced = tf.function(lambda v: results(fused, [v], None)[1])
    graph = traced.get_concrete_function(tf.TensorSpec([3]))
    actual = tf.function(lambda v: graph(v), jit_compile=jit_compile)(tf.constant([-4.0, 0, 4]))
    assert actual.numpy().tolist() == [2, 2, 0.25]


def test_a_zero_upstream_still_has_a_derivative():
    """A product with the Jacobian is often found as the gradient of a gradient, at zero."""
    x, upstream = tf.constant([4.0, 1.0]), tf.zeros(2)
    with tf.GradientTape() as outer:
        outer.watch(upstream)
        gradient = results(fuse(lambda v: tf.sqrt(v) * v), [x], upstream)[1]
    np.testing.assert_allclose(outer.gradient(gradient, upstream), [3, 1.5])


@pytest.mark.parametrize("arity", ARITIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-4), (tf.float64, 1e-11)])
def test_each_op_with_every_upstream(arity, dtype, tolerance):
    names = [name for name in NUMERIC if TABLE[name].arity == arity]
    upstream, *grid = np.array(list(itertools.product(EDGES, repeat=arity + 1))).T
    operands = {name: [tf.constant(x, dtype) for x in grid] for name in names}
    actual, expected = (
        values_and_gradients(function, operands, tf.constant(upstream, dtype))
        for function in (fuse(side_by_side(names)), side_by_side(names))
    )
    for name in names:
        assert_agrees_where_finite(actual[name], expected[name], tolerance, name)


def random_function(seed):
    """Of three inputs. Its second result, which gets no gradient, shares values with its first."""
    rng = random.Random(seed)
    steps = []
    for count in range(3, 3 + rng.randint(3, 9)):
        name = "where" if rng.random() < 0.25 else rng.choice(NUMERIC)
        arity = 2 if name == "leaky_relu" else TABLE[name].arity
        operands = [count - 1, *(rng.randrange(count) for _ in range(arity - 1))]
        steps.append((name, rng.sample(operands, arity)))
    spare = rng.choice([tf.math.log, tf.math.reciprocal, tf.exp]), rng.randrange(len(steps) + 3)

    def function(*inputs):
        values = list(inputs)
        for name, operands in steps:
            values.append(STEPS[name](*(values[i] for i in operands)))
        return values[-1], spare[0](values[spare[1]])

    return tf.autograph.experimental.do_not_convert(function), steps


@pytest.mark.parametrize("seed", range(60))
def test_random_regions(seed):
    function, steps = random_function(seed)
    rng = np.random.default_rng(seed)
    shapes = (40, 16), (40, 16), (40, 1) if seed % 3 == 0 else (40, 16)
    inputs = [tf.constant(rng.choice(EDGES, shape)) for shape in shapes]
    upstream = tf.constant(rng.choice([0.0, 1.0, -0.7], function(*inputs)[0].shape))
    expected = results(function, inputs, upstream)
    assert_agrees_where_finite(
        results(fuse(function), inputs, upstream), expected, 1e-8, str(steps)
    )
