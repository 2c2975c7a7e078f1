"""Compares predictions with observations."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from tf_plugin.bayes import _predictive
from tf_plugin.bayes._draws import Chunk, Draws
from tf_plugin.bayes._likelihoods import Array, Categorical, Function, is_classifier

MASS = 0.9
_BINS = 10


class Measured(NamedTuple):
    """For each observation of a regression."""

    error: Array
    below: Array  # The predicted probability of a smaller value.
    at_most: Array

    def coverage(self, mass: float) -> float:
        return float(np.mean((self.at_most >= (1 - mass) / 2) & (self.below < (1 + mass) / 2)))

    def scores(self) -> dict[str, float]:
        return {"rmse": math.sqrt(np.mean(self.error**2)), "coverage": self.coverage(MASS)}


class Classified(NamedTuple):
    """For each observation of a classifier."""

    is_right: Array
    confidence: Array
    squared_error: Array

    def bins(self) -> tuple[Array, Array, Array]:
        """The count, the summed confidence and the number right, in equal bins of confidence."""
        bins = np.minimum(np.nan_to_num(self.confidence) * _BINS, _BINS - 1).astype(int)
        count, confidence, right = (
            np.bincount(bins, x) for x in (None, self.confidence, self.is_right)
        )
        return count, confidence, right

    def scores(self) -> dict[str, float]:
        count, confidence, right = self.bins()
        return {
            "error": float(1 - self.is_right.mean()),
            "brier": float(self.squared_error.mean()),
            "calibration_error": float(abs(confidence - right).sum() / count.sum()),
        }


def compare(
    draws: Draws, chunks: Iterable[Chunk]
) -> tuple[Array, dict[int, Measured | Classified]]:
    """Each example's log likelihood, and the comparisons of each output that has any."""
    terms, parts = [], {}  # type: ignore[var-annotated]
    for chunk in chunks:
        assert chunk.log_likelihoods is not None
        terms.append(special.logsumexp(np.float64(chunk.log_likelihoods), 0, 1 / draws.count))
        for index, likelihood in enumerate(draws.heads.likelihoods):
            if not isinstance(likelihood, Function):
                parts.setdefault(index, []).append(_of_output(draws, chunk, index))
    joined = {
        index: type(own[0])(*map(np.concatenate, zip(*own, strict=True)))
        for index, own in parts.items()
    }
    return np.concatenate(terms), joined


def _of_output(draws: Draws, chunk: Chunk, index: int) -> Measured | Classified:
    assert chunk.targets is not None
    likelihood, y = draws.heads.likelihoods[index], chunk.targets[index].astype(np.float64)
    means = _predictive.means(likelihood, chunk.values[index])
    mean = means.mean(axis=0)
    found: Measured | Classified
    if isinstance(likelihood, Categorical):
        errors = mean - (y[..., None] == np.arange(mean.shape[-1]))
        found = Classified(mean.argmax(axis=-1) == y, mean.max(axis=-1), (errors**2).sum(axis=-1))
    elif is_classifier(likelihood):
        found = Classified((mean > 0.5) == y, np.maximum(mean, 1 - mean), (mean - y) ** 2)
    else:
        noise = draws.noise(index, means.ndim)
        at_most = _predictive.distribution(likelihood, means, noise)
        level = at_most(y)
        found = Measured(mean - y, at_most(y - 1) if noise is None else level, level)
    mask = chunk.masks[index]
    kept = ... if mask is None or mask.ndim > y.ndim else mask
    return type(found)(*(np.ravel(field[kept]) for field in found))
