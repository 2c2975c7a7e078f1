"""Converts and checks arguments, the same way for the native and portable forms.

Error types are those of tensorflow-addons, so that existing `except` clauses keep working.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs

INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
FILL_MODES = ("constant", "nearest", "reflect", "wrap", "mirror")
IMAGE_DTYPES = (
    *(tf.bool, tf.uint8, tf.int8, tf.uint16, tf.int16, tf.int32, tf.int64),
    *(tf.float16, tf.bfloat16, tf.float32, tf.float64),
)
ADDED_AXES = {2: [0, 3], 3: [0], 4: []}  # Those that give images of each rank the rank 4.
MAX_SIDE = 2**24
_BETWEEN_DRAWS = 715_827_883  # Sets them far from the seeds that users give.


class Sampling(NamedTuple):
    """The attributes of the sampling ops."""

    interpolation: str
    fill_mode: str
    round_integers: bool = False
    antialias: bool = False


def as_sampling(
    interpolation: Any, fill_mode: Any, round_integers: Any = False, antialias: Any = False
) -> Sampling:
    return Sampling(
        choice("interpolation", interpolation, INTERPOLATIONS),
        choice("fill_mode", fill_mode, FILL_MODES),
        _checks.flag("round_integers", round_integers),
        _checks.flag("antialias", antialias),
    )


def holds_tensors(value: Any) -> bool:
    """False for plain numbers and arrays, which no gradient can flow to."""
    if isinstance(value, int | float | np.ndarray | np.generic):
        return False
    return any(tf.is_tensor(x) or hasattr(x, "trainable") for x in tf.nest.flatten(value))


def invalid_argument(message: str) -> Exception:
    return tf.errors.InvalidArgumentError(None, None, message)


def checked_finite(value: tf.Tensor, name: str) -> tf.Tensor:
    """For an argument of which one NaN or infinity would spoil the whole result."""
    message = f"`{name}` must be finite; got NaN or infinity"
    return graphs.after(graphs.require(tf.math.is_finite(value), message), value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """In any case, as in tensorflow-addons."""
    return _checks.choice(name, value.lower() if isinstance(value, str) else value, choices)


def seed_of_draw(seed: int | None, index: int) -> int | None:
    """The seed for one of a function's several calls of `tf.random.uniform`.

    Eager calls with one seed share a stream. In a graph they would all draw the same numbers.
    """
    return seed if seed is None or tf.executing_eagerly() else seed + index * _BETWEEN_DRAWS


def as_float32(value: Any, name: str) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float32, name=name), tf.float32)


def untracked_array(value: Any) -> Any:
    """The value in float32 NumPy if the call is eager and no gradient can flow to it, else None.

    A few numbers are worked on far sooner there than by eager ops.
    """
    if not tf.executing_eagerly():
        return None
    if holds_tensors(value):
        if graphs.tape_is_recording() or not isinstance(value, tf.Tensor):
            return None
        value = value.numpy()
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.kind in "iuf" else None


def untracked_rows(value: Any, width: int) -> Any:
    """As `untracked_array`, for one row or a batch. The result is a batch."""
    known = untracked_array(value)
    valid = known is not None and known.ndim in (1, 2) and known.shape[-1] == width
    return known.reshape(-1, width) if valid else None


def as_floating(value: Any, name: str) -> tf.Tensor:
    """float64 stays as it is, and anything else becomes float32."""
    value = tf.convert_to_tensor(value, name=name)
    return value if value.dtype == tf.float64 else tf.cast(value, tf.float32)


def with_shape(
    value: tf.Tensor,
    name: str,
    shape: Sequence[Any],
    expected: str,
    error: Callable[[str], Exception] = invalid_argument,
) -> tf.Tensor:
    """Checks now what is known of the shape, and the rest at run time."""
    if not value.shape.is_compatible_with(shape):
        raise error(f"`{name}` must have shape {expected}; got {value.shape}")
    if value.shape.is_subtype_of(tf.TensorShape(shape)):
        return value
    return tf.ensure_shape(value, shape, name=f"{name}_shape")


def as_rows(
    value: Any,
    name: str,
    row_shape: Sequence[int],
    convert: Callable[[Any, str], tf.Tensor] = as_float32,
    error: type[Exception] = ValueError,
) -> tf.Tensor:
    """Takes one value of `row_shape` or a batch of them, and returns a batch."""
    value = convert(value, name)
    rank = value.shape.rank
    shapes = f"{list(row_shape)} or [{', '.join(map(str, ['batch', *row_shape]))}]"
    if rank not in (len(row_shape), len(row_shape) + 1):
        got = "an unknown rank" if rank is None else value.shape
        raise error(f"`{name}` must have shape {shapes}; got {got}")
    rows = tf.expand_dims(value, 0) if rank == len(row_shape) else value
    return with_shape(rows, name, [None, *row_shape], shapes)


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
        checks = graphs.require((rank >= 2) & (rank <= 4), f"{expected}; got rank", rank)
        rank = graphs.after(checks, rank)
        before, after = tf.cast(rank < 4, tf.int32), tf.cast(rank < 3, tf.int32)
        shape = tf.pad(tf.shape(images), [[before, after]], constant_values=1)
        batch = tf.ensure_shape(tf.reshape(images, shape), [None] * 4)
        return batch, lambda result: tf.reshape(result, tf.shape(result)[before : 4 - after])
    if not 2 <= rank <= 4:
        raise ValueError(f"{expected}; got shape {images.shape}")
    added = ADDED_AXES[rank]
    for axis in added:
        images = tf.expand_dims(images, axis)
    _, height, width, _ = images.shape.as_list()
    if max(height or 0, width or 0) > MAX_SIDE:
        raise invalid_argument(
            f"`images` must have a height and width of at most {MAX_SIDE}; got {images.shape[1:3]}"
        )
    return images, lambda result: tf.squeeze(result, added) if added else result


def dimensions(tensor: tf.Tensor) -> list[Any]:
    """Each dimension as an int where it is known, else as a tensor."""
    known = tensor.shape.as_list()
    if None not in known:
        return known
    dynamic = tf.shape(tensor)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(known)]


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
        checks = graphs.require((wide >= 1) & (wide <= MAX_SIDE), message, size)
        return tf.cast(graphs.after(checks, size), tf.int32)
    if known.min() < 1 or known.max() > MAX_SIDE:
        raise invalid_argument(f"{message} {known.tolist()}")
    return tf.constant(known, tf.int32)
