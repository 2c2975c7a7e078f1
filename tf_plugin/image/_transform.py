"""The public warps."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks, _graph
from tf_plugin.image import _arguments, _matrices, _shift
from tf_plugin.image._warp import Warp


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: Any = None,
    name: str | None = None,
    fill_value: Any = 0.0,
    *,
    round_integers: bool = False,
) -> tf.Tensor:
    """Resamples images through projective transforms.

    Pixel centres are at integers, and (0, 0) is the top left. The output pixel in column x and
    row y shows the input at column `(t0*x + t1*y + t2) / k` and row `(t3*x + t4*y + t5) / k`,
    where `k = t6*x + t7*y + 1`.

    >>> transform([[10.0, 20.0, 30.0]], [1, 0, 0.5, 0, 1, 0, 0, 0], "bilinear").numpy().tolist()
    [[15.0, 25.0, 15.0]]

    Args:
        images: `[batch, height, width, channels]`, `[height, width, channels]` or
            `[height, width]`.
        transforms: `[8]` or `[1, 8]` for all images, or `[batch, 8]`.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill_mode: Beyond the edge: "constant", "nearest", "reflect", "wrap" or "mirror".
        output_shape: `[height, width]`; by default the input's.
        name: The name scope of the ops.
        fill_value: The constant beyond the edge: a scalar, or one value for each channel.
        round_integers: Whether integer results are rounded; by default they are truncated.

    Returns:
        Images of the input's rank and dtype.
    """
    with tf.name_scope(name or "transform"):
        warp = Warp(images, interpolation, fill_mode, fill_value, round_integers)
        rows = _arguments.as_rows(
            _arguments.as_float32(transforms, "transforms"), "transforms", [8]
        )
        shift = _shift.of_transforms(_known_constant(transforms))
        return warp.run(warp.one_for_each_image(rows, "transforms"), warp.size(output_shape), shift)


def rotate(
    images: Any,
    angles: Any,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: Any = 0.0,
    *,
    expand: bool = False,
    center: Any = None,
    round_integers: bool = False,
) -> tf.Tensor:
    """Turns images counter-clockwise about their centre.

    `angles` is in radians: a scalar, or one for each image. `center` is another `[x, y]` to turn
    about, or one for each image. `expand` enlarges the output to hold all of every turned image,
    in the middle, so `center` then makes no difference. The rest is as for `transform`.

    >>> rotate([[1, 2], [3, 4]], 1.5708).numpy().tolist()
    [[2, 4], [1, 3]]
    """
    with tf.name_scope(name or "rotate"):
        warp = Warp(images, interpolation, fill_mode, fill_value, round_integers)
        _, height, width, _ = _arguments.dimensions(warp.batch)
        rows = _matrices.angles_to_projective_transforms(angles, height, width)
        rows, size = warp.one_for_each_image(rows, "angles"), warp.size()
        if _checks.flag("expand", expand):
            input_middle, size = _middle(size), _expanded_size(angles, height, width)
            rows = _matrices.pivoted(rows, _middle(size), input_middle)
        elif center is not None:
            pivot = _arguments.as_rows(_arguments.as_float32(center, "center"), "center", [2])
            rows = _matrices.pivoted(rows, warp.one_for_each_image(pivot, "center"), pivot)
        return warp.run(rows, size)


@_arguments.with_get_concrete_function
def translate(
    images: Any,
    translations: Any,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: Any = 0.0,
    *,
    round_integers: bool = False,
) -> tf.Tensor:
    """Moves images right by dx and down by dy.

    `translations` is `[dx, dy]`, or one such pair for each image. The rest is as for `transform`.

    >>> translate([[1, 2, 3]], [1, 0]).numpy().tolist()
    [[0, 1, 2]]
    """
    with tf.name_scope(name or "translate"):
        warp = Warp(images, interpolation, fill_mode, fill_value, round_integers)
        rows = _matrices.translations_to_projective_transforms(translations)
        shift = _shift.of_translations(_known_constant(translations), rows)
        return warp.run(warp.one_for_each_image(rows, "translations"), warp.size(), shift)


def translate_xy(image: Any, translate_to: Any, replace: Any) -> tf.Tensor:
    """`translate` by `[dx, dy]` with nearest interpolation and `replace` as the fill value."""
    return translate(image, translate_to, fill_value=replace)


def shear_x(image: Any, level: Any, replace: Any) -> tf.Tensor:
    """Moves row y left by `level * y`, with nearest interpolation and `replace` as the fill."""
    return transform(image, _matrices.affine(1, _levels(level), 0, 0, 1, 0), fill_value=replace)


def shear_y(image: Any, level: Any, replace: Any) -> tf.Tensor:
    """Moves column x up by `level * x`, with nearest interpolation and `replace` as the fill."""
    return transform(image, _matrices.affine(1, 0, 0, _levels(level), 1, 0), fill_value=replace)


def _levels(level: Any) -> tf.Tensor:
    return _arguments.as_rows(_arguments.as_float32(level, "level"), "level", [])


def _known_constant(value: Any) -> Any:
    """The value as an array if it is known now and no gradient can be asked for, else None."""
    if not _arguments.holds_tensors(value):
        return np.asarray(value, np.float32)
    if tf.is_symbolic_tensor(value) and not _graph.tape_is_recording():
        return tf.get_static_value(value)
    return None


def _middle(size: tf.Tensor) -> tf.Tensor:
    return (tf.cast(size[None, ::-1], tf.float32) - 1) / 2


def _expanded_size(angles: Any, height: Any, width: Any) -> tf.Tensor:
    angles = _arguments.as_float32(angles, "angles")
    known = tf.get_static_value(angles)
    if known is not None and not np.isfinite(known).all():
        raise ValueError(f"`angles` must be finite with `expand=True`; got {known}")
    if known is None and _graph.tracing_for_xla():
        raise ValueError(
            "`angles` must be constant with `expand=True` under XLA: they set the shape"
        )
    # NumPy where it can be, so that the shape is static.
    static = known is not None and isinstance(height, int) and isinstance(width, int)
    if static:
        cos, sin = np.abs(np.cos(known, dtype=float)), np.abs(np.sin(known, dtype=float))
    else:
        angles = _arguments.checked_finite(angles, "angles")
        cos, sin = (tf.abs(f(tf.cast(angles, tf.float64))) for f in (tf.cos, tf.sin))
        height, width = tf.cast(height, tf.float64), tf.cast(width, tf.float64)
    # Less a little, since a float32 right angle is not quite one.
    slack = (height + width) * 1e-6
    sides = [height * cos + width * sin - slack, width * cos + height * sin - slack]
    if static:
        return tf.constant([math.ceil(np.max(side, initial=0)) for side in sides])
    return tf.cast(tf.math.ceil([tf.maximum(tf.reduce_max(side), 0) for side in sides]), tf.int32)
