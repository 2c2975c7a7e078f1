"""Converts and checks arguments, the same way for the native and portable forms.

Error types are those of tensorflow-addons, so that existing `except` clauses keep working.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _compat

INTERPOLATIONS = ("nearest", "bilinear")
FILL_MODES = ("constant", "nearest", "reflect", "wrap")
IMAGE_DTYPES = (tf.uint8, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float32, tf.float64)
MAX_SIDE = 2**24


def invalid_argument(message: str) -> Exception:
    return tf.errors.InvalidArgumentError(None, None, message)


def checked_at_run_time(value: tf.Tensor, valid: tf.Tensor, message: str) -> tf.Tensor:
    if _compat.tracing_for_xla():  # Compiled code cannot raise.
        return value
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(valid), [message, value])]):
        return tf.identity(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value.lower()


def as_float32(value: Any, name: str) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float32, name=name), tf.float32)


def as_rows(
    value: tf.Tensor, name: str, row_shape: Sequence[int], error: type[Exception] = ValueError
) -> tf.Tensor:
    """Takes one value of `row_shape` or a batch of them, and returns a batch."""
    rank = value.shape.rank
    expected = f"`{name}` must have shape {list(row_shape)} or {['batch', *row_shape]}".replace(
        "'", ""
    )
    if rank not in (len(row_shape), len(row_shape) + 1):
        raise error(f"{expected}; got {'an unknown rank' if rank is None else value.shape}")
    rows = tf.expand_dims(value, 0) if rank == len(row_shape) else value
    if not rows.shape[1:].is_compatible_with(row_shape):
        raise invalid_argument(f"{expected}; got {value.shape}")
    if rows.shape[1:].is_fully_defined():
        return rows
    return tf.ensure_shape(rows, [None, *row_shape], name=f"{name}_shape")


def check_one_for_each_image(rows: tf.Tensor, name: str, images: tf.Tensor) -> None:
    count, batch = rows.shape[0], images.shape[0]
    if count not in (None, 1, batch) and batch is not None:
        raise invalid_argument(
            f"`{name}` must have one entry, or one for each of the {batch} images; got {count}"
        )


def as_image_batch(images: Any) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Returns the images with rank 4, and a function that gives a result their first rank."""
    images = tf.convert_to_tensor(images, name="images")
    if images.dtype not in IMAGE_DTYPES:
        names = ", ".join(dtype.name for dtype in IMAGE_DTYPES)
        raise TypeError(f"`images` must be one of {names}; got {images.dtype.name}")
    expected = "`images` must be [height, width], with optional channels and then batch"
    rank = images.shape.rank
    if rank is None:
        rank = tf.rank(images)
        rank = checked_at_run_time(rank, (rank >= 2) & (rank <= 4), f"{expected}; got rank")
        before, after = tf.cast(rank < 4, tf.int32), tf.cast(rank < 3, tf.int32)
        shape = tf.pad(tf.shape(images), [[before, after]], constant_values=1)
        batch = tf.ensure_shape(tf.reshape(images, shape), [None] * 4)
        return batch, lambda result: tf.reshape(result, tf.shape(result)[before : 4 - after])
    if not 2 <= rank <= 4:
        raise ValueError(f"{expected}; got shape {images.shape}")
    added = {2: [0, 3], 3: [0], 4: []}[rank]
    for axis in added:
        images = tf.expand_dims(images, axis)
    if any(side is not None and side > MAX_SIDE for side in images.shape[1:3]):
        raise invalid_argument(
            f"`images` must have a height and width of at most {MAX_SIDE}; got {images.shape[1:3]}"
        )
    return images, lambda result: tf.squeeze(result, added) if added else result


def dimensions(tensor: tf.Tensor) -> list[Any]:
    """Each dimension as an int where it is known, else as a tensor."""
    if tensor.shape.is_fully_defined():
        return tensor.shape.as_list()
    dynamic = tf.shape(tensor)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def as_output_shape(output_shape: Any, images: tf.Tensor) -> tf.Tensor:
    if output_shape is None:
        return tf.convert_to_tensor(dimensions(images)[1:3], tf.int32)
    size = tf.convert_to_tensor(output_shape, dtype_hint=tf.int64, name="output_shape")
    if not size.dtype.is_integer:
        raise TypeError(f"`output_shape` must hold integers; got {size.dtype.name}")
    if not size.shape.is_compatible_with([2]):
        raise ValueError(f"`output_shape` must hold a height and a width; got shape {size.shape}")
    message = f"`output_shape` must be from 1 to {MAX_SIDE}; got"
    known = tf.get_static_value(size)
    if known is None:
        wide = tf.cast(size, tf.int64)
        size = checked_at_run_time(size, (wide >= 1) & (wide <= MAX_SIDE), message)
        return tf.cast(size, tf.int32)
    if known.min() < 1 or known.max() > MAX_SIDE:
        raise invalid_argument(f"{message} {known.tolist()}")
    return tf.constant(known, tf.int32)


def as_fill(fill_value: Any, images: tf.Tensor) -> tf.Tensor:
    """The fill in the images' dtype: a scalar, or a value for each channel."""
    dtype = images.dtype
    message = f"`fill_value` must be within the range of the images' {dtype.name}; got"
    if any(map(tf.is_tensor, tf.nest.flatten(fill_value))) or hasattr(fill_value, "trainable"):
        fill = tf.convert_to_tensor(fill_value, name="fill_value")
        if fill.dtype != dtype:
            fill = _cast_fill(fill, dtype, message)
    else:
        values = np.asarray(fill_value)
        if values.dtype.kind in "OSUc":
            raise TypeError(f"`fill_value` must be a real number; got {fill_value!r}")
        if not all(_fits(value, dtype) for value in values.ravel().tolist()):
            raise ValueError(f"{message} {fill_value!r}")
        fill = tf.constant(values.astype(dtype.as_numpy_dtype))
    if not (fill.shape.is_compatible_with([]) or fill.shape.is_compatible_with(images.shape[3:])):
        raise ValueError(
            "`fill_value` must be a scalar or have one value for each of the "
            f"{images.shape[3]} channels; got shape {fill.shape}"
        )
    return fill


def _fits(value: float, dtype: tf.DType) -> bool:
    if dtype.is_floating:
        return not np.isfinite(value) or abs(value) <= float(dtype.max)
    return bool(int(dtype.min) <= value <= int(dtype.max))


def _cast_fill(fill: tf.Tensor, dtype: tf.DType, message: str) -> tf.Tensor:
    known = tf.get_static_value(fill)
    if known is not None:
        if not all(_fits(value, dtype) for value in np.ravel(known).tolist()):
            raise ValueError(f"{message} {known}")
        return tf.cast(fill, dtype)
    wide = tf.cast(fill, tf.float64)
    valid = (wide >= float(dtype.min)) & (wide <= float(dtype.max))
    if dtype.is_floating:
        return tf.cast(checked_at_run_time(fill, valid | ~tf.math.is_finite(wide), message), dtype)
    return tf.saturate_cast(checked_at_run_time(fill, valid, message), dtype)
