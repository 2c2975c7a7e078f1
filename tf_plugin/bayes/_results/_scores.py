"""Compares predictions with observations. Each score is a weighted mean."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from tf_plugin.bayes._likelihoods import Array, Categorical, Count, Function, is_classifier
from tf_plugin.bayes._problem import _targets
from tf_plugin.bayes._results import _predictive
from tf_plugin.bayes._results._draws import Chunk, Draws

MASS = 0.9
_BINS = 10


class Measured(NamedTuple):
    """For each observation of a regression."""

    weight: Array
    error: Array
    below: Array  # The predicted probability of a smaller value.
    at_most: Array

    def coverage(self, mass: float) -> float:
        is_inside = (self.at_most >= (1 - mass) / 2) & (self.below < (1 + mass) / 2)
        return _mean(is_inside, self.weight)

    def scores(self) -> dict[str, float]:
        rmse = math.sqrt(_mean(self.error**2, self.weight))
        return {"rmse": rmse, "coverage": self.coverage(MASS)}


class Classified(NamedTuple):
    """For each observation of a classifier."""

    weight: Array
    is_right: Array
    confidence: Array
    squared_error: Array

    def bins(self) -> tuple[Array, Array, Array]:
        """The count, the summed confidence and the number right, in equal bins of confidence."""
        bins = np.minimum(np.nan_to_num(self.confidence) * _BINS, _BINS - 1).astype(int)
        count, confidence, right = (
            np.bincount(bins, x * self.weight) for x in (1, self.confidence, self.is_right)
        )
        return count, confidence, right

    def scores(self) -> dict[str, float]:
        count, confidence, right = self.bins()
        return {
            "error": 1 - _mean(self.is_right, self.weight),
            "brier": _mean(self.squared_error, self.weight),
            "calibration_error": float(abs(confidence - right).sum() / count.sum()),
        }


def of_rows(draws: Draws, chunk: Chunk) -> tuple[Array, Array]:
    """The log likelihood of each example under all draws together, and its weight."""
    assert chunk.log_likelihoods is not None
    # A weight counts an example's prediction more often. It does not sharpen it.
    weight = _weight_of_rows(chunk)
    own = np.float64(chunk.log_likelihoods) / np.where(weight > 0, weight, 1)
    return special.logsumexp(own, 0, 1 / draws.count), weight


def compare(
    draws: Draws, chunks: Iterable[Chunk]
) -> tuple[float, dict[int, Measured | Classified]]:
    """The mean log likelihood of an example, and the comparisons of each output that has any."""
    rows, parts = [], {}  # type: ignore[var-annotated]
    for chunk in chunks:
        rows.append(of_rows(draws, chunk))
        for index, likelihood in enumerate(draws.heads.likelihoods):
            if not isinstance(likelihood, Function):
                parts.setdefault(index, []).append(_of_output(draws, chunk, index))
    if not any(weight.any() for _, weight in rows):
        raise ValueError("No observation counts: each one is masked, ignored or has the weight 0")
    joined = {
        index: type(own[0])(*map(np.concatenate, zip(*own, strict=True)))
        for index, own in parts.items()
    }
    counted = {index: own for index, own in joined.items() if len(own.weight)}
    return _mean(*np.concatenate(rows, axis=1)), counted


def _weight_of_rows(chunk: Chunk) -> Array:
    """The greatest of each example's weights."""
    assert chunk.targets is not None
    weights = [np.ones(len(y)) if x is None else x for y, x in chunk.targets]
    return np.asarray(np.max([x.reshape(len(x), -1).max(axis=1) for x in weights], axis=0))


def _of_output(draws: Draws, chunk: Chunk, index: int) -> Measured | Classified:
    assert chunk.targets is not None
    likelihood, values = draws.heads.likelihoods[index], chunk.values[index].astype(np.float64)
    y = chunk.targets[index].y.astype(np.float64)
    weight = _targets.by_unit(chunk.targets[index])[1].reshape(y.shape)
    mean = likelihood._mean(values).mean(axis=0)
    found: Measured | Classified
    if isinstance(likelihood, Categorical):
        squares = ((mean - (y[..., None] == np.arange(mean.shape[-1]))) ** 2).sum(axis=-1)
        found = Classified(weight, mean.argmax(axis=-1) == y, mean.max(axis=-1), squares)
    elif is_classifier(likelihood):
        found = Classified(weight, (mean > 0.5) == y, np.maximum(mean, 1 - mean), (mean - y) ** 2)
    else:
        at_most = _predictive.distribution(likelihood, values, draws.noise(index, values.ndim))
        level = at_most(y)
        below = at_most(y - 1) if isinstance(likelihood, Count) else level
        found = Measured(weight, mean - y, below, level)
    return type(found)(*(field[weight > 0] for field in found))


def _mean(values: Array, weights: Array) -> float:
    return float(np.average(values, weights=weights))
