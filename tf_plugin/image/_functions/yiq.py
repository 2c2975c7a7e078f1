"""Changes of hue, saturation and value that are linear, in the colour space of NTSC."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._pixel_values import sum_dtype, truncated
from tf_plugin.image._symbolic import takes_keras_tensors

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
# On RGB, these keep only Y, keep only I and Q, and give those two a quarter turn.
_LUMA, _CHROMA, _TURNED_CHROMA = (
    np.linalg.solve(_TO_YIQ, change @ _TO_YIQ)
    for change in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, -1], [0, 1, 0]])
)


def _as_rgb(image: Any) -> tf.Tensor:
    rgb = tf.convert_to_tensor(image, name="image")
    if not (rgb.dtype.is_integer or rgb.dtype.is_floating):
        raise TypeError(f"`image` must hold real numbers; got {rgb.dtype.name}")
    layout = "[..., height, width, 3]"
    if rgb.shape.rank is None:
        is_valid = (tf.rank(rgb) >= 3) & tf.equal(tf.shape(rgb)[-1], 3)
        return graphs.after(graphs.require(is_valid, f"`image` must have shape {layout}"), rgb)
    shape = [None] * max(rgb.shape.rank - 1, 2) + [3]
    return _arguments.with_shape(rgb, "image", shape, layout, ValueError)


def _as_scalar(value: Any, name: str) -> tf.Tensor:
    if _arguments.holds_tensors(value):
        value = tf.cast(_arguments.as_floating(value, name), tf.float64)
    scalar = _arguments.with_shape(tf.convert_to_tensor(value, tf.float64), name, [], "[]")
    return _arguments.checked_finite(scalar, name)


def _drawn(least: float, most: float, seed: int | None) -> Any:
    return least if least == most else tf.random.uniform([], least, most, seed=seed)


def _checked_range(name: str, lower: Any, upper: Any) -> tuple[float, float]:
    least = _checks.not_negative(f"lower_{name}", lower)
    return least, _checks.real(f"upper_{name}", upper, f"at least {least}", lambda x: x >= least)


@takes_keras_tensors
def adjust_hsv_in_yiq(
    image: Any,
    delta_hue: Any = 0,
    scale_saturation: Any = 1,
    scale_value: Any = 1,
    name: str | None = None,
) -> tf.Tensor:
    """Turns the hue of RGB images, and scales their saturation and value, in YIQ space.

    Args:
        image: `[..., height, width, 3]` integers or floats.
        delta_hue: The angle by which the colour components I and Q turn, in radians.
        scale_saturation: The factor of I and Q. 0 gives grey.
        scale_value: The factor of all three components.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype. Floats are not clipped. Integers are converted as by
        `tf.image.convert_image_dtype`, with `saturate=True`.

    Raises:
        ValueError: If the shape of `image` is another.

    Examples:
        >>> red = tf.constant([[[200, 0, 0]]], tf.uint8)
        >>> tf_plugin.image.adjust_hsv_in_yiq(red, scale_saturation=0).numpy().tolist()
        [[[59, 59, 59]]]
    """
    with tf.name_scope(name or "adjust_hsv_in_yiq"):
        rgb, angle = _as_rgb(image), _as_scalar(delta_hue, "delta_hue")
        chroma = tf.cos(angle) * _CHROMA + tf.sin(angle) * _TURNED_CHROMA
        matrix = _as_scalar(scale_saturation, "scale_saturation") * chroma + _LUMA
        # `convert_image_dtype` stretches integers so, on their way to floats and back.
        stretch = 1 + 0.5 / rgb.dtype.max if rgb.dtype.is_integer else 1
        matrix *= _as_scalar(scale_value, "scale_value") * stretch
        matrix = tf.cast(matrix, sum_dtype(rgb.dtype))
        # Not a matrix product, which a GPU would round to 10 bits.
        red, green, blue = tf.unstack(tf.cast(rgb, matrix.dtype), 3, axis=-1)
        rows = map(tf.unstack, tf.unstack(matrix))
        mixed = tf.stack([a * red + b * green + c * blue for a, b, c in rows], axis=-1)
        return truncated(mixed, rgb.dtype, steps=24)


@takes_keras_tensors
def random_hsv_in_yiq(
    image: Any,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Calls `adjust_hsv_in_yiq` with amounts that are drawn uniformly, once for all of the images.

    Args:
        image: `[..., height, width, 3]` integers or floats.
        max_delta_hue: The largest angle in either direction, in radians.
        lower_saturation: The least factor of the saturation.
        upper_saturation: The largest.
        lower_value: The least factor of the value.
        upper_value: The largest.
        seed: As for `tf.random.uniform`.
        name: The name scope of the ops.

    Returns:
        Images of the same shape and dtype.

    Raises:
        ValueError: If a bound is negative, or an upper one is below its lower one.

    Examples:
        >>> grey = tf.constant([[[90, 90, 90]]], tf.uint8)
        >>> tf_plugin.image.random_hsv_in_yiq(grey, max_delta_hue=1.0).numpy().tolist()
        [[[90, 90, 90]]]
    """
    with tf.name_scope(name or "random_hsv_in_yiq"):
        angle = _checks.not_negative("max_delta_hue", max_delta_hue)
        saturations = _checked_range("saturation", lower_saturation, upper_saturation)
        values = _checked_range("value", lower_value, upper_value)
        amounts = [
            _drawn(*bounds, _arguments.seed_of_draw(seed, index))
            for index, bounds in enumerate(((-angle, angle), saturations, values))
        ]
        return adjust_hsv_in_yiq(image, *amounts)
