"""The public warps."""

from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments, _matrices
from tf_plugin.image._warp import warp


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: Any = None,
    name: str | None = None,
    fill_value: Any = 0.0,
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
        interpolation: "nearest" or "bilinear".
        fill_mode: What lies beyond the edge: "constant", "nearest", "reflect" or "wrap".
        output_shape: `[height, width]`; by default the input's.
        name: The name scope of the ops.
        fill_value: The constant beyond the edge: a scalar, or one value for each channel.

    Returns:
        Images of the input's rank and dtype.
    """
    with tf.name_scope(name or "transform"):
        batch, restore_rank = _arguments.as_image_batch(images)
        rows = _arguments.as_rows(
            _arguments.as_float32(transforms, "transforms"), "transforms", [8]
        )
        _arguments.check_one_for_each_image(rows, "transforms", batch)
        return restore_rank(_warp(batch, rows, interpolation, fill_mode, output_shape, fill_value))


def rotate(
    images: Any,
    angles: Any,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: Any = 0.0,
) -> tf.Tensor:
    """Turns images counter-clockwise about their centre.

    `angles` is in radians: a scalar, or one for each image. The rest is as for `transform`.

    >>> rotate([[1, 2], [3, 4]], 1.5708).numpy().tolist()
    [[2, 4], [1, 3]]
    """
    with tf.name_scope(name or "rotate"):
        batch, restore_rank = _arguments.as_image_batch(images)
        _, height, width, _ = _arguments.dimensions(batch)
        rows = _matrices.angles_to_projective_transforms(angles, height, width)
        _arguments.check_one_for_each_image(rows, "angles", batch)
        return restore_rank(_warp(batch, rows, interpolation, fill_mode, None, fill_value))


def translate(
    images: Any,
    translations: Any,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: Any = 0.0,
) -> tf.Tensor:
    """Moves images right by dx and down by dy.

    `translations` is `[dx, dy]`, or one such pair for each image. The rest is as for `transform`.

    >>> translate([[1, 2, 3]], [1, 0]).numpy().tolist()
    [[0, 1, 2]]
    """
    with tf.name_scope(name or "translate"):
        batch, restore_rank = _arguments.as_image_batch(images)
        rows = _matrices.translations_to_projective_transforms(translations)
        _arguments.check_one_for_each_image(rows, "translations", batch)
        return restore_rank(_warp(batch, rows, interpolation, fill_mode, None, fill_value))


def _warp(
    batch: tf.Tensor,
    transforms: tf.Tensor,
    interpolation: str,
    fill_mode: str,
    output_shape: Any,
    fill_value: Any,
) -> tf.Tensor:
    return warp(
        batch,
        transforms,
        _arguments.as_output_shape(output_shape, batch),
        _arguments.as_fill(fill_value, batch),
        _arguments.choice("interpolation", interpolation, _arguments.INTERPOLATIONS),
        _arguments.choice("fill_mode", fill_mode, _arguments.FILL_MODES),
    )
