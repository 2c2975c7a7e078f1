"""The cyclical step size of Zhang et al. 2020."""

import math
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks


@keras.saving.register_keras_serializable(package="tf_plugin")
class CyclicalSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """A step size that falls along half a cosine, again and again, so a chain visits many modes.

    Each cycle explores and then samples. As a sampler's `learning_rate`, it turns the noise off
    while exploring, and `PosteriorSamples` keeps nothing from that phase.

    Args:
        peak_learning_rate: The step size at the start of each cycle.
        cycle_steps: How many batches a cycle lasts.
        exploring_fraction: How much of each cycle, from its start, is spent exploring.
    """

    def __init__(
        self, peak_learning_rate: float, cycle_steps: int, exploring_fraction: float = 0.8
    ) -> None:
        self.peak_learning_rate = _checks.positive("peak_learning_rate", peak_learning_rate)
        self.cycle_steps = _checks.integer("cycle_steps", cycle_steps, least=1)
        self.exploring_fraction = _checks.proper_fraction("exploring_fraction", exploring_fraction)

    def __call__(self, step: Any) -> tf.Tensor:
        angle = tf.cast(self._position(step), tf.float64) * (math.pi / 2 / self.cycle_steps)
        return tf.cast(self.peak_learning_rate * tf.cos(angle) ** 2, keras.config.floatx())

    def is_sampling(self, step: Any) -> tf.Tensor:
        """Whether the step that follows `step` earlier ones is in a sampling phase."""
        exploring_steps = min(
            round(self.exploring_fraction * self.cycle_steps), self.cycle_steps - 1
        )
        return self._position(step) >= exploring_steps

    def _position(self, step: Any) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(step, dtype_hint=tf.int64), tf.int64) % self.cycle_steps

    def get_config(self) -> dict[str, Any]:
        return {
            "peak_learning_rate": self.peak_learning_rate,
            "cycle_steps": self.cycle_steps,
            "exploring_fraction": self.exploring_fraction,
        }
