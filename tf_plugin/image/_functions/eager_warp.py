"""A short cut for eager warps on the CPU, where checking the arguments would cost more than the op.

It halves the time of rotating one 224x224 photo. It takes only calls that it knows to be valid.
`Warp` has the rest, and so all of the errors.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image import _arguments
from tf_plugin.image._fill import as_fill
from tf_plugin.image._ops.declarations import WARP

_PLAIN = frozenset({str, bool, int, float})
_DTYPES = frozenset(_arguments.IMAGE_DTYPES) - {tf.bool}


@functools.lru_cache(maxsize=256, typed=True)
def _settings(
    dtype: tf.DType, spelling: str, fill_value: float, *sampling: Any
) -> tuple[dict[str, Any], tf.Tensor]:
    """The op's attributes and fill. The fill's `spelling` keeps the two zeros apart."""
    attributes = _arguments.as_sampling(*sampling)._asdict()
    return attributes, as_fill(fill_value, tf.zeros([0, 0, 0, 1], dtype))


@functools.lru_cache(maxsize=256)
def _integers(value: int | tuple[int, int]) -> tf.Tensor:
    return tf.constant(value, tf.int32)


def _is_size(size: Any) -> bool:
    return (
        isinstance(size, tuple | list)
        and len(size) == 2
        and all(type(side) is int and 0 < side <= _arguments.MAX_SIDE for side in size)
    )


def warp(
    images: Any, rows_for: Callable[[int, int], Any], output_shape: Any, *options: Any
) -> tf.Tensor | None:
    """The warped images, or None if the call needs `Warp`.

    `rows_for(height, width)` gives float32 transforms of rank 2, or None. `options` are the fill
    value and then the arguments of `as_sampling`.
    """
    if not (tf.executing_eagerly() and _PLAIN.issuperset(map(type, options))):
        return None
    if not (_native.native_allowed() and _native.target_device_type() == "CPU"):
        return None
    if isinstance(images, np.ndarray):
        images = tf.convert_to_tensor(images)
    if not isinstance(images, tf.Tensor) or images.dtype not in _DTYPES:
        return None
    shape = images.shape.as_list() if images.shape.rank in _arguments.ADDED_AXES else []
    batch, *size = shape[:3] if len(shape) == 4 else (1, *shape[:2])
    if not (_is_size(size) and (output_shape is None or _is_size(output_shape))):
        return None
    attributes, fill = _settings(images.dtype, str(options[0]), *options)
    rows = rows_for(*size)
    if rows is None or rows.shape[0] not in (1, batch):
        return None
    # Raw ops, since the checks of their wrappers cost as much as warping a small image.
    added = _arguments.ADDED_AXES[len(shape)]
    for axis in added:
        images = tf.raw_ops.ExpandDims(input=images, axis=_integers(axis))
    output_size = _integers(tuple(output_shape or size))
    warped = WARP.native(images, rows, output_size, fill, **attributes)
    return tf.raw_ops.Squeeze(input=warped, axis=added) if added else warped


def known_rows(transforms: Any) -> Any:
    """`transforms` for `warp`, or None."""
    is_float32 = isinstance(transforms, tf.Tensor) and transforms.dtype == tf.float32
    if is_float32 and transforms.shape[1:] == [8]:
        return transforms
    return _arguments.untracked_rows(transforms, 8)
