"""Converts and checks arguments, the same way for the native and portable forms.

Error types are those of tensorflow-addons, so that existing `except` clauses keep working.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import tensorflow as tf

from tf_plugin import _checks, _graph

INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
FILL_MODES = ("constant", "nearest", "reflect", "wrap", "mirror")
IMAGE_DTYPES = (
    *(tf.bool, tf.uint8, tf.int8, tf.uint16, tf.int16, tf.int32, tf.int64),
    *(tf.float16, tf.bfloat16, tf.float32, tf.float64),
)
ADDED_AXES = {2: [0, 3], 3: [0], 4: []}  # Those that give images of each rank the rank 4.
MAX_SIDE = 2**24


Function = TypeVar("Function", bound=Callable[..., Any])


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


class _Traceable:
    # A method, because `tf.function` would copy a function's attribute over its own.
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.__signature__ = inspect.signature(function)
        self._function = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def get_concrete_function(self, *arguments: Any, **keywords: Any) -> Any:
        return tf.function(self._function).get_concrete_function(*arguments, **keywords)


def with_get_concrete_function(function: Function) -> Function:
    """For what was a `tf.function`. A real one would cache a form across `portable()` and XLA."""
    return cast(Function, _Traceable(function))


def holds_tensors(value: Any) -> bool:
    """False for plain numbers and arrays, which no gradient can flow to."""
    if isinstance(value, int | float | np.ndarray | np.generic):
        return False
    return any(tf.is_tensor(x) or hasattr(x, "trainable") for x in tf.nest.flatten(value))


def invalid_argument(message: str) -> Exception:
    return tf.errors.InvalidArgumentError(None, None, message)


def checked_at_run_time(value: tf.Tensor, valid: tf.Tensor, message: str) -> tf.Tensor:
    if _graph.tracing_for_xla():  # Compiled code cannot raise.
        return value
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(valid), [message, value])]):
        return tf.identity(value)


def checked_finite(value: tf.Tensor, name: str) -> tf.Tensor:
    """For an argument of which one NaN or infinity would spoil the whole result."""
    if _graph.tracing_for_xla():
        return value
    finite = tf.reduce_all(tf.math.is_finite(value))
    message = f"`{name}` must be finite; got NaN or infinity"
    with tf.control_dependencies([tf.debugging.Assert(finite, [message])]):
        return tf.identity(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """In any case, as in tensorflow-addons."""
    return _checks.choice(name, value.lower() if isinstance(value, str) else value, choices)


def plain_numbers(name: str, value: Any) -> Any:
    """A number or a tuple of them, which a layer's config can hold."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise TypeError(f"`{name}` must be a number, or one for each channel; got {value!r}")
    return tuple(array.tolist()) if array.ndim else array.item()


def as_float32(value: Any, name: str) -> tf.Tensor:
    value = tf.convert_to_tensor(value, dtype_hint=tf.float32, name=name)
    return value if value.dtype == tf.float32 else tf.cast(value, tf.float32)


def untracked_array(value: Any) -> Any:
    """The value in float32 NumPy if the call is eager and no gradient can flow to it, else None.

    A few numbers are worked on far sooner there than by eager ops.
    """
    if not tf.executing_eagerly():
        return None
    if holds_tensors(value):
        if _graph.tape_is_recording() or not isinstance(value, tf.Tensor):
            return None
        value = value.numpy()
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.kind in "iuf" else None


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
    value: tf.Tensor, name: str, row_shape: Sequence[int], error: type[Exception] = ValueError
) -> tf.Tensor:
    """Takes one value of `row_shape` or a batch of them, and returns a batch."""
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
        rank = checked_at_run_time(rank, (rank >= 2) & (rank <= 4), f"{expected}; got rank")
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
        size = checked_at_run_time(size, (wide >= 1) & (wide <= MAX_SIDE), message)
        return tf.cast(size, tf.int32)
    if known.min() < 1 or known.max() > MAX_SIDE:
        raise invalid_argument(f"{message} {known.tolist()}")
    return tf.constant(known, tf.int32)


def as_output_size(output_size: Any) -> tuple[int, int] | None:
    """A layer's (height, width), which its config can hold."""
    if output_size is None:
        return None
    size = np.asarray(output_size)
    if size.shape != (2,) or size.dtype.kind not in "iu" or size.min() < 1:
        raise ValueError(f"`output_size` must be two positive integers; got {output_size!r}")
    if size.max() > MAX_SIDE:
        raise ValueError(f"`output_size` must be at most {MAX_SIDE}; got {output_size!r}")
    return tuple(size.tolist())
