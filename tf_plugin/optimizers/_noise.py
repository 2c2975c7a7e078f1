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
    radius_bits, angle_bits = tf.unstack(bits, 2, axis=1)
    top_bits = tf.bitcast(tf.bitwise.right_shift(radius_bits, 1), tf.int32)
    uniform = (tf.cast(top_bits, tf.float32) + 0.5) * 2.0**-31
    radius = tf.sqrt(-2 * tf.math.log(uniform))
    angle = tf.cast(tf.bitcast(angle_bits, tf.int32), tf.float32) * (math.pi * 2.0**-31)
    pairs = tf.stack([radius * tf.cos(angle), radius * tf.sin(angle)], axis=1)
    return tf.reshape(tf.reshape(pairs, [-1])[:size], shape)
