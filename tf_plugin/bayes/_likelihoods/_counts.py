"""Likelihoods of counts. They compute in float64, since their terms are far larger than the sum."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from tf_plugin.bayes._likelihoods._base import (
    LEAST_PROBABILITY,
    Array,
    Learned,
    Linked,
    Output,
    Units,
    ops_for,
)

_DISPERSION = Learned(floor=1e-10, width=1.0)


class Count(Linked):
    def _unmet_range(self, value: Array) -> str | None:
        # Zero passes, since an exponential can underflow.
        return None if (value >= 0).all() else "positive"

    def _targets(self, y: Array, output: Output) -> Array:
        if len(wrong := y[(y < 0) | (y % 1 != 0)]):
            name = type(self).__name__
            raise ValueError(f"has a {name} likelihood, so `y` must be counts; got {wrong[0]}.")
        return super()._targets(y, output._replace(value=output.value.astype(np.float64)))

    def _mean(self, value: Any) -> Any:
        return ops_for(value).exp(value) if self.from_logits else value

    def _mean_and_log(self, output: Output) -> tuple[tf.Tensor, tf.Tensor]:
        value = tf.cast(output.value, tf.float64)
        if self.from_logits:
            return tf.exp(value), value
        return value, tf.math.log(tf.maximum(value, LEAST_PROBABILITY))

    def _output_units(self, of_y: Units, output: Output) -> Units | None:
        mean = np.maximum(of_y.centre, 1e-3)
        if self.from_logits:
            return Units(np.log(mean), np.ones_like(mean))
        return Units(mean, mean) if output.logits is None else None


@dataclasses.dataclass(frozen=True)
class Poisson(Count):
    """A count for each unit of the output, which is its rate. Its name is `"poisson"`.

    Args:
        from_logits: Whether the output is the logarithm of the rate.

    Examples:
        >>> tf_plugin.bayes.Poisson(from_logits=True)
        Poisson(from_logits=True)
    """

    from_logits: bool = False

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        rate, log_rate = self._mean_and_log(output)
        return y * log_rate - rate - tf.math.lgamma(y + 1)

    def _variance(self, value: Any, noise: Any) -> Any:
        return self._mean(value)

    def _distribution(self, value: Array, noise: Any) -> Callable[[Array], Array]:
        rate = self._mean(value)
        return lambda y: np.where(y < 0, 0, special.pdtr(np.maximum(y, 0), rate))


@dataclasses.dataclass(frozen=True)
class NegativeBinomial(Count):
    """Counts that vary more than a Poisson's. Its name is `"negative_binomial"`.

    Each unit of the output is a mean, and the variance is `mean + dispersion * mean**2`.

    Args:
        from_logits: Whether the output is the logarithm of the mean.
        dispersion: The extra spread, if it is known. `None` learns one for each unit of the
            output's last axis.

    Examples:
        >>> tf_plugin.bayes.NegativeBinomial(from_logits=True)
        NegativeBinomial(from_logits=True, dispersion=None)
    """

    from_logits: bool = False
    dispersion: float | None = None
    _parameters = ("dispersion",)

    def _prior_of(self, parameter: str, of_scale: Learned) -> Learned:
        return _DISPERSION

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        _, log_mean = self._mean_and_log(output)
        size = 1 / tf.cast(self._values(noise)["dispersion"], tf.float64)
        log_odds = log_mean - tf.math.log(size)
        ways = tf.math.lgamma(y + size) - tf.math.lgamma(size) - tf.math.lgamma(y + 1)
        return ways - y * tf.nn.softplus(-log_odds) - size * tf.nn.softplus(log_odds)

    def _variance(self, value: Any, noise: Any) -> Any:
        mean = self._mean(value)
        return mean + mean * mean * self._values(noise)["dispersion"]

    def _distribution(self, value: Array, noise: Any) -> Callable[[Array], Array]:
        size = 1 / self._values(noise)["dispersion"]
        share = size / (size + self._mean(value))
        return lambda y: np.where(y < 0, 0, special.betainc(size, np.maximum(y, 0) + 1, share))
