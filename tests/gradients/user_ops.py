"""Ops as a user's own module defines them."""

import numpy as np
import tensorflow as tf

from tf_plugin.gradients import custom_op


@custom_op("user>square")
def square(x, *, scale=1.0):
    return scale * x * x


@square.gradient
def _(op, upstream):
    return 7 * op.get_attr("scale") * op.inputs[0] * upstream  # Not 2, to tell it from autodiff.


@custom_op("user>polar", numpy=True, shape=lambda x, y: (tf.TensorSpec(x), tf.TensorSpec(x)))
def polar(x, y):
    return np.hypot(x, y), np.arctan2(y, x)


@polar.gradient
def _(op, by_radius, by_angle):
    (x, y), radius = op.inputs, op.outputs[0]
    return (
        by_radius * x / radius - by_angle * y / radius**2,
        by_radius * y / radius + by_angle * x / radius**2,
    )
