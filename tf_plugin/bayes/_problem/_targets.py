"""The observations of one output, with how much each counts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tf_plugin import _checks
from tf_plugin.bayes._likelihoods import (
    Array,
    Categorical,
    Function,
    Likelihood,
    Output,
    StudentT,
    Units,
    is_classifier,
)


class Target(NamedTuple):
    y: Any  # Where the weight is 0, it may hold a stand-in.
    weight: Any  # For leading axes of `y`. It is `None` if all count once.


def checked(likelihood: Likelihood, y: Array, output: Output, factors: Sequence[Array]) -> Target:
    """Each of the `factors` is a mask or weights, for leading axes of `y`."""
    if y.dtype.kind in "OSU":
        raise ValueError("needs a `y` of numbers, not text. Number the classes from 0.")
    if (ignored := likelihood._ignored(y, output)) is not None:
        factors = (*factors, ~ignored)
    weight = None
    for factor in factors:
        if factor.shape == (*y.shape, 1)[: factor.ndim]:
            rank = factor.ndim if weight is None else max(factor.ndim, weight.ndim)
            weight = padded(factor, rank) * (
                np.float32(1) if weight is None else padded(weight, rank)
            )
    if weight is None:
        return Target(likelihood._targets(y, output), None)
    weight = weight.reshape(weight.shape[: y.ndim])
    if isinstance(likelihood, Categorical) and weight.shape[1:] == output.value.shape[1:]:
        weight = weight.min(axis=-1)  # A one-hot row is one observation.
    if not isinstance(likelihood, Function):
        y = _with_stand_ins(likelihood, y, weight == 0, output)
    found = likelihood._targets(y, output)
    if weight.size == found.size:
        weight = weight.reshape(found.shape)
    return Target(found, weight.astype(output.value.dtype))


def _with_stand_ins(likelihood: Likelihood, y: Array, hidden: Array, output: Output) -> Array:
    """What does not count may be anything, so it must not reach the checks or the gradients."""
    is_one_hot = isinstance(likelihood, Categorical) and y.shape[1:] == output.value.shape[1:]
    return np.where(padded(hidden, y.ndim), np.arange(y.shape[-1]) == 0 if is_one_hot else 0, y)


def with_class_weight(
    likelihood: Likelihood, target: Target, output: Output, class_weight: Mapping[int, float]
) -> Target:
    """A class that `class_weight` leaves out counts once."""
    y, units = target.y, output.value.shape[-1] if output.value.ndim > 1 else 1
    if not isinstance(likelihood, Categorical) and not (is_classifier(likelihood) and units == 1):
        raise ValueError("is not one choice of class, so use `sample_weight`, not `class_weight`.")
    if (label := max(class_weight, default=0)) >= (classes := max(units, 2)):
        raise ValueError(f"has {classes} classes, but `class_weight` has the label {label}.")
    weight = np.ones(y.shape, output.value.dtype)
    for label, factor in class_weight.items():
        weight[y == label] = factor
    return Target(y, weight if target.weight is None else weight * padded(target.weight, y.ndim))


def checked_class_weight(given: Any) -> dict[int, float] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise TypeError(f"`class_weight` must be a dict from labels to weights; got {given!r}")
    return {
        _checks.integer("class_weight", label, least=0): _checks.not_negative("class_weight", x)
        for label, x in sorted(given.items())
    }


def units_of(likelihood: Likelihood, target: Target) -> Units:
    """Those of the targets that count. A unit that never varies has its size as its spread."""
    y, weight = by_unit(target)
    total = np.maximum(weight.sum(axis=0), 1e-30)
    centre = (weight * y).sum(axis=0) / total
    spread = np.sqrt((weight * (y - centre) ** 2).sum(axis=0) / total)
    if isinstance(likelihood, StudentT | Function) and weight.any(axis=0).all():
        # Outliers must not set the scale.
        low, middle, high = np.nanquantile(np.where(weight > 0, y, np.nan), [0.1, 0.5, 0.9], axis=0)
        centre = np.where(high > low, middle, centre)
        spread = np.where(high > low, (high - low) / (2 * special.ndtri(0.9)), spread)
    size = np.where(centre == 0, 1, abs(centre))
    return Units(centre, np.where(spread > 1e-14 * abs(centre), spread, size))


def by_unit(target: Target) -> tuple[Array, Array]:
    """The targets and their weights, as `[observations, units]`."""
    y = np.asarray(target.y, np.float64)
    weight = 1.0 if target.weight is None else padded(np.asarray(target.weight), y.ndim)
    shape = -1, y.shape[-1] if y.ndim > 1 else 1
    return y.reshape(shape), np.broadcast_to(weight, y.shape).reshape(shape).astype(np.float64)


def padded(leading: Any, rank: int) -> Any:
    return leading[(..., *[None] * (rank - len(leading.shape)))]
