"""Colour jitter in stock ops, with the steps of cc/core/image/colors.cc."""

import tensorflow as tf

from tf_plugin.image._arguments import dimensions

# The shares of the grey level, from ITU-R BT.601. Green has the rest.
_RED_SHARE, _BLUE_SHARE = 0.299, 0.114


def jittered(pixels: tf.Tensor, jitter: tf.Tensor, value_range: tf.Tensor) -> tf.Tensor:
    """For a float batch with 1 or 3 channels. `AugmentImages` describes the other two."""
    *shape, channels = dimensions(pixels)
    low, high = tf.unstack(tf.cast(value_range, pixels.dtype), 2)
    steps = tf.cast(jitter, pixels.dtype)[:, None, None, None]
    brightness, contrast, saturation, hue, grayscale = tf.unstack(steps, 5, axis=-1)

    def stretched(values: tf.Tensor, anchor: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        result = tf.maximum(tf.minimum(anchor + factor * (values - anchor), high), low)
        return tf.where(tf.equal(factor, 1), values, result)

    rgb = stretched(tf.broadcast_to(pixels, [*shape, 3]), low, brightness)
    rgb = stretched(rgb, tf.reduce_mean(_gray(rgb), [1, 2], keepdims=True), contrast)
    if pixels.shape[3] != 1:
        rgb = stretched(rgb, _gray(rgb), saturation)
        rgb = tf.where(tf.equal(hue, 0), rgb, _with_hue_turned(rgb, hue))
        rgb = tf.where(grayscale > 0, _gray(rgb), rgb)
    return tf.ensure_shape(rgb[..., :channels], pixels.shape)


def _gray(rgb: tf.Tensor) -> tf.Tensor:
    red, green, blue = tf.split(rgb, 3, axis=-1)
    return green + (_RED_SHARE * (red - green) + _BLUE_SHARE * (blue - green))


def _with_hue_turned(rgb: tf.Tensor, turns: tf.Tensor) -> tf.Tensor:
    """Angles are in sixths of a turn times the chroma, so nothing is divided."""
    red, green, blue = tf.split(rgb, 3, axis=-1)
    # Ties fall as if red were above green and green above blue, so their gradients fit together.
    most, least = tf.maximum(tf.maximum(red, green), blue), tf.minimum(tf.minimum(blue, green), red)
    chroma = most - least
    hue = tf.where(tf.equal(green, most), blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = tf.where(tf.equal(red, most), green - blue, hue) + 6 * turns * chroma
    # A channel is full within a sixth of its own hue, and empty beyond two.
    away = tf.abs(hue - tf.constant([0, 2, 4], rgb.dtype) * chroma)
    nearer_way = tf.minimum(away, tf.abs(6 * chroma - away))
    return least + tf.minimum(tf.maximum(2 * chroma - nearer_way, 0), chroma)
