"""The portable form of antialiasing. cc/core/image/footprint-inl.h has the same definitions."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native import exports
from tf_plugin.image._arguments import Sampling, dimensions
from tf_plugin.image._ops import one_axis, summed_loop
from tf_plugin.image._ops.reading import reader

_LEAST_STRETCH, _MOST_STRETCH = 1.0001, 256
_RADII = {"nearest": 0.5, "bilinear": 1.0, "bicubic": 2.0}
# Each turn of the loop reads a square of taps with this side.
_BLOCK = 4


def stretch(position: tf.Tensor, slopes: Any, tilts: Any, divisor: tf.Tensor) -> tf.Tensor:
    """How many pixels along one axis of the input an output pixel spans, and at least 1."""
    a, b = (slope - position * tilt for slope, tilt in zip(slopes, tilts, strict=True))
    reach = tf.sqrt(tf.maximum(a * a + b * b, 1e-30)) / tf.abs(divisor)
    return tf.where(reach > _LEAST_STRETCH, tf.minimum(reach, _MOST_STRETCH), 1.0)


def _filter(offset: tf.Tensor, interpolation: str) -> tf.Tensor:
    if interpolation == "nearest":
        return tf.ones_like(offset)
    x = tf.where(offset > 0, offset, -offset)  # Unlike abs, this has a right-hand derivative.
    if interpolation == "bilinear":
        return 1 - x
    return tf.where(x < 1, (1.5 * x - 2.5) * (x * x) + 1, 0.5 * (1 - x) * ((2 - x) * (2 - x)))


class _Footprints:
    """The taps along one axis, for positions and stretches of shape `[batch, points, 1]`."""

    def __init__(
        self, position: tf.Tensor, stretch: tf.Tensor, size: Any, sampling: Sampling
    ) -> None:
        self._size, self._sampling = size, sampling
        whole = tf.stop_gradient(tf.floor(position))
        self.fraction, self.stretch = position - whole, stretch
        half_width = stretch * _RADII[sampling.interpolation]
        self._low = tf.stop_gradient(tf.floor(self.fraction - half_width)) + 1
        self._count = tf.stop_gradient(tf.floor(self.fraction + half_width) + 1 - self._low)
        most = tf.cast(tf.maximum(tf.reduce_max(self._count), 1), tf.int32)
        self.blocks = (most + _BLOCK - 1) // _BLOCK
        mode, dtype = sampling.fill_mode, _native.index_dtype()
        if mode in ("constant", "nearest"):
            self._first = one_axis.as_index(whole + self._low, size, mode, 4 * _MOST_STRETCH, dtype)
        else:
            self._first = one_axis.as_index(whole, size, mode, 0, dtype) + tf.cast(self._low, dtype)

    def indices(self, taps: tf.Tensor) -> tf.Tensor:
        index = self._first + tf.cast(taps, self._first.dtype)
        return one_axis.extend(index, self._size, self._sampling.fill_mode)

    def middle(self) -> tf.Tensor:
        return self.indices(tf.floor(self._count / 2))

    def weights(self, taps: tf.Tensor, fraction: tf.Tensor, stretch: tf.Tensor) -> tf.Tensor:
        taps = tf.cast(taps, fraction.dtype)
        weights = _filter((self._low + taps - fraction) / stretch, self._sampling.interpolation)
        return tf.where(taps < self._count, weights, tf.zeros_like(weights))


def blend(
    flat: tf.Tensor,
    fill: tf.Tensor,
    sides: tuple[Any, Any],
    positions: tuple[tf.Tensor, tf.Tensor],
    stretches: tuple[tf.Tensor, tf.Tensor],
    sampling: Sampling,
) -> tf.Tensor:
    """Samples `[batch, pixels, channels]` floats. Each pair has the rows' member first.

    The positions and stretches are `[batch, height, width]`, and the result adds the channels.
    """
    batch, height, width = dimensions(positions[0])
    channels = dimensions(flat)[2]

    def listed(value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(value, flat.dtype), [batch, height * width, 1])

    rows, columns = (
        _Footprints(listed(position), listed(stretch), size, sampling)
        for position, stretch, size in zip(positions, stretches, sides, strict=True)
    )

    def read(flat: tf.Tensor, fill: tf.Tensor, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        return reader(flat, fill)(row * sides[1] + column, (row >= 0) & (column >= 0))

    # Changes from one pixel are summed, so that a flat region keeps its value.
    anchor = tf.stop_gradient(read(flat, fill, rows.middle(), columns.middle()))
    down, across = np.indices([_BLOCK, _BLOCK], np.int32).reshape(2, -1)

    def block(i: tf.Tensor, flat: tf.Tensor, fill: tf.Tensor, *shape: tf.Tensor) -> list[tf.Tensor]:
        y, x = i // columns.blocks * _BLOCK + down, i % columns.blocks * _BLOCK + across
        weights = (rows.weights(y, *shape[:2]) * columns.weights(x, *shape[2:]))[..., None]
        changes = read(flat, fill, rows.indices(y), columns.indices(x)) - anchor
        # A NaN that the filter does not reach stays out.
        unseen = tf.equal(weights, 0) & ~one_axis.is_finite(changes)
        changes = exports.where(unseen, tf.zeros_like(changes), changes)
        return [tf.reduce_sum(weights * changes, 2), tf.reduce_sum(weights, 2)]

    change, weight = summed_loop.total(
        rows.blocks * columns.blocks,
        block,
        [flat, fill, rows.fraction, rows.stretch, columns.fraction, columns.stretch],
        [tf.zeros([batch, height * width, last], flat.dtype) for last in (channels, 1)],
    )
    weight = exports.unquantized(weight)
    return tf.reshape(tf.squeeze(anchor, 2) + change / weight, [batch, height, width, channels])
