"""Gaussian, mean and median filters."""

import functools
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._native import exports
from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._ops.filters import RANK_FILTER, SEPARABLE_FILTER
from tf_plugin.image._pixel_values import as_constant, sum_dtype, truncated
from tf_plugin.image._symbolic import takes_keras_tensors, with_get_concrete_function

_PADDINGS = ("reflect", "constant", "symmetric")
_MOST_TAPS = 255 * 255  # Along one side, or in the whole window of a median.
_LEAST_SIGMA = 1e-3  # It already gives all of the weight to the middle.
# The dtypes of the kernel that hold every value of the others.
_RANKED_AS = {
    **{dtype: dtype for dtype in (tf.uint8, tf.int64, tf.float64)},
    **dict.fromkeys((tf.int8, tf.uint16, tf.int16, tf.float16, tf.bfloat16), tf.float32),
    **{tf.float32: tf.float32, tf.int32: tf.int64},
}


def _as_fill(padding: str, value: Any, images: tf.Tensor, dtype: tf.DType) -> Any:
    if padding != "constant":
        return np.zeros((), dtype.as_numpy_dtype)
    fill = as_constant(value, images, dtype)
    if isinstance(fill, np.ndarray) and fill.ndim == 0:
        return fill
    return _arguments.with_shape(tf.convert_to_tensor(fill), "constant_values", [], "[]")


def _as_window(filter_shape: Any) -> tuple[int, int]:
    message = f"`filter_shape` must be one or two integers from 1 to {_MOST_TAPS}; got"
    sides = [filter_shape] * 2 if isinstance(filter_shape, numbers.Integral) else filter_shape
    if isinstance(sides, tf.Tensor) or not isinstance(sides, Iterable):
        raise TypeError(f"{message} {filter_shape!r}")
    sides = list(sides)
    if len(sides) != 2 or not all(
        isinstance(side, numbers.Integral) and 1 <= int(side) <= _MOST_TAPS for side in sides
    ):
        raise ValueError(f"{message} {filter_shape!r}")
    return int(sides[0]), int(sides[1])


def _offsets(taps: int) -> Any:
    return np.arange(taps) - (taps - 1) // 2


@functools.lru_cache(maxsize=64)
def _known_bell(taps: int, sigma: float, dtype: tf.DType) -> Any:
    sigma = max(_checks.not_negative("sigma", sigma), _LEAST_SIGMA)
    weights = np.exp(-0.5 * np.square(_offsets(taps) / sigma))
    return (weights / weights.sum()).astype(dtype.as_numpy_dtype)


def _bell(taps: int, sigma: Any, dtype: tf.DType) -> Any:
    if isinstance(sigma, int | float):
        return _known_bell(taps, sigma, dtype)
    if not _arguments.holds_tensors(sigma):
        return _known_bell(taps, _checks.finite("sigma", sigma), dtype)
    sigma = tf.cast(_arguments.as_floating(sigma, "sigma"), tf.float64)
    sigma = _arguments.with_shape(tf.stop_gradient(sigma), "sigma", [], "[] or [2]", ValueError)
    sigma = graphs.after(graphs.require(sigma >= 0, "`sigma` must not be negative:", sigma), sigma)
    distances = tf.constant(_offsets(taps), tf.float64) / tf.maximum(sigma, _LEAST_SIGMA)
    return tf.cast(tf.nn.softmax(-0.5 * tf.square(distances)), dtype)


def _as_sigmas(sigma: Any) -> list[Any]:
    if not isinstance(sigma, list | tuple) and _arguments.holds_tensors(sigma):
        sigma = tf.convert_to_tensor(sigma, name="sigma")
        if sigma.shape.rank == 1:
            return tf.unstack(_arguments.with_shape(sigma, "sigma", [2], "[] or [2]", ValueError))
    if not (isinstance(sigma, list | tuple) or (isinstance(sigma, np.ndarray) and sigma.ndim)):
        return [sigma, sigma]
    if len(sigma) != 2:
        raise ValueError(f"`sigma` must be one number or two; got {sigma!r}")
    return list(sigma)


def _weighted(images: tf.Tensor, down: Any, across: Any, padding: Any, constant: Any) -> tf.Tensor:
    padding, dtype = _arguments.choice("padding", padding, _PADDINGS), sum_dtype(images.dtype)
    fill = _as_fill(padding, constant, images, dtype)
    if images.dtype in (tf.uint8, dtype):
        return SEPARABLE_FILTER(images, down, across, fill, padding=padding)
    sums = SEPARABLE_FILTER(tf.cast(images, dtype), down, across, fill, padding=padding)
    return truncated(sums, images.dtype, down.shape[0] + across.shape[0])


def _midpoint(low: tf.Tensor, high: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """It never overflows. Integers truncate towards zero."""
    if low.dtype.is_floating:
        return low / 2 + high / 2
    wide = tf.int32 if dtype.size <= 4 and exports.possible() else tf.int64  # As LiteRT divides.
    low, high = tf.cast(low, wide), tf.cast(high, wide)
    # Only even numbers are halved, since tf2onnx rounds a negative quotient up.
    low_odd, high_odd = exports.remainder(low, 2), exports.remainder(high, 2)
    odd = low_odd + high_odd
    floor = (low - low_odd) // 2 + (high - high_odd) // 2 + odd // 2
    return tf.where(floor < 0, floor + odd % 2, floor)


@with_get_concrete_function
@takes_keras_tensors
def gaussian_filter2d(
    image: Any,
    filter_shape: Any = (3, 3),
    sigma: Any = 1.0,
    padding: str = "REFLECT",
    constant_values: Any = 0,
    name: str | None = None,
) -> tf.Tensor:
    """Blurs each channel with Gaussian weights that sum to one.

    Args:
        image: `[height, width]`, with optional channels and then batch. Only it has a gradient.
        filter_shape: The window's height and width, or one number for both. An even side reaches
            one pixel further down or right.
        sigma: The standard deviation in pixels, or a pair: down, then across. It may be a tensor,
            such as a random one. 0 does not blur.
        padding: What lies beyond the edge: `"REFLECT"`, `"SYMMETRIC"` or `"CONSTANT"`, as in
            `tf.pad`.
        constant_values: The scalar that `"CONSTANT"` pads with.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype. Integers are truncated.

    Raises:
        ValueError: If the rank, `filter_shape`, `sigma` or `padding` is invalid.
        tf.errors.InvalidArgumentError: If the window reaches beyond the image's mirror image.

    Examples:
        >>> dot = tf.constant([[0, 0, 200, 0, 0]], tf.uint8)
        >>> tf_plugin.image.gaussian_filter2d(dot, (1, 3)).numpy().tolist()
        [[0, 54, 90, 54, 0]]
    """
    with tf.name_scope(name or "gaussian_filter2d"):
        images, restore_rank = _arguments.as_image_batch(image)
        down, across = (
            _bell(taps, each, sum_dtype(images.dtype))
            for taps, each in zip(_as_window(filter_shape), _as_sigmas(sigma), strict=True)
        )
        return restore_rank(_weighted(images, down, across, padding, constant_values))


@with_get_concrete_function
@takes_keras_tensors
def mean_filter2d(
    image: Any,
    filter_shape: Any = (3, 3),
    padding: str = "REFLECT",
    constant_values: Any = 0,
    name: str | None = None,
) -> tf.Tensor:
    """Replaces each pixel by the mean of the window around it, channel by channel.

    Args:
        image: `[height, width]`, with optional channels and then batch. Only it has a gradient.
        filter_shape: As for `gaussian_filter2d`.
        padding: As for `gaussian_filter2d`.
        constant_values: The scalar that `"CONSTANT"` pads with.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype. Integers are truncated.

    Raises:
        ValueError: If the rank, `filter_shape` or `padding` is invalid.
        tf.errors.InvalidArgumentError: If the window reaches beyond the image's mirror image.

    Examples:
        >>> tf_plugin.image.mean_filter2d([[0, 0, 9, 0, 3]], (1, 3)).numpy().tolist()
        [[0, 3, 3, 4, 1]]
    """
    with tf.name_scope(name or "mean_filter2d"):
        images, restore_rank = _arguments.as_image_batch(image)
        dtype = sum_dtype(images.dtype).as_numpy_dtype
        down, across = (np.full(taps, 1 / taps, dtype) for taps in _as_window(filter_shape))
        return restore_rank(_weighted(images, down, across, padding, constant_values))


@with_get_concrete_function
@takes_keras_tensors
def median_filter2d(
    image: Any,
    filter_shape: Any = (3, 3),
    padding: str = "REFLECT",
    constant_values: Any = 0,
    name: str | None = None,
) -> tf.Tensor:
    """Replaces each pixel by the median of the window around it, channel by channel.

    An even number of pixels gives the mean of the middle two. NaN counts as larger than every
    number. The gradient goes to the pixels that were chosen.

    Args:
        image: `[height, width]`, with optional channels and then batch.
        filter_shape: As for `gaussian_filter2d`. The window may hold up to 65,025 pixels.
        padding: As for `gaussian_filter2d`.
        constant_values: The scalar that `"CONSTANT"` pads with.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype.

    Raises:
        TypeError: If the dtype is bool.
        ValueError: If the rank, `filter_shape` or `padding` is invalid.
        tf.errors.InvalidArgumentError: If the window reaches beyond the image's mirror image.

    Examples:
        >>> tf_plugin.image.median_filter2d([[1, 2, 99, 4, 5]], (1, 3)).numpy().tolist()
        [[2, 2, 4, 5, 4]]
    """
    with tf.name_scope(name or "median_filter2d"):
        images, restore_rank = _arguments.as_image_batch(image)
        if images.dtype == tf.bool:
            raise TypeError("`image` must hold numbers; got bool. Cast it to uint8.")
        height, width = _as_window(filter_shape)
        area, dtype = height * width, _RANKED_AS[images.dtype]
        if area > _MOST_TAPS:
            raise ValueError(f"`filter_shape` may cover up to {_MOST_TAPS} pixels; got {area}")
        padding = _arguments.choice("padding", padding, _PADDINGS)
        fill = _as_fill(padding, constant_values, images, dtype)
        pixels = images if images.dtype == dtype else tf.cast(images, dtype)
        middle = [
            RANK_FILTER(pixels, fill, height=height, width=width, rank=rank, padding=padding)
            for rank in range((area - 1) // 2, area // 2 + 1)
        ]
        median = middle[0] if area % 2 else _midpoint(middle[0], middle[1], images.dtype)
        return restore_rank(
            median if median.dtype == images.dtype else tf.cast(median, images.dtype)
        )
