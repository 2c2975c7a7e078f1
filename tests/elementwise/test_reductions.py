"""Reductions join regions."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.elementwise import engines
from tests.elementwise.test_fuse import assert_agree
from tests.graphs import op_types
from tf_plugin.elementwise import fuse

REDUCTIONS = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min]


def normal(*shape, dtype=tf.float64):
    return tf.constant(np.random.default_rng(0).normal(size=shape), dtype)


def regions_and_leftovers(fused, *inputs):
    rows = fused.explain(*inputs).rows
    return len({row.region for row in rows} - {None}), {row.op for row in rows if not row.region}


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(
    ("axis", "keepdims"), [(None, False), (-1, True), (1, False), ((0, 2), True)]
)
def test_values_and_gradients_with_ties(reduce, axis, keepdims):
    x = tf.round(normal(20, 3, 37))
    fused = assert_agree(lambda x: reduce(x * 0.5, axis, keepdims) + 1, x, tolerance=1e-12)
    assert regions_and_leftovers(fused, tf.TensorSpec([None] * 3, x.dtype)) == (1, set())


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_no_elements_and_nan(reduce):
    fused = fuse(lambda x: reduce(x + 1, -1))
    with_nan = np.ones([40, 40], np.float32)
    np.fill_diagonal(with_nan[1:], np.nan)
    for x in (tf.ones([3, 0]), tf.ones([0, 3]), with_nan):
        np.testing.assert_array_equal(fused(x), reduce(x + 1, -1), strict=True)


def built(layer):
    layer.build((None, 24))
    return lambda x: layer(x)


LABELS = np.float32(np.arange(40 * 24).reshape(40, 24) % 3 == 0)
EVERYDAY = {
    "softmax": lambda: keras.activations.softmax,
    "log_softmax": lambda: keras.activations.log_softmax,
    "layer norm": lambda: built(keras.layers.LayerNormalization()),
    "rms norm": lambda: built(keras.layers.RMSNormalization()),
    "mse": lambda: lambda x: keras.losses.mean_squared_error(LABELS, x),
    "focal": lambda: lambda x: keras.losses.binary_focal_crossentropy(LABELS, x, from_logits=True),
    "norm": lambda: lambda x: x / tf.sqrt(tf.nn.l2_loss(x) + tf.nn.l2_loss(x + 1)),
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_functions_are_one_region(name):
    function, x = EVERYDAY[name](), normal(40, 24, dtype=tf.float32)
    fused = assert_agree(lambda x: function(x), x, tolerance=1e-4)
    assert regions_and_leftovers(fused, x)[0] == 1
    assert not {"Sum", "Mean", "Softmax", "LogSoftmax", "L2Loss", "Select"} & set(
        op_types(fused, x)
    )


def standardised(x):
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    return tf.nn.softmax(centred) * tf.reduce_max(tf.square(centred), 0), tf.reduce_sum(x * x, -1)


def test_second_derivatives():
    assert_agree(standardised, normal(5, 7), tolerance=1e-9, order=2)


def test_a_traced_region_compiles_under_xla():
    def through_xla(function):
        traced = tf.function(function).get_concrete_function(tf.TensorSpec([None, 7], tf.float64))
        return tf.function(lambda x: traced(x), jit_compile=True)

    assert_agree(standardised, normal(5, 7), tolerance=1e-9, wrap=through_xla)


@pytest.mark.parametrize("function", [standardised, lambda x: [tf.nn.softmax(x * 2)]])
def test_vectorized_map(function):
    x, fused = normal(3, 5, 7), fuse(function)
    actual = tf.vectorized_map(fused, x, fallback_to_while_loop=False)
    for ours, theirs in zip(actual, zip(*map(function, x), strict=True), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_a_long_sum_stays_accurate():
    total = fuse(lambda x: tf.reduce_sum(x * x))(tf.fill([20_000_000], 0.3))
    np.testing.assert_allclose(total, 20_000_000 * 0.09, rtol=2e-5)


def test_axes_that_are_not_known_stay_outside():
    fused = fuse(lambda x, axis: tf.reduce_sum(x * x, axis))
    arguments = tf.ones([2, 3]), tf.constant(1)
    assert fused(*arguments).numpy().tolist() == [3, 3]
    assert "not known" in fused.explain(*arguments).rows[-1].reason


def test_version_2_as_the_docs_define_it():
    text = (
        "region 2\ninput\nreduce_sum 1 0\naxes_size 1 0\ndivide 1 2\ndrop_axes 1 3\n"
        "reduce_max 2 0\nreduce_min 3 0\ninsert_axes 1 4\noutput 4 5 6 7\n"
    )
    for results in engines.run_both(
        text, [tf.constant([[1.0, 2, 6], [4, 0, 8]])], [tf.float32] * 4
    ):
        assert [x.numpy().tolist() for x in results] == [[3, 4], [[4, 2, 8]], [[0]], [[3], [4]]]
