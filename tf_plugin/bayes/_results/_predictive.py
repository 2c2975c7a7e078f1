"""What the draws together say of a new observation. `values` are the outputs of each draw."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf_plugin._posterior import statistics
from tf_plugin.bayes._likelihoods import (
    Array,
    Bernoulli,
    Count,
    Function,
    Likelihood,
    Measurement,
    is_classifier,
)
from tf_plugin.bayes._likelihoods._base import ops_for

_MOST_HALVINGS = 64
_STRAIGHT = 2e-3  # Across this much probability, a distribution function is as good as a line.


def moments(likelihood: Likelihood, values: Any, noise: Any, axis: int) -> tuple[Any, Any]:
    """The mean and the deviation. Like `entropies`, it also builds the exported model."""
    ops, means = ops_for(values), likelihood._mean(values)
    mean, variance = statistics.moments(means, axis)
    if isinstance(likelihood, Function):
        return mean, None  # It does not tell its noise.
    if is_classifier(likelihood):
        return mean, ops.sqrt(ops.maximum(mean * (1 - mean), 0))
    own = likelihood._variance(values, noise)
    if not isinstance(own, float):
        own = ops_for(own).mean(own, axis=axis)
    return mean, ops.sqrt(variance + own)


def entropies(likelihood: Likelihood, values: Any, axis: int) -> tuple[Any, ...]:
    """The fields of an `Uncertainty`."""
    independent = isinstance(likelihood, Bernoulli)
    return tuple(statistics.entropies(likelihood._mean(values), axis, independent=independent))


def distribution(likelihood: Likelihood, values: Array, noise: Any) -> Callable[[Array], Array]:
    """The probability that an observation is at most the argument."""
    of_each_draw = likelihood._distribution(values, noise)
    return lambda y: of_each_draw(y).mean(axis=0)


def quantile(likelihood: Measurement | Count, values: Array, noise: Any, level: float) -> Array:
    """By bisection. A count's is the least that reaches the level."""
    at_most = distribution(likelihood, values, noise)
    if isinstance(likelihood, Count):
        means, variances = likelihood._mean(values), likelihood._variance(values, noise)
        # Cantelli's inequality bounds each draw's own quantile.
        lows = np.maximum(means - np.sqrt(variances * (1 - level) / level), 0)
        highs = means + np.sqrt(variances * level / (1 - level))
        low, high = np.floor(lows.min(axis=0)) - 1, np.ceil(highs.max(axis=0))
        for _ in range(_MOST_HALVINGS):
            if not (high - low > 1).any():
                break
            middle = np.ceil((low + high) / 2)
            reached = at_most(middle) >= level
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.asarray(high)
    own = likelihood._quantile(level, values, noise)
    low, high = ([end, at_most(end)] for end in (own.min(axis=0), own.max(axis=0)))
    for _ in range(_MOST_HALVINGS):
        if not (high[1] - low[1] > _STRAIGHT * min(10 * level, 10 - 10 * level, 1)).any():
            break
        middle = [end := (low[0] + high[0]) / 2, at_most(end)]
        reached = middle[1] >= level
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    share = np.clip((level - low[1]) / np.maximum(high[1] - low[1], 1e-300), 0, 1)
    return np.asarray(low[0] + share * (high[0] - low[0]))
