"""Usage: python -m tests.stored.regions FOLDER. Saves regions that have each op of version 2."""

import sys

import tensorflow as tf

from tf_plugin import elementwise


def function(x):
    waves = tf.sin(x) + tf.cos(x) * tf.atan(x) + tf.sinh(x) / tf.cosh(x) + x % 0.75
    tested = tf.math.is_nan(x) | tf.math.is_inf(x) | ~tf.math.is_finite(x)
    safe = tf.where(tested, 0.0, tf.math.multiply_no_nan(tf.math.xlogy(x, x * x), waves))
    spread = tf.reduce_max(safe, 0) - tf.reduce_min(safe, 0)
    return tf.reduce_mean(safe, -1), spread, tf.cast(x * 3, tf.float16), tf.cast(x * 3, tf.bfloat16)


def with_gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        results = function(x)
    return [*results, tape.gradient(results[:2], x)]


if __name__ == "__main__":
    root, fused = tf.Module(), elementwise.fuse(function)
    root.call = tf.function(lambda x: with_gradient(fused, x), [tf.TensorSpec([None, None])])
    tf.saved_model.save(root, sys.argv[1])
