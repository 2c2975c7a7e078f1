"""Registers the gradients of the sampling ops."""

from typing import Any

import tensorflow as tf

from tf_plugin import _compat
from tf_plugin.image import _axis, _ops
from tf_plugin.image._arguments import dimensions


def _sum_to_shape_of(original: tf.Tensor, for_each_image: tf.Tensor) -> tf.Tensor:
    """Adds up the images' gradients where one transform or fill served them all."""
    if original.shape.rank < for_each_image.shape.rank:
        shared_axes = range(for_each_image.shape.rank - original.shape.rank)
        return tf.reduce_sum(for_each_image, list(shared_axes))
    if original.shape.rank > 2:
        return for_each_image
    (count, entries), batch = dimensions(original), dimensions(for_each_image)[0]
    sharing = batch // tf.maximum(count, 1)
    return tf.reduce_sum(tf.reshape(for_each_image, [sharing, count, entries]), 0)


def sampling_gradient(op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """For `ProjectiveWarp`, `Resample` and the stock op, which all take the fill last."""
    inputs = list(op.inputs)
    gradients: list[tf.Tensor | None] = [None] * len(inputs)
    if not inputs[0].dtype.is_floating:
        return gradients
    wide = _axis.wide_dtype(inputs[0].dtype)
    images, fill, upstream = (tf.cast(x, wide) for x in (inputs[0], inputs[-1], upstream))
    for index, target in zip((0, 1, len(inputs) - 1), _ops.TARGETS, strict=True):
        if _compat.needs_gradient(op, index):
            each = _ops.gradient(images, inputs[1], fill, upstream, target, _ops.sampling_of(op))
            gradients[index] = tf.cast(_sum_to_shape_of(inputs[index], each), inputs[index].dtype)
    return gradients


def _second_gradient(op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """Through the portable form. Forward mode comes this way too."""
    # Copies, or an input that is passed twice would get its whole gradient twice.
    inputs = [tf.identity(value) for value in op.inputs]
    target = op.get_attr("with_respect_to").decode()
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([x for i, x in enumerate(inputs) if _compat.needs_gradient(op, i)])
        images, positions, fill, first_upstream = inputs
        first = _ops.portable_gradient(
            images, positions, fill, first_upstream, target, _ops.sampling_of(op)
        )
    return tape.gradient(first, inputs, upstream, tf.UnconnectedGradients.ZERO)


for _op_type in ("ProjectiveWarp", "Resample"):
    tf.RegisterGradient(_op_type)(sampling_gradient)
    tf.RegisterGradient(f"{_op_type}Grad")(_second_gradient)
