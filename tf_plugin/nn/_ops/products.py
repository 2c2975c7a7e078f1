"""Dense layers and convolutions, with what follows them: a scale, a bias, a sum, an activation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs
from tf_plugin.nn._ops import common, cross_entropy
from tf_plugin.nn._ops.common import absent, is_given

Linear = Callable[..., tf.Tensor]


def _multiply(x: tf.Tensor, weights: tf.Tensor, _: Any, transposed: bool = False) -> tf.Tensor:
    return tf.tensordot(x, weights, [[x.shape.rank - 1], [int(transposed)]])


def _dilated(weights: tf.Tensor, axis: int, dilation: int) -> tf.Tensor:
    """The filter with zeros between its taps. On the CPU, a dilated op has no gradient."""
    places = tf.range((tf.shape(weights)[axis] - 1) * dilation + 1)
    is_tap = tf.reshape(places % dilation == 0, [-1, *[1] * (3 - axis)])
    return tf.where(is_tap, tf.gather(weights, places // dilation, axis=axis), 0.0)


def _convolve(
    x: tf.Tensor,
    weights: tf.Tensor,
    size: tf.Tensor,
    transposed: bool = False,
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0, 0, 0),
    same: bool = False,
    groups: int = 1,
) -> tf.Tensor:
    if transposed:
        zeros = tf.zeros([tf.shape(x)[0], size[0], size[1], tf.shape(weights)[2] * groups])
        options = size, False, strides, dilations, padding, same, groups
        return common.pull_back(lambda image: _convolve(image, weights, *options), [zeros], x)[0]
    for axis, dilation in enumerate(dilations):
        weights = _dilated(weights, axis, dilation) if dilation > 1 else weights
    if any(padding):
        x = tf.pad(x, [[0, 0], padding[:2], padding[2:], [0, 0]])
    mode = "SAME" if same else "VALID"
    if groups > 1 and weights.shape[2] == 1 and strides[0] == strides[1]:
        depthwise = tf.reshape(weights, tf.concat([tf.shape(weights)[:2], [groups, -1]], 0))
        return tf.nn.depthwise_conv2d(x, depthwise, [1, *strides, 1], mode)
    parts = zip(tf.split(x, groups, 3), tf.split(weights, groups, 3), strict=True)
    return tf.concat([tf.nn.conv2d(*part, list(strides), mode) for part in parts], 3)


def _forward(
    linear: Linear,
    x: tf.Tensor,
    weights: tf.Tensor,
    scale: tf.Tensor,
    bias: tf.Tensor,
    residual: tf.Tensor,
    size: tf.Tensor | None = None,
    activation: str = "none",
    **options: Any,
) -> tf.Tensor:
    y = linear(x, weights, size, **options)
    y = y * scale if is_given(scale) else y
    return common.ACTIVATIONS[activation](sum(filter(is_given, (bias, residual)), y))


def _backward(
    linear: Linear,
    x: tf.Tensor,
    weights: tf.Tensor,
    y: tf.Tensor,
    upstream: tf.Tensor,
    activation: str = "none",
    for_x: bool = True,
    for_weights: bool = True,
    for_bias: bool = True,
    **options: Any,
) -> list[tf.Tensor]:
    before, size = common.before_activation(upstream, y, activation), tf.shape(upstream)[1:3]
    gradients = common.pull_back(lambda *xs: linear(*xs, size, **options), [x, weights], before)
    gradients.append(tf.reduce_sum(before, tf.range(tf.rank(before) - 1)))
    wanted = zip(gradients, (for_x, for_weights, for_bias), strict=True)
    return [*(gradient if is_wanted else absent() for gradient, is_wanted in wanted), before]


def _backward_from_entropy(
    x: tf.Tensor, weights: tf.Tensor, *entropy: tf.Tensor, **options: Any
) -> list[tf.Tensor]:
    of_logits = cross_entropy.portable_backward(*entropy)
    upstream = tf.reshape(of_logits, tf.concat([tf.shape(x)[:-1], tf.shape(of_logits)[-1:]], 0))
    return _backward(_multiply, x, weights, upstream, upstream, **options)[:3]


def _scaled(transposed: bool, groups: int, weights: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """The weights that give each channel of the result its scale."""
    if not transposed:
        return weights * scale
    by_group = tf.transpose(tf.reshape(scale, [groups, -1]))
    return weights * tf.repeat(by_group, tf.shape(weights)[-1] // groups, axis=1)


def _entropy_behind(upstream: tf.Tensor, units: int | None) -> tf.Operation | None:
    """The op that would write this gradient from logits, if there is one."""
    while tf.is_symbolic_tensor(upstream) and upstream.op.type in ("Reshape", "Identity"):
        upstream = upstream.op.inputs[0]
    is_entropy = tf.is_symbolic_tensor(upstream) and upstream.op.type == cross_entropy.BACKWARD.name
    return upstream.op if is_entropy and units and upstream.shape[-1] == units else None


def _gradient(backward: _native.NativeOp, op: Any, upstream: Any) -> list[tf.Tensor | None]:
    (x, weights, scale), y = common.inputs_of(op)[:3], op.outputs[0]
    options, upstream = _native.attributes_of(op), tf.convert_to_tensor(upstream)
    wanted = [is_given(z) and graphs.needs_gradient(op, i) for i, z in enumerate(op.inputs[:5])]
    options |= {"for_x": wanted[0], "for_weights": wanted[1] or wanted[2], "for_bias": wanted[3]}
    is_plain = options["activation"] == "none"
    fold = functools.partial(_scaled, options["transposed"], options.get("groups", 1))
    scaled = fold(weights, scale) if is_given(scale) else weights
    entropy = _entropy_behind(upstream, y.shape[-1] if y.shape.rank else None)
    if entropy and backward is DENSE_BACKWARD and is_plain and not wanted[4]:
        # Unless something else reads the gradient of the logits, TensorFlow then prunes its op.
        del options["activation"]
        found = [*_DENSE_FROM_ENTROPY(x, scaled, *entropy.inputs, **options)]
    else:
        found = [*backward(x, scaled, absent() if is_plain else y, upstream, **options)]
    of_x, of_weights, of_bias, of_residual = [*found, None][:4]
    of_scale = None
    if is_given(scale) and options["for_weights"]:
        of_weights, of_scale = common.pull_back(fold, [weights, scale], of_weights)
    gradients = zip((of_x, of_weights, of_scale, of_bias, of_residual), wanted, strict=True)
    return [g if is_wanted else None for g, is_wanted in gradients] + [None] * (len(op.inputs) - 5)


DENSE_BACKWARD = common.gradient_op("FastDenseGrad", functools.partial(_backward, _multiply))
CONV_BACKWARD = common.gradient_op("FastConvGrad", functools.partial(_backward, _convolve))
_DENSE_FROM_ENTROPY = common.gradient_op("FastDenseCrossEntropyGrad", _backward_from_entropy)
DENSE = _native.NativeOp(
    "FastDense",
    functools.partial(_forward, _multiply),
    functools.partial(_gradient, DENSE_BACKWARD),
)
CONV = _native.NativeOp(
    "FastConv",
    functools.partial(_forward, _convolve),
    functools.partial(_gradient, CONV_BACKWARD),
    constant_input="size",
)
