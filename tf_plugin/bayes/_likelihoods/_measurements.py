"""Likelihoods of real numbers, which scatter about a location by some scale."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from tf_plugin.bayes._likelihoods._base import Array, Learned, Likelihood, Output, Units, ops_for

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_FREEDOM = Learned(floor=2.1, width=10.0)  # At 2 the variance would be infinite.


class Measurement(Likelihood):
    def __post_init__(self) -> None:
        self._check_parameters()

    def _targets(self, y: Array, output: Output) -> Array:
        y = super()._targets(y, output)
        if output.logits is not None and np.isin(y, (0, 1)).all():
            raise ValueError(
                'is probabilities and `y` is labels, so use the likelihood "categorical" or '
                '"bernoulli".'
            )
        return y

    def _scale(self, value: Any, noise: Any) -> Any:
        raise NotImplementedError

    def _variance(self, value: Any, noise: Any) -> Any:
        return self._scale(value, noise) ** 2

    def _distribution(self, value: Array, noise: Any) -> Callable[[Array], Array]:
        mean, scale = self._mean(value), self._scale(value, noise)
        return lambda y: special.ndtr((y - mean) / scale)

    def _quantile(self, level: float, value: Array, noise: Any) -> Array:
        return self._mean(value) + self._scale(value, noise) * special.ndtri(level)

    def _output_units(self, of_y: Units, output: Output) -> Units | None:
        return of_y if output.logits is None else None


@dataclasses.dataclass(frozen=True)
class Gaussian(Measurement):
    """Normal noise about the output. The name `"gaussian"` stands for `Gaussian()`.

    Args:
        stddev: The standard deviation of the noise, if it is known. `None` learns one for each unit
            of the output's last axis, under a half-Cauchy prior as wide as that unit's targets.

    Examples:
        >>> tf_plugin.bayes.Gaussian(stddev=0.5)
        Gaussian(stddev=0.5)
    """

    stddev: float | None = None
    _parameters = ("stddev",)

    def _scale(self, value: Any, noise: Any) -> Any:
        return self._values(noise)["stddev"]

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        stddev = tf.convert_to_tensor(self._scale(output.value, noise), y.dtype)
        constant = tf.math.log(stddev) + _LOG_ROOT_TWO_PI
        return -0.5 * tf.square((y - output.value) / stddev) - constant


@dataclasses.dataclass(frozen=True)
class Heteroscedastic(Measurement):
    """Normal noise whose size depends on the input. Its name is `"heteroscedastic"`.

    The output's last axis holds the means, and then the logarithms of the standard deviations. So
    it has twice as many units as `y`, and as the results of `predict` and `interval`.

    Examples:
        >>> tf_plugin.bayes.Heteroscedastic()
        Heteroscedastic()
    """

    def _check_output(self, output: Output) -> None:
        if output.value.ndim < 2 or output.value.shape[-1] % 2:
            raise ValueError(
                "needs two units for each target, the means and then the logarithms of the "
                f"deviations; it has shape {list(output.value.shape[1:])} for each example."
            )

    def _targets(self, y: Array, output: Output) -> Array:
        means = self._mean(output.value)
        if math.prod(y.shape[1:]) != math.prod(means.shape[1:]):
            raise ValueError(
                f"holds means of shape {list(means.shape[1:])} for each example, and as many "
                f"deviations, but `y` has {list(y.shape[1:])}."
            )
        return super()._targets(y, output._replace(value=means))

    def _mean(self, value: Any) -> Any:
        return value[..., : value.shape[-1] // 2]

    def _scale(self, value: Any, noise: Any) -> Any:
        return ops_for(value).exp(value[..., value.shape[-1] // 2 :])

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        mean, log_stddev = tf.split(output.value, 2, axis=-1)
        return -0.5 * tf.square((y - mean) * tf.exp(-log_stddev)) - log_stddev - _LOG_ROOT_TWO_PI

    def _output_units(self, of_y: Units, output: Output) -> Units | None:
        return Units(
            np.concatenate([of_y.centre, np.log(of_y.spread)]),
            np.concatenate([of_y.spread, np.ones_like(of_y.spread)]),
        )


@dataclasses.dataclass(frozen=True)
class StudentT(Measurement):
    """Noise with heavy tails, so that outliers have little pull. Its name is `"student_t"`.

    Args:
        df: The degrees of freedom, which are few for heavy tails. `None` learns them for each unit
            of the output's last axis, from 2.1 up. At 2 or below, the deviation is infinite.
        scale: The width of the noise's peak. `None` learns one for each unit.

    Examples:
        >>> tf_plugin.bayes.StudentT(df=4)
        StudentT(df=4.0, scale=None)
    """

    df: float | None = None
    scale: float | None = None
    _parameters = ("scale", "df")

    def _prior_of(self, parameter: str, of_scale: Learned) -> Learned:
        return _FREEDOM if parameter == "df" else of_scale

    def _scale(self, value: Any, noise: Any) -> Any:
        return self._values(noise)["scale"]

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        scale, df = (tf.convert_to_tensor(x, y.dtype) for x in self._values(noise).values())
        half = tf.cast(df, tf.float64) / 2  # The two large terms nearly cancel.
        constant = tf.cast(tf.math.lgamma(half + 0.5) - tf.math.lgamma(half), y.dtype)
        constant -= tf.math.log(scale) + tf.math.log(df * math.pi) / 2
        return constant - (df + 1) / 2 * tf.math.log1p(tf.square((y - output.value) / scale) / df)

    def _variance(self, value: Any, noise: Any) -> Any:
        scale, df = self._values(noise).values()
        return math.inf if self.df is not None and self.df <= 2 else scale**2 * df / (df - 2)

    def _distribution(self, value: Array, noise: Any) -> Callable[[Array], Array]:
        scale, df = self._values(noise).values()
        return lambda y: special.stdtr(df, (y - value) / scale)

    def _quantile(self, level: float, value: Array, noise: Any) -> Array:
        scale, df = self._values(noise).values()
        return value + scale * special.stdtrit(df, level)
