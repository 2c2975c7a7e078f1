"""The gradients of the sampling ops."""

from typing import Any

import tensorflow as tf

from tf_plugin import _graph, _native
from tf_plugin.image import _axis, _forms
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


def first(gradient_op: _native.NativeOp, op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """For `ProjectiveWarp`, `Resample` and the stock op, which all take the fill last."""
    inputs = list(op.inputs)
    gradients: list[tf.Tensor | None] = [None] * len(inputs)
    if not inputs[0].dtype.is_floating:
        return gradients
    wide = _axis.wide_dtype(inputs[0].dtype)
    images, fill, upstream = (tf.cast(x, wide) for x in (inputs[0], inputs[-1], upstream))
    # The stock op spells its attributes in capitals.
    options = {name: op.get_attr(name).decode().lower() for name in ("interpolation", "fill_mode")}
    options["antialias"] = op.type == "ProjectiveWarp" and op.get_attr("antialias")
    for index, target in zip((0, 1, len(inputs) - 1), _forms.TARGETS, strict=True):
        if _graph.needs_gradient(op, index):
            each = gradient_op(
                images, inputs[1], fill, upstream, with_respect_to=target, shift=None, **options
            )
            gradients[index] = tf.cast(_sum_to_shape_of(inputs[index], each), inputs[index].dtype)
    return gradients


def second(op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """Through the portable form. Forward mode comes this way too."""
    # Copies, or an input that is passed twice would get its whole gradient twice.
    inputs = [tf.identity(value) for value in op.inputs]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([x for i, x in enumerate(inputs) if _graph.needs_gradient(op, i)])
        gradient = _forms.gradient(*inputs, shift=None, **_native.attributes_of(op))
    return tape.gradient(gradient, inputs, upstream, tf.UnconnectedGradients.ZERO)
