"""How an observation scatters about one output of a model."""

from typing import Any

import keras

from tf_plugin import _checks
from tf_plugin.bayes._likelihoods._base import Array, Learned, Likelihood, Output, Units
from tf_plugin.bayes._likelihoods._counts import Count, NegativeBinomial, Poisson
from tf_plugin.bayes._likelihoods._function import Function
from tf_plugin.bayes._likelihoods._labels import Bernoulli, Categorical
from tf_plugin.bayes._likelihoods._measurements import (
    Gaussian,
    Heteroscedastic,
    Measurement,
    StudentT,
)

__all__ = [
    "Array",
    "Bernoulli",
    "Categorical",
    "Count",
    "Function",
    "Gaussian",
    "Heteroscedastic",
    "Learned",
    "Likelihood",
    "Measurement",
    "NegativeBinomial",
    "Output",
    "Poisson",
    "StudentT",
    "Units",
]

NAMED: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "heteroscedastic": Heteroscedastic,
    "student_t": StudentT,
    "categorical": Categorical,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
}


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
    for name, kind in NAMED.items():
        if isinstance(likelihood, kind):
            return {"name": name, **vars(likelihood)}
    return {"name": "function"}


def from_description(description: dict[str, Any]) -> Likelihood:
    options = dict(description)
    if (name := options.pop("name")) not in NAMED:
        raise ValueError("The likelihood was a function, so pass it again as `likelihood`")
    return NAMED[name](**options)


def learns_noise(likelihood: Likelihood) -> bool:
    return bool(likelihood._learned())


def is_classifier(likelihood: Likelihood) -> bool:
    return isinstance(likelihood, Categorical | Bernoulli)
