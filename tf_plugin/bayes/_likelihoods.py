"""How an observation scatters about one output of a model."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tf_plugin import _checks

Array = npt.NDArray[Any]
_LEAST_PROBABILITY = 1e-30


class Output(NamedTuple):
    """One output of a model on a batch, with the notes that Keras leaves on it."""

    value: Any
    logits: Any = None  # What a final softmax or sigmoid was given.
    mask: Any = None


class Likelihood:
    """The methods that check raise a `ValueError` whose text follows the output's name."""

    def _check_output(self, output: Output) -> None:
        """`output` holds NumPy arrays."""

    def _targets(self, y: Array, output: Output) -> Array:
        """Checks `y`, and gives it the form that `_log_density` takes."""
        shape = output.value.shape[1:]
        if [size for size in y.shape[1:] if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(
                f"has shape {list(shape)} for each example, but `y` has {list(y.shape[1:])}. For "
                'class labels, use the likelihood "categorical".'
            )
        return y.reshape(len(y), *shape).astype(output.value.dtype)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        raise NotImplementedError

    def _mean(self, value: Any) -> Any:
        """The mean of an observation. It takes tensors, and Keras's symbolic ones."""
        return value


@dataclasses.dataclass(frozen=True)
class Gaussian(Likelihood):
    """Normal noise about the output. The name `"gaussian"` stands for `Gaussian()`.

    Args:
        stddev: The standard deviation of the noise, if it is known. `None` learns one for each unit
            of the output's last axis, under a half-Cauchy prior as wide as that unit's targets.

    Example:
        >>> tf_plugin.bayes.Gaussian(stddev=0.5)
        Gaussian(stddev=0.5)
    """

    stddev: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "stddev", _checks.optional_positive("stddev", self.stddev))

    def _targets(self, y: Array, output: Output) -> Array:
        y = super()._targets(y, output)
        if output.logits is not None and np.isin(y, (0, 1)).all():
            raise ValueError(
                'is probabilities and `y` is labels, so use the likelihood "categorical" or '
                '"bernoulli", not "gaussian".'
            )
        return y

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        stddev = tf.cast(noise, y.dtype)
        constant = tf.math.log(stddev) + math.log(2 * math.pi) / 2
        return -0.5 * tf.square((y - output.value) / stddev) - constant


@dataclasses.dataclass(frozen=True)
class _Linked(Likelihood):
    from_logits: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "from_logits", _checks.flag("from_logits", self.from_logits))

    def _check_output(self, output: Output) -> None:
        name = type(self).__name__
        if self.from_logits and output.logits is not None:
            raise ValueError("is probabilities already. Leave out `from_logits=True`.")
        if not self.from_logits and (needed := self._unmet_range(output.value)):
            raise ValueError(
                f"must be {needed} for a {name} likelihood, but has values from "
                f"{output.value.min():.3g} to {output.value.max():.3g}. If its last layer has no "
                f"activation, use `bayes.{name}(from_logits=True)`."
            )

    def _unmet_range(self, value: Array) -> str | None:
        raise NotImplementedError


class Categorical(_Linked):
    """One of several classes, along the output's last axis. Its name is `"categorical"`.

    `y` holds integers from 0, or one-hot rows.

    Args:
        from_logits: Whether the output is logits, and not the probabilities of a softmax.

    Example:
        >>> tf_plugin.bayes.Categorical(from_logits=True)
        Categorical(from_logits=True)
    """

    def _check_output(self, output: Output) -> None:
        if output.value.ndim < 2 or output.value.shape[-1] < 2:
            raise ValueError('has one unit, so use the likelihood "bernoulli".')
        super()._check_output(output)
        if self.from_logits and not self._unmet_range(output.value):
            raise ValueError("is probabilities already. Leave out `from_logits=True`.")

    def _unmet_range(self, value: Array) -> str | None:
        # The slack admits bfloat16.
        valid = (value >= 0).all() and (abs(value.sum(axis=-1) - 1) < 0.02).all()
        return None if valid else "probabilities that sum to 1"

    def _targets(self, y: Array, output: Output) -> Array:
        *shape, classes = output.value.shape[1:]
        if y.shape[1:] == (*shape, classes):
            if not np.isin(y, (0, 1)).all() or (y.sum(axis=-1) != 1).any():
                raise ValueError("needs labels, or one-hot rows with a single 1 each.")
            y = y.argmax(axis=-1)
        elif y.shape[1:] not in (tuple(shape), (*shape, 1)):
            raise ValueError(
                f"has shape {[*shape, classes]} for each example, so `y` needs {shape} for labels, "
                f"or the same for one-hot rows; got {list(y.shape[1:])}."
            )
        if len(wrong := y[~np.isin(y, range(classes))]):
            raise ValueError(
                f"has {classes} classes, so labels must be from 0 to {classes - 1}; got {wrong[0]}."
            )
        return y.reshape(len(y), *shape).astype(np.int32)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        logits = output.value if self.from_logits else output.logits
        if logits is None:
            logits = tf.math.log(tf.maximum(output.value, _LEAST_PROBABILITY))
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits)

    def _mean(self, value: Any) -> Any:
        return keras.ops.softmax(value) if self.from_logits else value


class Bernoulli(_Linked):
    """A 0 or a 1 for each unit of the output, independently. Its name is `"bernoulli"`.

    Args:
        from_logits: Whether the output is logits, and not the probabilities of a sigmoid.

    Example:
        >>> tf_plugin.bayes.Bernoulli(from_logits=True)
        Bernoulli(from_logits=True)
    """

    def _check_output(self, output: Output) -> None:
        super()._check_output(output)
        if output.logits is not None and not np.allclose(
            output.value, tf.sigmoid(output.logits), atol=0.02
        ):
            raise ValueError('ends in a softmax, so use the likelihood "categorical".')

    def _unmet_range(self, value: Array) -> str | None:
        return None if ((value >= 0) & (value <= 1)).all() else "from 0 to 1"

    def _targets(self, y: Array, output: Output) -> Array:
        if len(wrong := y[~np.isin(y, (0, 1))]):
            raise ValueError(f"has a Bernoulli likelihood, so `y` must be 0 or 1; got {wrong[0]}.")
        return super()._targets(y, output)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        logits = output.value if self.from_logits else output.logits
        if logits is not None:
            return -tf.nn.sigmoid_cross_entropy_with_logits(y, logits)
        chosen = y * output.value + (1 - y) * (1 - output.value)
        return tf.math.log(tf.maximum(chosen, _LEAST_PROBABILITY))

    def _mean(self, value: Any) -> Any:
        return keras.ops.sigmoid(value) if self.from_logits else value


class Poisson(_Linked):
    """A count for each unit of the output, which is its rate. Its name is `"poisson"`.

    Args:
        from_logits: Whether the output is the logarithm of the rate.

    Example:
        >>> tf_plugin.bayes.Poisson(from_logits=True)
        Poisson(from_logits=True)
    """

    def _unmet_range(self, value: Array) -> str | None:
        # Zero passes, since an exponential can underflow.
        return None if (value >= 0).all() else "positive"

    def _targets(self, y: Array, output: Output) -> Array:
        if len(wrong := y[(y < 0) | (y % 1 != 0)]):
            raise ValueError(f"has a Poisson likelihood, so `y` must be counts; got {wrong[0]}.")
        return super()._targets(y, output)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        rate, log_rate = self._mean(output.value), output.value
        if not self.from_logits:
            log_rate = tf.math.log(tf.maximum(rate, _LEAST_PROBABILITY))
        return y * log_rate - rate - tf.math.lgamma(y + 1)

    def _mean(self, value: Any) -> Any:
        return keras.ops.exp(value) if self.from_logits else value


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
        return tf.cast(self.function(y, output.value), y.dtype)


NAMED = {cls.__name__.lower(): cls for cls in (Gaussian, Categorical, Bernoulli, Poisson)}


def get(given: Any) -> Likelihood:
    if isinstance(given, Likelihood):
        return given
    if isinstance(given, str):
        return NAMED[_checks.choice("likelihood", given, NAMED)]()
    if given in NAMED.values():
        return given()
    if isinstance(given, keras.losses.Loss) or getattr(given, "__module__", "").startswith("keras"):
        raise TypeError(
            f"`likelihood` must give a log likelihood, and {given!r} gives a loss. Use one of "
            f"{', '.join(map(repr, NAMED))}."
        )
    if not callable(given):
        raise TypeError(f"`likelihood` must be a name, a likelihood or a function; got {given!r}")
    return Function(given)


def describe(likelihood: Likelihood) -> dict[str, Any]:
    options = {} if isinstance(likelihood, Function) else vars(likelihood)
    return {"name": type(likelihood).__name__.lower(), **options}


def from_description(description: dict[str, Any]) -> Likelihood:
    options = dict(description)
    if (name := options.pop("name")) not in NAMED:
        raise ValueError("The likelihood was a function, so pass it again as `likelihood`")
    return NAMED[name](**options)


def learns_noise(likelihood: Likelihood) -> bool:
    return isinstance(likelihood, Gaussian) and likelihood.stddev is None


def is_classifier(likelihood: Likelihood) -> bool:
    return isinstance(likelihood, Categorical | Bernoulli)
