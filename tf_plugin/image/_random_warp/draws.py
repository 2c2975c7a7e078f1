"""Random numbers from a seed, and the op `RandomTransforms`.

Its portable form has the steps of cc/core/image/random_transform.cc.
"""

from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._functions import matrices

_CROP_ATTEMPTS = 10
_UNIFORMS_PER_TRANSFORM = 12 + 2 * _CROP_ATTEMPTS

# Each use of a seed has a stream of its own, so that one argument never changes another's draws.
_TRANSFORMS, _CHOICE, COLORS, FLOW = range(4)
# Sets the streams far from the seeds that users give.
_BETWEEN_STREAMS = 0x1E37_79B9_7F4A_7C15


def uniforms(seed: tf.Tensor, shape: list[Any], stream: int = _TRANSFORMS) -> tf.Tensor:
    """In float64, at least 0 and less than 1."""
    if stream != _TRANSFORMS:
        seed += tf.constant([0, stream * _BETWEEN_STREAMS], tf.int64)
    # From raw bits, which XLA does not change.
    bits = tf.random.stateless_uniform(shape, seed, None, None, tf.int32, alg="philox")
    return tf.cast(tf.cast(bits, tf.int64) % 2**23, tf.float64) * 2.0**-23


def chosen(seed: tf.Tensor, count: Any, probability: float) -> tf.Tensor | None:
    """Which images are augmented, or None for all."""
    return None if probability == 1 else uniforms(seed, [count], _CHOICE) < probability


def mirrored(seed: tf.Tensor, count: Any, chances: tuple[float, float]) -> tf.Tensor:
    """Which transforms of this seed have one flip. Two make half a turn."""
    numbers = uniforms(seed, [_UNIFORMS_PER_TRANSFORM, count])
    return tf.not_equal(numbers[4] < chances[0], numbers[5] < chances[1])


def margin(frame: tf.Tensor, picture: tf.Tensor) -> tf.Tensor:
    """The whole pixels before a picture in the middle of a frame. A fraction would blur it."""
    return tf.floor((frame - picture) / 2 + 0.49)


def _between(limits: Any, uniform: tf.Tensor) -> tf.Tensor:
    return limits[0] + (limits[1] - limits[0]) * uniform


def _crop(
    areas: tf.Tensor, ratios: tf.Tensor, own_ratio: tf.Tensor, uniforms: tf.Tensor
) -> list[tf.Tensor]:
    """The width and height as fractions of the image's, and its place in the room that is left."""
    zero = tf.zeros_like(own_ratio)
    low, high = (
        tf.where(tf.equal(ratios[0], 0), zero, tf.math.log(ratios[i]) - tf.math.log(own_ratio))
        for i in range(2)
    )
    stretch = tf.exp(tf.minimum(tf.maximum(low, 0), high) / 2)
    side = tf.minimum(tf.sqrt(areas[1]), tf.minimum(stretch, 1 / stretch))
    centred = tf.stack([side * stretch, side / stretch, zero + 0.5, zero + 0.5])

    side = tf.sqrt(_between(areas, uniforms[2::2]))
    stretch = tf.exp(_between((low, high), uniforms[3::2]) / 2)
    widths, heights = side * stretch, side / stretch
    fits = tf.cast((widths <= 1) & (heights <= 1), tf.float64)
    first = fits * tf.cast(tf.equal(tf.cumsum(fits), 1), tf.float64)
    drawn = [*(tf.reduce_sum(first * x, 0) for x in (widths, heights)), uniforms[0], uniforms[1]]
    return tf.unstack(tf.where(tf.reduce_sum(first, 0) > 0, tf.stack(drawn), centred), 4)


def _portable(
    seed: tf.Tensor,
    sizes: tf.Tensor,
    output_size: tf.Tensor,
    ranges: tf.Tensor,
    letterbox: bool = False,
) -> tf.Tensor:
    numbers = uniforms(seed, [_UNIFORMS_PER_TRANSFORM, dimensions(sizes)[0]])
    angle, size, shear_x, shear_y, flip_x, flip_y, tilt_x, tilt_y, shift_x, shift_y = tf.unstack(
        numbers[:10], 10
    )
    rotation, shift, zoom, shear, tilt, flips, areas, ratios = tf.unstack(
        tf.cast(ranges, tf.float64), 8
    )
    input_height, input_width = tf.unstack(tf.maximum(tf.cast(sizes, tf.float64), 1), 2, axis=1)
    height, width = tf.unstack(tf.maximum(tf.cast(output_size, tf.float64), 1), 2)

    across, down, left, top = _crop(areas, ratios, input_width / input_height, numbers[10:])
    middle_x = input_width * ((1 - across) * left + across / 2) - 0.5
    middle_y = input_height * ((1 - down) * top + down / 2) - 0.5
    tilts = [_between(tilt, tilt_x) * 2 / width, _between(tilt, tilt_y) * 2 / height]
    sign_x, sign_y = (
        1 - 2 * tf.cast(flip < flips[i], tf.float64) for i, flip in enumerate((flip_x, flip_y))
    )
    angle, size = _between(rotation, angle), 1 + _between(zoom, size)
    cos, sin = tf.cos(angle) / size, tf.sin(angle) / size
    x, y = (
        -side * _between(shift, 1 - uniform) - (side - 1) / 2
        for side, uniform in ((width, shift_x), (height, shift_y))
    )
    step_x, step_y = across * input_width / width, down * input_height / height
    if letterbox:
        step_x = step_y = tf.maximum(step_x, step_y)
        wide, high = across * input_width / step_x, down * input_height / step_y
        x -= margin(width, wide) - (width - wide) / 2
        y -= margin(height, high) - (height - high) / 2
    zero, affine = tf.zeros_like(angle), matrices.affine
    steps = [
        affine(step_x, 0, middle_x, 0, step_y, middle_y),
        tf.stack([zero + 1, zero, zero, zero, zero + 1, zero, *tilts], axis=1),
        affine(sign_x, 0, 0, 0, sign_y, 0),
        affine(1, _between(shear, shear_x), 0, _between(shear, shear_y), 1, 0),
        affine(cos, -sin, 0, sin, cos, 0),
        affine(1, 0, x, 0, 1, y),
    ]
    return tf.cast(matrices.compose_transforms(steps), tf.float32)


RANDOM_TRANSFORMS = _native.NativeOp("RandomTransforms", portable=_portable, data=())
