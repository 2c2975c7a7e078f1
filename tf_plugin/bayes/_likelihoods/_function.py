"""A likelihood that the user wrote."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin.bayes._likelihoods._base import Array, Likelihood, Output, Units

_MOST_UNITS = 16  # Each is tried in turn.


@dataclasses.dataclass(frozen=True)
class Function(Likelihood):
    """A user's `function(y, output)`."""

    function: Callable[[Any, Any], Any]

    def _targets(self, y: Array, output: Output) -> Array:
        # As Keras does for a loss. Otherwise `y - output` would be a table of all pairs.
        if output.value.shape[1:] == (*y.shape[1:], 1):
            y = y[..., None]
        elif y.shape[1:] == (*output.value.shape[1:], 1):
            y = y[..., 0]
        return y.astype(output.value.dtype)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        terms = tf.cast(self.function(y, output.value), y.dtype)
        if not terms.shape.rank or not terms.shape[:1].is_compatible_with(y.shape[:1]):
            raise ValueError(
                "A `likelihood` function must give each example's log likelihood, not their "
                f"sum or mean; got shape {terms.shape} for a `y` of shape {y.shape}"
            )
        return terms

    def check_rows_stand_alone(self, y: tf.Tensor, value: tf.Tensor) -> None:
        together, alone = self._of_each(y[:6], value[:6])[:2], self._of_each(y[:2], value[:2])
        if not np.allclose(together, alone, rtol=1e-3, atol=1e-6, equal_nan=True):
            raise ValueError(
                "The `likelihood` function mixes different examples. A column and a vector "
                f"broadcast to all pairs: `y` has shape {[None, *y.shape[1:]]} and the output "
                f"{[None, *value.shape[1:]]}, so index both alike, as in `y[:, 0] - output[:, 0]`."
            )

    def locations(self, y: tf.Tensor, of_y: Units, output: Output) -> Units | None:
        """Gives the targets' units to each unit of the output that fits best near their centre."""
        shape = output.value.shape
        count = shape[-1] if len(shape) > 1 else 1
        if output.logits is not None or count > _MOST_UNITS:
            return None
        found = Units(np.zeros(count), np.ones(count))

        def fit(unit: int, level: float) -> float:
            value = np.broadcast_to(np.where(np.arange(count) == unit, level, 1), shape)
            return float(self._of_each(y, tf.constant(value, y.dtype)).mean())

        for unit in range(count):
            centre, spread = (x[unit % len(x)] for x in of_y)
            low, middle, high = (fit(unit, centre + step * spread) for step in (-3, 0, 3))
            if np.isfinite([low, high]).all() and middle > max(low, high):
                found.centre[unit], found.spread[unit] = centre, spread
        return found if found.centre.any() else None

    def _of_each(self, y: tf.Tensor, value: tf.Tensor) -> Array:
        terms = self._log_density(y, Output(value), None)
        return np.reshape(terms, (len(y), -1)).sum(axis=1)
