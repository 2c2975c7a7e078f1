"""The cyclical step size of Zhang et al. 2020."""

import math
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks


@keras.saving.register_keras_serializable(package="tf_plugin")
class CyclicalSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """A learning rate that falls along half a cosine and then restarts (Zhang et al. 2020).

    The large steps at the start of each cycle let a sampler move to another mode of the posterior.
    Each cycle first explores and then samples. Pass the schedule as a sampler's `learning_rate`:
    during exploration the sampler then adds no noise, and `PosteriorSamples` keeps nothing.

    Args:
        peak_learning_rate: The learning rate at the start of each cycle.
        cycle_steps: The length of a cycle, in batches.
        exploring_fraction: The fraction of each cycle that explores: at least 0 and less than 1.
            The last step of a cycle always samples.

    Raises:
        ValueError: If an argument is out of range.

    Examples:
        >>> schedule = tf_plugin.optimizers.CyclicalSchedule(0.1, 4, exploring_fraction=0.5)
        >>> [round(float(schedule(step)), 3) for step in range(5)]
        [0.1, 0.085, 0.05, 0.015, 0.1]
        >>> [bool(schedule.is_sampling(step)) for step in range(5)]
        [False, False, True, True, False]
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
        """Tells whether a step is in the sampling phase of its cycle.

        Args:
            step: The number of the step, counted from 0: an integer or an integer tensor.

        Returns:
            A bool tensor with the shape of `step`. It is false while the cycle explores.
        """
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
