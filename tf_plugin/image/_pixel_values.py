"""The dtypes in which filters and adjustments compute, and the ways into and out of them."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._fill import check_range
from tf_plugin.image._ops.one_axis import to_pixels

_SUMMED_IN_FLOAT32 = frozenset({tf.uint8, tf.float16, tf.bfloat16, tf.float32})


def sum_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype in which pixels are weighed. A sum of wide integers needs more than float32."""
    return tf.float32 if dtype in _SUMMED_IN_FLOAT32 else tf.float64


def truncated(values: tf.Tensor, dtype: tf.DType, steps: int) -> tf.Tensor:
    """Casts floats that took so many `steps` to compute. Integers truncate and saturate.

    A value that only rounding keeps below an integer becomes that integer, or flat regions would
    darken. float32 must hold values of a byte's size.
    """
    if not dtype.is_integer:
        return tf.cast(values, dtype)
    slack = (steps + 8) * 2.0**-17 if values.dtype == tf.float32 else 2.0**-14
    return to_pixels(values + tf.sign(values) * slack, dtype, round_integers=False)


def as_constant(value: Any, images: tf.Tensor, dtype: tf.DType) -> Any:
    """`constant_values` in `dtype`. One that the images cannot hold is refused if it is known."""
    is_tensor = _arguments.holds_tensors(value)
    if is_tensor:
        value = tf.convert_to_tensor(value, name="constant_values")
    known = tf.get_static_value(value) if is_tensor else np.asarray(value)
    if known is not None:
        if known.dtype.kind in "OSUc":
            raise TypeError(f"`constant_values` must be real; got {value!r}")
        check_range([known.min(initial=0), known.max(initial=0)], images.dtype, "constant_values")
    if not is_tensor:
        return known.astype(dtype.as_numpy_dtype)
    saturates = dtype.is_integer and value.dtype != tf.bool
    return tf.saturate_cast(value, dtype) if saturates else tf.cast(value, dtype)
