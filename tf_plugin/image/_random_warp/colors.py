"""`RandomWarp`'s colour arguments: their checks, their draws, and what they mean for a batch."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin.image._image_layer import plain_numbers
from tf_plugin.image._random_warp import amounts, draws
from tf_plugin.image._random_warp.amounts import Amount

# The row of `AugmentImages`'s jitter that changes nothing.
_UNCHANGED = 1.0, 1.0, 1.0, 0.0, 0.0
# Floats from 0 to 1 stay within these, even after a filter that overshoots.
_LEAST_FRACTION, _MOST_FRACTION = -0.5, 2.0
_ASSUMPTION = "Float `images` are taken to be from 0 to 1 unless `value_range` is set"


def as_factor(name: str, value: Any) -> Amount:
    return amounts.as_amount(name, value, "not negative", lambda x: x >= 0)


def as_hue(value: Any) -> Amount:
    turns = amounts.as_range("hue", value, "from -0.5 to 0.5", lambda x: abs(x) <= 0.5)
    return turns or _checks.real("hue", value, "from 0 to 0.5", lambda x: 0 <= x <= 0.5)


def as_value_range(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    pair = amounts.as_pair("value_range", value, "(low, high)")
    low, high = (_checks.finite("value_range", limit) for limit in pair)
    if low >= high:
        raise ValueError(f"`value_range` must be (low, high), in that order; got {value!r}")
    return low, high


def as_normalization(value: Any) -> tuple[Any, Any] | None:
    if value is None:
        return None
    pair = amounts.as_pair("normalize", value, "(mean, stddev)")
    mean, stddev = (plain_numbers("normalize", part) for part in pair)
    if len({np.size(mean), np.size(stddev)} - {1}) > 1 or 0 in (np.size(mean), np.size(stddev)):
        raise ValueError(f"`normalize` must have a mean and stddev for each channel; got {value!r}")
    if not (all(0 <= x <= 1 for x in np.ravel(mean)) and all(0 < x <= 1 for x in np.ravel(stddev))):
        raise ValueError(
            "`normalize` must be in fractions of the images' range: a mean from 0 to 1, and a "
            f"stddev above 0 and at most 1. Divide grey levels by 255; got {value!r}"
        )
    return mean, stddev


class Recoloring(NamedTuple):
    """What happens to the colours of one batch, as inputs of `AugmentImages`."""

    jitter: tf.Tensor | None = None
    value_range: tuple[float, float] = (0, 1)
    rescaling: tf.Tensor | None = None

    def dtype(self, before: tf.DType) -> tf.DType:
        return before if self.rescaling is None else normalized_dtype(before)


def normalized_dtype(before: tf.DType) -> tf.DType:
    return tf.float64 if before == tf.float64 else tf.float32


class Colors(NamedTuple):
    """The layer's arguments of these names."""

    brightness: Amount
    contrast: Amount
    saturation: Amount
    hue: Amount
    grayscale: float
    value_range: tuple[float, float] | None
    normalize: tuple[Any, Any] | None

    def draw(self, seed: tf.Tensor, count: Any, chosen: tf.Tensor | None) -> tf.Tensor | None:
        """Each image's jitter, or None if there is none to draw."""
        factors = self.brightness, self.contrast, self.saturation
        limits = [*(np.maximum(amounts.limits(x, 1), 0) for x in factors), amounts.limits(self.hue)]
        if not self.grayscale and np.equal(np.array(limits).T, _UNCHANGED[:4]).all():
            return None
        # The last number is positive with the chance of grey.
        low, high = np.array([*limits, (self.grayscale, self.grayscale - 1)]).T
        uniforms = draws.uniforms(seed, [count, 5], draws.COLORS)
        jitter = tf.cast(uniforms * (high - low) + low, tf.float32)
        return jitter if chosen is None else tf.where(chosen[:, None], jitter, _UNCHANGED)

    def recoloring(self, images: tf.Tensor, jitter: tf.Tensor | None, fill: Any = 0) -> Recoloring:
        """For a batch with its channels last."""
        if jitter is None and self.normalize is None:
            return Recoloring()
        channels = images.shape[3]
        if jitter is not None and channels not in (None, 1, 3):
            raise ValueError(f"Colour jitter needs `images` with 1 or 3 channels; got {channels}")
        low, high = self.value_range or _range_of(images.dtype)
        if images.dtype.is_integer and high <= 1:
            raise ValueError(
                f"`value_range` is that of the input, but {(low, high)} is for floats, and "
                f"`images` are {images.dtype.name}. `normalize=(0, 1)` gives floats from 0 to 1."
            )
        rescaling = None
        if self.normalize is not None:
            mean, stddev = np.broadcast_arrays(*map(np.atleast_1d, self.normalize))
            if channels is not None and len(mean) not in (1, channels):
                raise ValueError(
                    f"`normalize` is for {len(mean)} channels, but `images` have {channels}"
                )
            factor = 1 / ((high - low) * stddev)
            rescaling = tf.constant(np.array([factor, -mean / stddev - low * factor], np.float32))
        if self.value_range is None and images.dtype.is_floating:
            if np.max(fill) > _MOST_FRACTION:
                raise ValueError(f"{_ASSUMPTION}, and so is `fill_value`; got {fill}")
            flaw = _refuse_other_than_fractions(images)
            jitter, rescaling = (None if x is None else x + flaw for x in (jitter, rescaling))
        return Recoloring(jitter, (low, high), rescaling)


def _range_of(dtype: tf.DType) -> tuple[float, float]:
    if dtype.is_floating or dtype == tf.bool:
        return 0, 1
    if dtype.is_unsigned:
        return 0, int(dtype.max)
    raise ValueError(f"`images` of {dtype.name} need a `value_range`, such as (0, 255)")


def _refuse_other_than_fractions(images: tf.Tensor) -> tf.Tensor:
    """Keras loads photos as floats up to 255, which jitter would clip to white.

    The result is 0, or NaN for XLA, which cannot raise.
    """
    least, most = tf.reduce_min(images), tf.reduce_max(images)
    wrong = (least < _LEAST_FRACTION) | (most > _MOST_FRACTION)
    message = f"{_ASSUMPTION}; got"
    if tf.executing_eagerly() and wrong:
        raise ValueError(f"{message} {float(least)} to {float(most)}")
    checks = graphs.require(~wrong, message, least, most)
    return tf.where(graphs.after(checks, wrong), math.nan, 0.0)
