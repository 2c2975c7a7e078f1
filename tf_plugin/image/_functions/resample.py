"""Sampling at listed points."""

from typing import Any

import tensorflow as tf

from tf_plugin.image import _arguments
from tf_plugin.image._arguments import dimensions, with_shape
from tf_plugin.image._ops.declarations import RESAMPLE
from tf_plugin.image._symbolic import takes_keras_tensors, with_get_concrete_function

_BATCH = "[batch, height, width, channels]"


def _unimplemented(message: str) -> Exception:
    """What the resampler of tensorflow-addons raises for a shape that it does not take."""
    return tf.errors.UnimplementedError(None, None, message)


def _as_images(value: Any, name: str, error: Any = _arguments.invalid_argument) -> tf.Tensor:
    images = tf.convert_to_tensor(value, name=name)
    if images.dtype == tf.bool or images.dtype not in _arguments.IMAGE_DTYPES:
        raise TypeError(f"`{name}` must hold real numbers; got {images.dtype.name}")
    return with_shape(images, name, [None] * 4, _BATCH, error)


def _as_positions(value: Any, name: str, images: tf.Tensor) -> tf.Tensor:
    dtype = tf.float64 if images.dtype == tf.float64 else tf.float32
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype, name=name), dtype)


def _sample(
    images: tf.Tensor, xy: tf.Tensor, fill_mode: str, interpolation: str = "bilinear"
) -> tf.Tensor:
    fill = tf.zeros([], images.dtype)
    return RESAMPLE(images, xy, fill, interpolation=interpolation, fill_mode=fill_mode)


@with_get_concrete_function
@takes_keras_tensors
def resampler(data: Any, warp: Any, name: str | None = None) -> tf.Tensor:
    """Samples images bilinearly at listed (x, y) points, with zeros beyond the edge.

    Args:
        data: `[batch, height, width, channels]` integers or floats.
        warp: `[batch, ..., 2]` points, as (x, y). x is the column, y is the row, and (0, 0) is the
            centre of the top left pixel.
        name: The name scope of the ops.

    Returns:
        `[batch, ..., channels]` samples, in the dtype of `data`.

    Raises:
        TypeError: If the dtype of `data` is bool, or is not supported.
        tf.errors.UnimplementedError: If `data` does not have rank 4, or the last axis of `warp` is
            not 2, as in tensorflow-addons.
        tf.errors.InvalidArgumentError: If the batch sizes differ.

    Examples:
        >>> row = tf.reshape([10.0, 20.0], [1, 1, 2, 1])
        >>> tf_plugin.image.resampler(row, [[[0.25, 0.0], [5.0, 0.0]]]).numpy().tolist()
        [[[12.5], [0.0]]]
    """
    with tf.name_scope(name or "resampler"):
        images = _as_images(data, "data", _unimplemented)
        points = _as_positions(warp, "warp", images)
        if points.shape.rank is not None:
            between = [None] * max(points.shape.rank - 2, 0)
            layout = "[batch, ..., 2]"
            points = with_shape(points, "warp", [None, *between, 2], layout, _unimplemented)
            points = with_shape(points, "warp", [images.shape[0], *between, 2], layout)
        shape = tf.shape(points)
        listed = tf.reshape(points, [shape[0], tf.reduce_prod(shape[1:-1]), shape[-1]])
        samples = _sample(
            images, with_shape(listed, "warp", [None, None, 2], "[batch, ..., 2]"), "constant"
        )
        result = tf.reshape(samples, tf.concat([shape[:-1], tf.shape(images)[3:]], 0))
        result.set_shape(points.shape[:-1].concatenate(images.shape[3:]))
        return result


@with_get_concrete_function
@takes_keras_tensors
def interpolate_bilinear(
    grid: Any, query_points: Any, indexing: str = "ij", name: str | None = None
) -> tf.Tensor:
    """Samples a grid bilinearly at listed points, continuing its edge values outwards.

    Args:
        grid: `[batch, height, width, channels]` integers or floats.
        query_points: `[batch, points, 2]`, or `[1, points, 2]` for all grids. (0, 0) is the centre
            of the top left pixel.
        indexing: "ij" if each point is (row, column), or "xy" if it is (column, row).
        name: The name scope of the ops.

    Returns:
        `[batch, points, channels]` samples, in the dtype of `grid`.

    Raises:
        TypeError: If the dtype of `grid` is bool, or is not supported.
        ValueError: If `indexing` is unknown, or the last axis of `query_points` is not 2.
        tf.errors.InvalidArgumentError: If a rank or the batch size of `query_points` is wrong.

    Examples:
        >>> row = tf.reshape([10.0, 20.0], [1, 1, 2, 1])
        >>> tf_plugin.image.interpolate_bilinear(row, [[[0.0, 0.25], [0.0, 5.0]]]).numpy().tolist()
        [[[12.5], [20.0]]]
    """
    indexing = _arguments.choice("indexing", indexing, ("ij", "xy"))
    with tf.name_scope(name or "interpolate_bilinear"):
        images = _as_images(grid, "grid")
        points = _as_positions(query_points, "query_points", images)
        # As in tensorflow-addons, the rank and the last axis raise different errors.
        points = with_shape(points, "query_points", [None] * 3, "[batch, points, 2]")
        points = with_shape(
            points, "query_points", [None, None, 2], "[batch, points, 2]", ValueError
        )
        _arguments.check_one_for_each_image(points, "query_points", images)
        points = tf.broadcast_to(points, [dimensions(images)[0], dimensions(points)[1], 2])
        return _sample(images, points if indexing == "xy" else tf.reverse(points, [2]), "nearest")


@with_get_concrete_function
@takes_keras_tensors
def dense_image_warp(
    image: Any, flow: Any, name: str | None = None, *, interpolation: str = "bilinear"
) -> tf.Tensor:
    """Warps images by a flow, which gives each pixel an offset of its own.

    The result is `output[b, y, x] = image[b, y - dy, x - dx]`, where `(dy, dx) = flow[b, y, x]`.
    The edge pixels continue outwards.

    Args:
        image: `[batch, height, width, channels]` integers or floats.
        flow: `[batch, height, width, 2]` offsets in pixels, as (dy, dx). Positive offsets move the
            picture down and right. The first three axes broadcast.
        name: The name scope of the ops.
        interpolation: "nearest", "bilinear" or "bicubic". Use "nearest" for masks of class numbers.

    Returns:
        The warped images, with the shape and dtype of `image`.

    Raises:
        TypeError: If the dtype of `image` is bool, or is not supported.
        ValueError: If the shape of `flow` does not fit the images, or `interpolation` is unknown.
        tf.errors.InvalidArgumentError: If `image` does not have rank 4.

    Examples:
        >>> row = tf.reshape([10.0, 20.0, 30.0], [1, 1, 3, 1])
        >>> flow = [[[[0.0, 0.0], [0.0, 0.5], [0.0, 2.0]]]]
        >>> tf_plugin.image.dense_image_warp(row, flow).numpy().ravel().tolist()
        [10.0, 15.0, 10.0]
    """
    interpolation = _arguments.choice("interpolation", interpolation, _arguments.INTERPOLATIONS)
    with tf.name_scope(name or "dense_image_warp"):
        images = _as_images(image, "image")
        batch, height, width, channels = dimensions(images)
        offsets = _as_positions(flow, "flow", images)
        # Axes of size 1, or left out in front, broadcast.
        full = [*images.shape[:3], 2]
        if offsets.shape.rank is not None and not (
            1 <= offsets.shape.rank <= 4
            and offsets.shape[-1] in (2, None)
            and all(
                a in (1, None) or b in (a, None)
                for a, b in zip(offsets.shape[::-1], full[::-1], strict=False)
            )
        ):
            raise ValueError(f"`flow` must have shape {full}; got {offsets.shape}")
        offsets = tf.broadcast_to(offsets, [batch, height, width, 2], name="flow_for_each_pixel")
        xy = tf.reverse(pixel_grid(height, width, offsets.dtype) - offsets, [3])
        samples = _sample(
            images, tf.reshape(xy, [batch, height * width, 2]), "nearest", interpolation
        )
        return tf.reshape(samples, [batch, height, width, channels])


def pixel_grid(height: Any, width: Any, dtype: tf.DType) -> tf.Tensor:
    """`[height, width, 2]`, holding each pixel's (row, column)."""
    return tf.cast(
        tf.stack(tf.meshgrid(tf.range(height), tf.range(width), indexing="ij"), -1), dtype
    )
