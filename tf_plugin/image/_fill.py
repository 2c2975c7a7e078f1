"""Converts a fill value to the images' dtype, refusing one that would wrap around."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.image._arguments import dimensions, holds_tensors


def as_fill(fill_value: Any, images: tf.Tensor) -> tf.Tensor:
    """The fill in the images' dtype: a scalar, or a value for each channel."""
    dtype = images.dtype
    if holds_tensors(fill_value):
        fill = cast_fill(tf.convert_to_tensor(fill_value, name="fill_value"), dtype)
    else:
        values = np.asarray(fill_value)
        if values.dtype.kind in "OSUc":
            raise TypeError(f"`fill_value` must be a real number; got {fill_value!r}")
        check_range(values, dtype)
        fill = tf.constant(values.astype(dtype.as_numpy_dtype))
    if fill.shape.rank is None:
        fill = tf.broadcast_to(fill, dimensions(images)[3:], name="fill_value_for_each_channel")
    if fill.shape.as_list() == [1]:
        fill = tf.squeeze(fill, 0)
    if not (fill.shape.is_compatible_with([]) or fill.shape.is_compatible_with(images.shape[3:])):
        raise ValueError(
            "`fill_value` must be a scalar or have one value for each of the "
            f"{images.shape[3]} channels; got shape {fill.shape}"
        )
    return fill


def _limits(dtype: tf.DType) -> tuple[float, float]:
    if dtype == tf.bool:
        return 0, 1
    number = float if dtype.is_floating else int
    return number(dtype.min), number(dtype.max)


def cast_fill(fill: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Refuses a value that the dtype cannot hold; under XLA, a run-time one saturates."""
    if fill.dtype == dtype:
        return fill
    known = tf.get_static_value(fill)
    if known is not None:
        check_range(known, dtype)
        return tf.cast(fill, dtype)
    wide = tf.cast(fill, tf.float64)
    least, most = _limits(dtype)
    valid = (wide >= float(least)) & (wide <= float(most))
    if dtype.is_floating:
        valid |= ~tf.math.is_finite(wide)
    message = f"`fill_value` must be within the range of {dtype.name}; got"
    fill = graphs.after(graphs.require(valid, message, fill), fill)
    return tf.saturate_cast(fill, dtype) if dtype.is_integer else tf.cast(fill, dtype)


def check_range(values: Any, dtype: tf.DType, name: str = "fill_value") -> None:
    least, most = _limits(dtype)
    for value in np.ravel(values).tolist():
        if not least <= value <= most and (math.isfinite(value) or not dtype.is_floating):
            raise ValueError(f"`{name}` must be within the range of {dtype.name}; got {values}")
