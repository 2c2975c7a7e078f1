"""Writes each kind of piece in native ops. An emitter takes the piece's inputs and options."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_plugin.nn._ops import attention, cross_entropy, passes, products
from tf_plugin.nn._ops.common import absent, or_absent


def _with_last_axes(x: tf.Tensor, count: int, sizes: tuple[int, ...]) -> tf.Tensor:
    """Reshapes the last `count` axes."""
    if tuple(x.shape[x.shape.rank - count :]) == sizes:
        return x
    rows = [-1 if size is None else size for size in x.shape[: x.shape.rank - count]]
    if rows.count(-1) <= 1 and 0 not in (*rows, *sizes):
        return tf.reshape(x, [*rows, *sizes])
    return tf.reshape(x, tf.concat([tf.shape(x)[: len(rows)], sizes], 0))


def _scale_and_bias(given: dict[str, Any], channels: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Folds a normalisation with fixed statistics into the two, and takes it out of `given`."""
    bias = given.pop("bias", None)
    bias = None if bias is None else _with_last_axes(bias, bias.shape.rank, (channels,))
    if "mean" not in given:
        return absent(), or_absent(bias)
    scale = tf.math.rsqrt(given.pop("variance") + given.pop("epsilon"))
    scale = scale * given.pop("gamma") if "gamma" in given else scale
    mean = given.pop("mean")
    shift = (-mean if bias is None else bias - mean) * scale
    return scale, shift + given.pop("beta") if "beta" in given else shift


def _dense(
    x: tf.Tensor,
    weights: tf.Tensor,
    axes: int,
    features: tuple[int, ...],
    residual: tf.Tensor | None = None,
    **given: Any,
) -> list[tf.Tensor]:
    sizes = math.prod(x.shape[-axes:]), math.prod(features)
    weights = _with_last_axes(
        weights, weights.shape.rank, sizes[:: -1 if given["transposed"] else 1]
    )
    if residual is not None:
        residual = _with_last_axes(residual, len(features), sizes[1:])
    x, (scale, bias) = _with_last_axes(x, axes, sizes[:1]), _scale_and_bias(given, sizes[1])
    y = products.DENSE(x, weights, scale, bias, or_absent(residual), **given)
    return [_with_last_axes(y, 1, features)]


def _convolution(
    x: tf.Tensor,
    weights: tf.Tensor,
    features: tuple[int],
    residual: tf.Tensor | None = None,
    shape: tf.Tensor | None = None,
    **given: Any,
) -> list[tf.Tensor]:
    if is_flat := x.shape.rank == 3:
        x, residual = (z if z is None else tf.expand_dims(z, 1) for z in (x, residual))
    if shape is None:
        taps = (1, *weights.shape[:-2])[-2:]
        sizes = *taps, x.shape[-1] // given["groups"], *features
        weights = _with_last_axes(weights, weights.shape.rank, sizes)
    scale, bias = _scale_and_bias(given, *features)
    size = absent(tf.int32) if shape is None else shape[1:3]
    y = products.CONV(x, weights, scale, bias, or_absent(residual), size, **given)
    return [tf.squeeze(y, [1]) if is_flat else y]


def _batch_norm(
    x: tf.Tensor,
    features: tuple[int],
    gamma: tf.Tensor | None = None,
    beta: tf.Tensor | None = None,
    residual: tf.Tensor | None = None,
    **options: Any,
) -> list[tf.Tensor]:
    gamma = tf.ones(features) if gamma is None else gamma
    beta = tf.zeros(features) if beta is None else beta
    return list(passes.BATCH_NORM(x, gamma, beta, or_absent(residual), **options))


def _attention(mask_of_all_heads: tf.Tensor | None = None, **given: Any) -> list[tf.Tensor]:
    if mask_of_all_heads is not None:
        given["mask"] = mask_of_all_heads[(None,) * (3 - mask_of_all_heads.shape.rank) + (...,)][
            :, None
        ]
    return [attention.attend(**given)]


def _cross_entropy(
    logits: tf.Tensor, labels: tf.Tensor, counted: tf.Tensor | None = None
) -> list[tf.Tensor]:
    counted = absent(tf.bool) if counted is None else counted[..., 0]
    return [cross_entropy.CROSS_ENTROPY(logits, tf.cast(labels, tf.int64), counted)[0]]


EMITTERS: dict[str, Callable[..., list[tf.Tensor]]] = {
    "dense": _dense,
    "convolution": _convolution,
    "batch norm": _batch_norm,
    "attention": _attention,
    "cross-entropy": _cross_entropy,
    "pooling": lambda x, **options: [passes.POOL(x, **options)],
    "dropout": lambda x, seed, rate: [passes.DROPOUT(x, seed, rate=rate, gain=1 / (1 - rate))],
}
