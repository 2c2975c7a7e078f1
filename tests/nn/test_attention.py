"""`nn.attention` against Keras's own ops."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.nn.models import assert_same
from tf_plugin import nn

RNG = np.random.default_rng(0)
QUERY, KEY, VALUE = (
    np.float32(RNG.standard_normal([2, n, h, 5])) for n, h in [(3, 4), (6, 2), (6, 2)]
)
BIAS, MASK = np.float32(RNG.standard_normal([4, 1, 6])), RNG.random([2, 1, 3, 6]) < 0.5
MASK[0, 0, 1] = False


def with_gradients(function, **options):
    inputs = [*map(tf.constant, (QUERY, KEY, VALUE, BIAS))]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs[:3], bias=inputs[3], **options)
        loss = tf.sin(output)
    return output, tape.gradient(loss, inputs)


def plain(query, key, value, **options):
    key, value = (tf.repeat(x, 2, 2) for x in (key, value))
    return keras.ops.dot_product_attention(query, key, value, **options)


@pytest.mark.parametrize(
    "options", [{}, {"mask": MASK, "is_causal": True, "scale": tf.constant(0.7)}]
)
def test_it_equals_dot_product_attention(options, form):
    assert_same(with_gradients(plain, **options), with_gradients(nn.attention, **options))


def test_dropout_draws_keras_numbers(form):
    def dropped(query, key, value, bias, seed):
        key, value = (tf.repeat(x, 2, 2) for x in (key, value))
        scores = tf.einsum("bqhd,bkhd->bhqk", query, key) / 5**0.5 + bias
        weights = keras.layers.Softmax()(scores, mask=tf.constant(MASK))
        return tf.einsum("bhqk,bkhd->bqhd", keras.random.dropout(weights, 0.3, seed=seed), value)

    seeds = [keras.random.SeedGenerator(5) for _ in range(2)]
    for _ in range(2):
        ours = with_gradients(nn.attention, mask=MASK, dropout=0.3, seed=seeds[0])
        assert_same(with_gradients(dropped, seed=seeds[1]), ours)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 4e-3), ("float64", 1e-6)])
def test_other_dtypes(dtype, tolerance):
    result = nn.attention(*(x.astype(dtype) for x in (QUERY, KEY, VALUE)), mask=MASK)
    assert result.dtype == dtype
    assert_same(plain(QUERY, KEY, VALUE, mask=MASK), result, tolerance)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"query": QUERY[0]}, "rank 4"),
        ({"query": QUERY[:, :, :3]}, "divides its heads"),
        ({"value": VALUE[:, :5]}, "first three sizes of `value`"),
        ({"key": np.float64(KEY)}, "one float dtype"),
        ({"mask": np.float32(MASK)}, "Numbers go in `bias`"),
        ({"bias": BIAS[..., :5]}, r"`bias` must broadcast to \[2, 4, 3, 6\]"),
        ({"dropout": 1}, "less than 1"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nn.attention(**{"query": QUERY, "key": KEY, "value": VALUE, **changes})
