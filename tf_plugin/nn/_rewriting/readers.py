"""Reads a call of a function, or one of TensorFlow's ops, as a piece.

Each function's reader takes that function's arguments. The function has already checked them.
"""

import math
import numbers
import re
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.nn._rewriting.pieces import Piece, piece, require, require_floats

_MANY_PIXELS, _MANY_UNITS = 512, 128


def _require_width(x: tf.Tensor, channels: int | None, least: int) -> None:
    """The kernels' vectors run along the channels. On small images the launches matter more."""
    pixels = x.shape[1:-1].num_elements()
    is_small = pixels is not None and pixels < _MANY_PIXELS
    require(is_small or not channels or channels >= least, "TensorFlow is faster on few channels")


def _dense(x: tf.Tensor, weights: tf.Tensor, axes: int, transposed: bool) -> Piece:
    """The last `axes` of `x` meet the first of the weights, or their last if `transposed`."""
    require(weights.shape.is_fully_defined(), "the shape of its weights is unknown")
    sizes = tuple(weights.shape)
    cut = len(sizes) - axes if transposed else axes
    inputs, features = (sizes[cut:], sizes[:cut]) if transposed else (sizes[:cut], sizes[cut:])
    require(tuple(x.shape[-axes:]) == inputs, "the size of its input is unknown")
    narrow, wide = sorted(map(math.prod, (inputs, features)))
    require(narrow > 1 or wide < _MANY_UNITS, "TensorFlow is faster with one unit")
    options = {"axes": axes, "transposed": transposed, "features": features}
    return piece("dense", x=x, weights=weights, **options)


def matmul(x1: Any, x2: Any, transposed: bool = False) -> Piece:
    require_floats(x1, x2)
    require(x2.shape.rank == 2, "it multiplies batches of matrices")
    return _dense(x1, x2, 1, transposed)


def einsum(subscripts: str, first: Any, second: Any) -> Piece:
    require_floats(first, second)
    equation = subscripts.replace(" ", "")
    match = re.fullmatch(r"((?:\.\.\.)?\w+),(\w+)->((?:\.\.\.)?\w+)", equation)
    left, right, result = match.groups() if match else ("", "", "")
    letters = [*left.lstrip("."), *right, *result.lstrip(".")]
    if match and all(letters.count(letter) == 2 for letter in letters):
        summed = "".join(letter for letter in left if letter in right)
        rows, features = left.removesuffix(summed), right.replace(summed, "")
        if summed and features and rows != left and result == rows + features:
            require(right in (summed + features, features + summed), "its weights need transposing")
            return _dense(first, second, len(summed), right != summed + features)
    return piece("einsum", first=first, second=second, equation=equation)


def _convolution(
    x: tf.Tensor, weights: tf.Tensor, depthwise: bool = False, **options: Any
) -> Piece:
    require_floats(x, weights)
    require(x.shape.rank in (3, 4), "it has three spatial axes")
    require(weights.shape.is_fully_defined() and x.shape[-1], "its channels are unknown")
    groups = x.shape[-1] // weights.shape[-2]
    if depthwise:
        require(weights.shape[-1] == 1, "TensorFlow is faster with a depth multiplier")
        groups = x.shape[-1]
    channels = x.shape[-1] if depthwise else weights.shape[-1]
    if options.get("transposed"):
        groups, channels = 1, weights.shape[-2]
    elif depthwise or groups == 1:
        _require_width(x, channels, 8 if depthwise else 4)
    return piece(
        "convolution", x=x, weights=weights, groups=groups, features=(channels,), **options
    )


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Piece:
    layout = data_format or keras.config.image_data_format()
    require(layout.lower() == "channels_last", "its channels come first")
    require_floats(inputs)
    count = inputs.shape.rank - 2
    strides, dilations = (
        [1, *([x] * count if isinstance(x, int) else x)][-2:] for x in (strides, dilation_rate)
    )
    require(1 in (max(strides), max(dilations)), "it has both strides and dilation")
    same = padding.lower() == "same"
    return _convolution(inputs, kernel, strides=strides, dilations=dilations, same=same)


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Piece:
    require_floats(x)
    require(not synchronized, "it is synchronized")
    _require_width(x, x.shape[-1], 2)
    found = sorted(axis % x.shape.rank for axis in tf.nest.flatten(axes) if isinstance(axis, int))
    require(found and found == [*range(x.shape.rank - 1)] and not keepdims, "")
    return piece("moments", x=x)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: Any = 1e-3,
) -> Piece:
    vectors = {"mean": mean, "variance": variance, "gamma": scale, "beta": offset}
    given = [vector for vector in vectors.values() if vector is not None]
    require_floats(x, *given)
    require(axis in (-1, x.shape.rank - 1), "its channels come first")
    channels = x.shape[-1]
    require(channels and all(v.shape == [channels] for v in given), "its channels are unknown")
    require(isinstance(epsilon, numbers.Real), "its epsilon is a tensor")
    return piece("normalisation", x=x, **vectors, epsilon=epsilon, features=(channels,))


def dropout(x: Any, rate: Any, seed: Any, noise_shape: Any = None) -> Piece:
    require_floats(x)
    require(isinstance(rate, numbers.Real), "its rate is a tensor")
    require(isinstance(seed, tf.Tensor) and seed.dtype == tf.int32, "its seed is not int32")
    if isinstance(noise_shape, tf.Tensor) and noise_shape.op.type == "Shape":
        is_whole = noise_shape.op.inputs[0] is x
    else:
        known = tf.get_static_value(noise_shape) if isinstance(noise_shape, tf.Tensor) else None
        is_whole = noise_shape is None or (known is not None and [*known] == [*x.shape])
    require(is_whole, "it has a noise shape")
    return piece("dropout", x=x, seed=seed, rate=float(rate))


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: Any = None,
    attn_logits_soft_cap: Any = None,
) -> Piece:
    require_floats(query, key, value, *([] if bias is None else [bias]))
    require(attn_logits_soft_cap is None, "its scores are capped")
    require(mask is None or isinstance(mask, tf.Tensor), "its mask is not a tensor")
    require(query.shape[3], "the size of its heads is unknown")
    scale = query.shape[3] ** -0.5 if scale is None else scale
    require(isinstance(scale, numbers.Real), "its scale is a tensor")
    return attention(query, key, value, bias=bias, mask=mask, scale=scale, is_causal=is_causal)


def attention(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, **others: Any) -> Piece:
    found = piece("attention", query=query, key=key, value=value, **others)
    scores = query.shape[0], query.shape[2], query.shape[1], key.shape[1]
    require(query.shape[3] and value.shape[3], "the size of its heads is unknown")
    for x in (found.inputs[name] for name in ("mask", "bias") if name in found.inputs):
        sizes = zip(x.shape[::-1], scores[::-1], strict=False)
        stretches = any(size == 1 and own not in (1, None) for own, size in sizes)
        require(x.shape.rank <= 4 and not stretches, "its mask or bias is larger than its scores")
    return found


def softmax_layer(layer: Any, inputs: Any, mask: Any = None) -> Piece:
    require_floats(inputs)
    require(tf.nest.flatten(layer.axis) in ([-1], [inputs.shape.rank - 1]), "")
    require(mask is None or isinstance(mask, tf.Tensor), "")
    return piece("softmax", x=inputs, mask=mask)


def causal_mask(_: Any, query: Any, value: Any = None) -> Piece:
    return piece("causal mask", query=query, value=query if value is None else value)


def cross_entropy(labels: Any, logits: Any) -> Piece:
    require_floats(logits)
    require(isinstance(labels, tf.Tensor), "its labels are not a tensor")
    return piece("cross-entropy", logits=logits, labels=labels)


def _movement(op: tf.Operation) -> dict[str, Any]:
    require(op.get_attr("data_format") == b"NHWC", "its channels come first")
    strides = op.get_attr("strides")
    require(strides[0] == strides[3] == 1, "it strides over examples or channels")
    return {"strides": strides[1:3], "same": op.get_attr("padding") == b"SAME"}


def _convolution_op(op: tf.Operation) -> Piece:
    options = _movement(op) | {"dilations": op.get_attr("dilations")[1:3]}
    require(op.inputs[1].shape.rank == 4, "the shape of its weights is unknown")
    if op.get_attr("padding") == b"EXPLICIT":
        options["padding"] = op.get_attr("explicit_paddings")[2:6]
    if op.type == "Conv2DBackpropInput":
        shape, weights, x = op.inputs
        channels = op.outputs[0].shape[3]
        require(shape.shape == [4] and channels == weights.shape[2], "it has groups")
        return _convolution(x, weights, shape=shape, transposed=True, **options)
    return _convolution(op.inputs[0], op.inputs[1], depthwise=op.type != "Conv2D", **options)


def _pooling_op(op: tf.Operation) -> Piece:
    window, options = op.get_attr("ksize"), _movement(op)
    require_floats(*op.inputs)
    _require_width(op.inputs[0], op.inputs[0].shape[-1], 8)
    require(window[0] == window[3] == 1, "it pools over channels")
    require(op.get_attr("padding") != b"EXPLICIT", "its padding is explicit")
    return piece(
        "pooling", x=op.inputs[0], window=window[1:3], largest=op.type == "MaxPool", **options
    )


def _matmul_op(op: tf.Operation) -> Piece:
    names = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    require(not op.get_attr(names[0]), "its input is transposed")
    return matmul(op.inputs[0], op.inputs[1], op.get_attr(names[1]))


def _einsum_op(op: tf.Operation) -> Piece:
    require(len(op.inputs) == 2, "")
    return einsum(op.get_attr("equation").decode(), *op.inputs)


OF_OPS: dict[str, Callable[[tf.Operation], Piece]] = {
    **dict.fromkeys(["Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative"], _convolution_op),
    **dict.fromkeys(["AvgPool", "MaxPool"], _pooling_op),
    **dict.fromkeys(["BatchMatMulV2", "MatMul"], _matmul_op),
    "Einsum": _einsum_op,
}
