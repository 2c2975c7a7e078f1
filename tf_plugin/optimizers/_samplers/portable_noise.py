"""The portable form of the noise stream, which docs/optimizers.md defines."""

import math

import tensorflow as tf

_BLOCK_BITS = 40


def standard_normal(
    shape: tf.Tensor, seed: tf.Tensor, step: tf.Tensor, variable_id: int
) -> tf.Tensor:
    """The float32 noise of one variable at one step. `seed` and `step` are int64."""
    size = tf.reduce_prod(tf.cast(shape, tf.int64))
    counter = tf.stack([tf.constant(variable_id << _BLOCK_BITS, tf.int64), step])
    # Raw bits, because `stateless_normal` gives other numbers under XLA.
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[(size + 1) // 2, 2],
        key=tf.bitcast(seed[None], tf.uint64),
        counter=tf.bitcast(counter, tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.uint32,
    )
    # The pairs are split as floats, since a GPU cannot slice uint32.
    pairs = tf.stack(_box_muller(_uniform(bits)[:, 0], _angle(bits)[:, 1]), axis=1)
    return tf.reshape(tf.reshape(pairs, [-1])[:size], shape)


def standard_normal_at(
    elements: tf.Tensor, seed: tf.Tensor, step: tf.Tensor, variable_id: int
) -> tf.Tensor:
    """The same noise at int64 `elements` only. TensorFlow's Philox cannot skip, so this is ours."""

    def halves(value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        value = tf.bitcast(value, tf.uint64)
        return value & 0xFFFFFFFF, tf.bitwise.right_shift(value, 32)

    x0, x1 = halves(elements // 4 + (variable_id << _BLOCK_BITS))
    x2, x3 = halves(step)
    key0, key1 = halves(seed)
    for _ in range(10):
        (low0, high0), (low1, high1) = halves(x0 * 0xD2511F53), halves(x2 * 0xCD9E8D57)
        x0, x1, x2, x3 = high1 ^ x1 ^ key0, low1, high0 ^ x3 ^ key1, low0
        key0, key1 = (key0 + 0x9E3779B9) & 0xFFFFFFFF, (key1 + 0xBB67AE85) & 0xFFFFFFFF
    first_pair = elements % 4 < 2
    a, b = (tf.cast(tf.where(first_pair, *words), tf.uint32) for words in [(x0, x2), (x1, x3)])
    return tf.where(tf.equal(elements % 2, 0), *_box_muller(_uniform(a), _angle(b)))


def _uniform(bits: tf.Tensor) -> tf.Tensor:
    top_bits = tf.bitcast(tf.bitwise.right_shift(bits, 1), tf.int32)
    return (tf.cast(top_bits, tf.float32) + 0.5) * 2.0**-31


def _angle(bits: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.bitcast(bits, tf.int32), tf.float32) * (math.pi * 2.0**-31)


def _box_muller(uniform: tf.Tensor, angle: tf.Tensor) -> list[tf.Tensor]:
    radius = tf.sqrt(-2 * tf.math.log(uniform))
    return [radius * tf.cos(angle), radius * tf.sin(angle)]
