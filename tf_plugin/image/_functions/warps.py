"""The public warps."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._functions import eager_warp, matrices
from tf_plugin.image._functions.checked_warp import Warp
from tf_plugin.image._functions.eager_warp import known_rows
from tf_plugin.image._ops import translation
from tf_plugin.image._symbolic import takes_keras_tensors, with_get_concrete_function


@takes_keras_tensors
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
    antialias: bool = False,
) -> tf.Tensor:
    """Warps images by projective transforms.

    A transform `[t0, ..., t7]` maps output coordinates to input coordinates. The output pixel in
    column x and row y shows the input at column `(t0*x + t1*y + t2) / k` and row
    `(t3*x + t4*y + t5) / k`, where `k = t6*x + t7*y + 1`. Pixel centres are at integers, and
    (0, 0) is the top left pixel.

    For floating-point images, the result has exact gradients with respect to the images, the
    transforms and the fill value.

    Args:
        images: `[batch, height, width, channels]`, `[height, width, channels]` or
            `[height, width]`. The dtype is bool, uint8, int8, uint16, int16, int32, int64,
            float16, bfloat16, float32 or float64.
        transforms: `[8]` or `[1, 8]` to warp all images alike, or `[batch, 8]`.
        interpolation: "nearest", "bilinear" or "bicubic" (Catmull-Rom, which can overshoot).
        fill_mode: What lies beyond the edge: "constant" (`fill_value`), "nearest" (the edge
            pixel), "reflect" (a reflection that repeats the edge pixel), "mirror" (one that does
            not) or "wrap" (the opposite side of the image).
        output_shape: The `[height, width]` of the result. The default is that of the input.
        name: The name scope of the ops.
        fill_value: The value beyond the edge for the "constant" mode: a scalar, or one value for
            each channel. It must be within the range of the images' dtype.
        round_integers: Whether to round integer results. By default they truncate towards zero.
        antialias: Whether to widen the filter where the warp shrinks the image, so that fine
            detail is averaged. "nearest" then averages over a box.

    Returns:
        The warped images, with the rank and dtype of `images`.

    Raises:
        TypeError: If the images' dtype is not supported.
        ValueError: If an argument has the wrong rank, an option is unknown, or the images' dtype
            cannot hold `fill_value`.
        tf.errors.InvalidArgumentError: If a transform does not have 8 entries, there is neither
            one transform nor one for each image, or `output_shape` is not from 1 to 2^24.

    Examples:
        Each output pixel reads the input half a pixel to its right. The last blends with the fill.

        >>> half_a_pixel = [1, 0, 0.5, 0, 1, 0, 0, 0]
        >>> tf_plugin.image.transform([[10.0, 20.0, 30.0]], half_a_pixel, "bilinear").numpy()
        array([[15., 25., 15.]], dtype=float32)
    """
    options = fill_value, interpolation, fill_mode, round_integers, antialias
    quick = eager_warp.warp(images, lambda *_: known_rows(transforms), output_shape, *options)
    if quick is not None:
        return quick
    with tf.name_scope(name or "transform"):
        warp = Warp(images, output_shape, *options)
        rows = _arguments.as_rows(transforms, "transforms", [8])
        return warp.run(rows, "transforms", translation.of_transforms(_known_constant(transforms)))


@takes_keras_tensors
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
    antialias: bool = False,
) -> tf.Tensor:
    """Rotates images counter-clockwise.

    For floating-point images, the result has exact gradients with respect to the images, the
    angles and the fill value.

    Args:
        images: `[batch, height, width, channels]`, `[height, width, channels]` or
            `[height, width]`. The dtype is bool, uint8, int8, uint16, int16, int32, int64,
            float16, bfloat16, float32 or float64.
        angles: The angle in radians: a scalar, or `[batch]` with one for each image. An angle
            within float32's rounding of a multiple of pi/2 gives an exact quarter turn.
        interpolation: "nearest", "bilinear" or "bicubic" (Catmull-Rom, which can overshoot).
        fill_mode: What lies beyond the edge: "constant" (`fill_value`), "nearest" (the edge
            pixel), "reflect" (a reflection that repeats the edge pixel), "mirror" (one that does
            not) or "wrap" (the opposite side of the image).
        name: The name scope of the ops.
        fill_value: The value beyond the edge for the "constant" mode: a scalar, or one value for
            each channel. It must be within the range of the images' dtype.
        expand: Whether to enlarge the output so that it holds all of every rotated image. Each
            image is then in the middle of the output, and `center` is ignored.
        center: The point to rotate about, as `[x, y]` or `[batch, 2]`. x is the column, y is the
            row, and (0, 0) is the centre of the top left pixel. The default is the image's centre.
        round_integers: Whether to round integer results. By default they truncate towards zero.
        antialias: As in `transform`. A rotation does not shrink, so the result is the same.

    Returns:
        The rotated images, with the rank and dtype of `images`. They keep their height and width
        unless `expand` is true.

    Raises:
        TypeError: If the images' dtype is not supported.
        ValueError: If an argument has the wrong rank, an option is unknown, or the images' dtype
            cannot hold `fill_value`.
            With `expand=True`, also if a constant angle is not finite, or if the angles are not
            constant under XLA.
        tf.errors.InvalidArgumentError: If there is neither one angle nor one for each image.

    Examples:
        >>> tf_plugin.image.rotate([[1, 2, 3], [4, 5, 6]], np.pi / 2, expand=True).numpy()
        array([[3, 6],
               [2, 5],
               [1, 4]], dtype=int32)
    """
    options = fill_value, interpolation, fill_mode, round_integers, antialias
    if expand is False and center is None:
        rows_for = functools.partial(matrices.rotations_in_numpy, angles)
        if (quick := eager_warp.warp(images, rows_for, None, *options)) is not None:
            return quick
    with tf.name_scope(name or "rotate"):
        warp = Warp(images, None, *options)
        _, height, width, _ = _arguments.dimensions(warp.batch)
        rows = matrices.rotations(angles, height, width)
        if _checks.flag("expand", expand):
            input_middle, warp.size = _middle(warp.size), _expanded_size(angles, height, width)
            rows = matrices.pivoted(rows, _middle(warp.size), input_middle)
        elif center is not None:
            pivot = _arguments.as_rows(center, "center", [2])
            for argument, value in ("angles", rows), ("center", pivot):
                _arguments.check_one_for_each_image(value, argument, warp.batch)
            rows = matrices.pivoted(rows, pivot, pivot)
        return warp.run(rows, "angles")


@with_get_concrete_function
@takes_keras_tensors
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
    """Moves images right by dx pixels and down by dy pixels.

    For floating-point images, the result has exact gradients with respect to the images, the
    translations and the fill value.

    Args:
        images: `[batch, height, width, channels]`, `[height, width, channels]` or
            `[height, width]`. The dtype is bool, uint8, int8, uint16, int16, int32, int64,
            float16, bfloat16, float32 or float64.
        translations: `[dx, dy]` in pixels, or `[batch, 2]` with one pair for each image. They may
            be negative or fractional.
        interpolation: "nearest", "bilinear" or "bicubic" (Catmull-Rom, which can overshoot).
        fill_mode: What lies beyond the edge: "constant" (`fill_value`), "nearest" (the edge
            pixel), "reflect" (a reflection that repeats the edge pixel), "mirror" (one that does
            not) or "wrap" (the opposite side of the image).
        name: The name scope of the ops.
        fill_value: The value beyond the edge for the "constant" mode: a scalar, or one value for
            each channel. It must be within the range of the images' dtype.
        round_integers: Whether to round integer results. By default they truncate towards zero.

    Returns:
        The moved images, with the shape and dtype of `images`.

    Raises:
        TypeError: If the images' dtype is not supported, or `translations` has the wrong rank.
        ValueError: If `images` has the wrong rank, an option is unknown, or the images' dtype
            cannot hold `fill_value`.
        tf.errors.InvalidArgumentError: If a translation is not two numbers, or there is neither
            one translation nor one for each image.

    Examples:
        >>> tf_plugin.image.translate([[1, 2, 3]], [1, 0]).numpy().tolist()
        [[0, 1, 2]]
        >>> tf_plugin.image.translate([[1, 2, 3]], [1, 0], fill_mode="wrap").numpy().tolist()
        [[3, 1, 2]]
    """
    options = fill_value, interpolation, fill_mode, round_integers
    quick = eager_warp.warp(
        images, lambda *_: matrices.translations_in_numpy(translations), None, *options
    )
    if quick is not None:
        return quick
    with tf.name_scope(name or "translate"):
        warp = Warp(images, None, *options)
        rows = matrices.translations_to_projective_transforms(translations)
        shift = translation.of_translations(_known_constant(translations), rows)
        return warp.run(rows, "translations", shift)


@takes_keras_tensors
def translate_xy(image: Any, translate_to: Any, replace: Any) -> tf.Tensor:
    """Moves an image right and down, with nearest interpolation and a constant fill.

    Args:
        image: `[height, width, channels]`, `[height, width]` or
            `[batch, height, width, channels]`, in any dtype that `transform` takes.
        translate_to: `[dx, dy]`, the number of pixels to move right and down, or `[batch, 2]`.
        replace: The value of the pixels that are left empty: a scalar, or one for each channel.

    Returns:
        A tensor with the shape and dtype of `image`.

    Raises:
        ValueError: If `image` does not have rank 2, 3 or 4, or its dtype cannot hold `replace`.

    Examples:
        >>> tf_plugin.image.translate_xy([[1, 2], [3, 4]], [0, 1], replace=9).numpy().tolist()
        [[9, 9], [1, 2]]
    """
    return translate(image, translate_to, fill_value=replace)


@takes_keras_tensors
def shear_x(image: Any, level: Any, replace: Any) -> tf.Tensor:
    """Shears an image horizontally, with nearest interpolation and a constant fill.

    Args:
        image: `[height, width, channels]`, `[height, width]` or
            `[batch, height, width, channels]`, in any dtype that `transform` takes.
        level: The slope: a scalar, or one for each image. Row y moves left by `level * y` pixels,
            so the top row stays in place.
        replace: The value of the pixels that are left empty: a scalar, or one for each channel.

    Returns:
        A tensor with the shape and dtype of `image`.

    Raises:
        ValueError: If `image` does not have rank 2, 3 or 4, or its dtype cannot hold `replace`.

    Examples:
        >>> tf_plugin.image.shear_x([[1, 2, 3], [4, 5, 6]], 1.0, replace=0).numpy().tolist()
        [[1, 2, 3], [5, 6, 0]]
    """
    return transform(image, matrices.affine(1, _levels(level), 0, 0, 1, 0), fill_value=replace)


@takes_keras_tensors
def shear_y(image: Any, level: Any, replace: Any) -> tf.Tensor:
    """Shears an image vertically, with nearest interpolation and a constant fill.

    Args:
        image: `[height, width, channels]`, `[height, width]` or
            `[batch, height, width, channels]`, in any dtype that `transform` takes.
        level: The slope: a scalar, or one for each image. Column x moves up by `level * x`
            pixels, so the left column stays in place.
        replace: The value of the pixels that are left empty: a scalar, or one for each channel.

    Returns:
        A tensor with the shape and dtype of `image`.

    Raises:
        ValueError: If `image` does not have rank 2, 3 or 4, or its dtype cannot hold `replace`.

    Examples:
        >>> tf_plugin.image.shear_y([[1, 2], [3, 4]], 1.0, replace=0).numpy().tolist()
        [[1, 4], [3, 0]]
    """
    return transform(image, matrices.affine(1, 0, 0, _levels(level), 1, 0), fill_value=replace)


def _levels(level: Any) -> tf.Tensor:
    return _arguments.as_rows(level, "level", [])


def _known_constant(value: Any) -> Any:
    """The value as an array if it is known now and no gradient can be asked for, else None."""
    if not _arguments.holds_tensors(value):
        return np.asarray(value, np.float32)
    if tf.is_symbolic_tensor(value) and not graphs.tape_is_recording():
        return tf.get_static_value(value)
    return None


def _middle(size: tf.Tensor) -> tf.Tensor:
    return (tf.cast(size[None, ::-1], tf.float32) - 1) / 2


def _expanded_size(angles: Any, height: Any, width: Any) -> tf.Tensor:
    angles = _arguments.as_float32(angles, "angles")
    known = tf.get_static_value(angles)
    if known is not None and not np.isfinite(known).all():
        raise ValueError(f"`angles` must be finite with `expand=True`; got {known}")
    if known is None and graphs.tracing_for_xla():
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
