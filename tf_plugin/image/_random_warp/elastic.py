"""A smooth random flow over the output, which never folds, so that points can follow it."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.image._arguments import dimensions
from tf_plugin.image._functions.resample import pixel_grid
from tf_plugin.image._ops.declarations import RESAMPLE
from tf_plugin.image._random_warp import amounts, draws

# The rest are in units of the smoothness. Random offsets are drawn this far apart, and blurred.
_KNOT_SPACING = 2
# A step of at most this has a slope below 1 everywhere, so iteration can undo it.
_LONGEST_STEP = 0.5
_MOST_STRENGTH = 10

_ITERATIONS = 10


def as_elastic(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    strength, smoothness = amounts.as_pair("elastic", value, "(strength, smoothness), in pixels")
    smoothness = _checks.real(
        "elastic", smoothness, "have a smoothness of at least 1 pixel", lambda x: x >= 1
    )
    most = _MOST_STRENGTH * smoothness
    requirement = f"have a strength from 0 to {most:g} pixels at this smoothness"
    return _checks.real("elastic", strength, requirement, lambda x: 0 <= x <= most), smoothness


class Flow(NamedTuple):
    """A pixel takes the same small step several times, and shows what lies where it ends."""

    step: tf.Tensor  # [batch, height, width, 2], as (dx, dy).
    steps: int
    smoothness: float

    def offsets(self) -> tf.Tensor:
        """All of the steps together, in the shape of one."""
        if self.steps == 1:
            return self.step
        batch, height, width, _ = shape = dimensions(self.step)
        pixels = tf.reshape(tf.reverse(pixel_grid(height, width, tf.float32), [2]), [-1, 2])
        total = tf.reshape(self.step, [batch, height * width, 2])
        for _ in range(self.steps - 1):
            total += self._step_at(pixels + total)
        return tf.reshape(total, shape)

    def follow(self, points: tf.Tensor) -> tf.Tensor:
        """Where `[batch, count, 2]` points appear once the flow has bent their images."""

        def refine(i: tf.Tensor, end: tf.Tensor, start: tf.Tensor) -> tuple[tf.Tensor, ...]:
            end = tf.where(tf.equal(i % _ITERATIONS, 0), start, end)
            return i + 1, end, tf.ensure_shape(end - self._step_at(start), points.shape)

        count = self.steps * _ITERATIONS
        state = 0, points, points
        return tf.while_loop(lambda i, *_: i < count, refine, state, maximum_iterations=count)[2]

    def _step_at(self, points: tf.Tensor) -> tf.Tensor:
        sampling = {"interpolation": "bilinear", "fill_mode": "nearest"}
        step = RESAMPLE(self.step, tf.cast(points, tf.float32), tf.zeros([]), **sampling)
        return tf.cast(step, points.dtype)


def draw(
    elastic: tuple[float, float],
    seed: tf.Tensor,
    count: Any,
    size: tf.Tensor,
    chosen: tf.Tensor | None,
) -> Flow:
    strength, smoothness = elastic
    steps = math.ceil(strength / (_LONGEST_STEP * smoothness))
    known = tf.get_static_value(size)
    height, width = tf.unstack(size, 2) if known is None else known.tolist()
    down, across = _blur(height, smoothness), _blur(width, smoothness)
    rows, columns = dimensions(down)[1], dimensions(across)[1]
    uniforms = draws.uniforms(seed, [count, rows, columns, 2], draws.FLOW)
    knots = tf.cast(2 * uniforms - 1, tf.float32) * (strength / steps)
    if chosen is not None:
        knots = tf.where(chosen[:, None, None, None], knots, 0.0)
    step = tf.matmul(down, tf.reshape(tf.matmul(across, knots), [count, rows, 2 * width]))
    return Flow(tf.reshape(step, [count, height, width, 2]), steps, smoothness)


def _blur(side: Any, smoothness: float) -> tf.Tensor:
    """`[side, knots]` Gaussian weights that sum to 1. The knots go on past both ends."""
    pixels = tf.cast(tf.range(side), tf.float32)[:, None] / smoothness
    count = side // math.floor(_KNOT_SPACING * smoothness) + 4
    knots = tf.cast(tf.range(count) - 1, tf.float32) * _KNOT_SPACING
    return tf.nn.softmax(-tf.square(pixels - knots) / 2)
