"""What the draws together say of a new observation. `values` is `[draws, rows, ...]` throughout."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy import special

from tf_plugin.bayes._likelihoods import (
    Array,
    Bernoulli,
    Gaussian,
    Likelihood,
    Poisson,
    is_classifier,
)

_HALVINGS = 20
_LEAST_PROBABILITY = 1e-30


def means(likelihood: Likelihood, values: Array) -> Array:
    return np.asarray(likelihood._mean(values), np.float64)


def moments(likelihood: Likelihood, means: Any, noise_variance: Any, axis: int) -> tuple[Any, Any]:
    """The mean and the deviation. Like `entropies`, it also builds the exported model."""
    ops = _ops_for(means)
    mean = ops.mean(means, axis=axis)
    if is_classifier(likelihood):
        return mean, ops.sqrt(ops.maximum(mean * (1 - mean), 0))
    spread = ops.mean(ops.square(means - ops.expand_dims(mean, axis)), axis=axis)
    return mean, ops.sqrt(spread + (mean if isinstance(likelihood, Poisson) else noise_variance))


def entropies(likelihood: Likelihood, probabilities: Any, axis: int) -> tuple[Any, Any, Any, Any]:
    """The fields of an `Uncertainty`."""
    ops = _ops_for(probabilities)
    has_units = len(probabilities.shape) > 2

    def entropy(p: Any) -> Any:
        terms = p * ops.log(ops.maximum(p, _LEAST_PROBABILITY))
        if isinstance(likelihood, Bernoulli):
            terms = terms + (1 - p) * ops.log(ops.maximum(1 - p, _LEAST_PROBABILITY))
        return -(ops.sum(terms, axis=-1) if has_units else terms)

    mean = ops.mean(probabilities, axis=axis)
    total, data = entropy(mean), ops.mean(entropy(probabilities), axis=axis)
    return mean, total, ops.maximum(total - data, 0), data


def _ops_for(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else keras.ops


def distribution(likelihood: Likelihood, means: Array, noise: Any) -> Callable[[Array], Array]:
    """The probability that an observation is at most the argument."""
    if isinstance(likelihood, Gaussian):
        return lambda y: special.ndtr((y - means) / noise).mean(axis=0)
    return lambda y: np.where(y < 0, 0, special.pdtr(np.maximum(y, 0), means).mean(axis=0))


def quantile(likelihood: Likelihood, means: Array, noise: Any, level: float) -> Array:
    """By bisection, between the least and the greatest of the draws' own quantiles."""
    below = distribution(likelihood, means, noise)
    are_counts = isinstance(likelihood, Poisson)
    if are_counts:
        low = np.floor(special.pdtrik(level, means.min(axis=0))) - 1
        high = np.ceil(special.pdtrik(level, means.max(axis=0))) + 1
        halvings = int(np.nanmax(high - low, initial=1)).bit_length()
    else:
        own = means + noise * special.ndtri(level)
        low, high, halvings = own.min(axis=0), own.max(axis=0), _HALVINGS
    for _ in range(halvings):
        middle = np.ceil((low + high) / 2) if are_counts else (low + high) / 2
        reached = below(middle) >= level
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high
