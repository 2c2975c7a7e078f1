"""The gradients of the sampling ops."""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs
from tf_plugin._tf.graphs.own_rules import sum_to_shape
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._ops import one_axis, portable_warp

# What a gradient can be taken with respect to, in the order of the gradient ops' inputs.
_TARGETS = ("images", "positions", "fill_value")


def portable(
    *inputs: tf.Tensor,
    with_respect_to: str,
    shift: Any = portable_warp.FROM_CONSTANTS,
    **attributes: Any,
) -> tf.Tensor:
    """`ProjectiveWarpGrad` if the positions are transforms, and `ResampleGrad` if coordinates."""
    images, positions, fill, upstream = inputs
    batch, _, _, channels = dimensions(images)
    fill = tf.broadcast_to(fill, [batch, channels])
    projected = positions.shape.rank == 2
    if projected:
        shift = portable_warp.shift_of(shift, images, positions)
        positions = tf.broadcast_to(positions, [batch, 8])
    source = (images, positions, fill)[_TARGETS.index(with_respect_to)]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(source)
        if projected:
            size = tf.convert_to_tensor(dimensions(upstream)[1:3])
            shift = None if with_respect_to == "positions" else shift
            output = portable_warp.warp(images, positions, size, fill, shift, **attributes)
        else:
            output = portable_warp.resample(images, positions, fill, **attributes)
    return tf.cast(tape.gradient(output, source, upstream), images.dtype)


def first(gradient_op: _native.NativeOp, op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """For `ProjectiveWarp`, `Resample` and the stock op, which all take the fill last."""
    inputs = list(op.inputs)
    gradients: list[tf.Tensor | None] = [None] * len(inputs)
    if not inputs[0].dtype.is_floating:
        return gradients
    wide = one_axis.wide_dtype(inputs[0].dtype)
    images, fill, upstream = (tf.cast(x, wide) for x in (inputs[0], inputs[-1], upstream))
    # The stock op spells its attributes in capitals.
    options = {name: op.get_attr(name).decode().lower() for name in ("interpolation", "fill_mode")}
    options["antialias"] = op.type == "ProjectiveWarp" and op.get_attr("antialias")
    for index, target in zip((0, 1, len(inputs) - 1), _TARGETS, strict=True):
        if graphs.needs_gradient(op, index):
            each = gradient_op(
                images, inputs[1], fill, upstream, with_respect_to=target, shift=None, **options
            )
            if each.shape.rank == 2:  # One transform or fill may have served all of the images.
                each = sum_to_shape(each, inputs[index])
            gradients[index] = tf.cast(each, inputs[index].dtype)
    return gradients


def second(op: Any, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """Through the portable form. Forward mode comes this way too."""
    # Copies, or an input that is passed twice would get its whole gradient twice.
    inputs = [tf.identity(value) for value in op.inputs]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([x for i, x in enumerate(inputs) if graphs.needs_gradient(op, i)])
        gradient = portable(*inputs, shift=None, **_native.attributes_of(op))
    return tape.gradient(gradient, inputs, upstream, tf.UnconnectedGradients.ZERO)
