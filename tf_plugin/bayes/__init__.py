"""From a Keras model to a posterior, with intervals, scores and checks of convergence."""

from tf_plugin.bayes._likelihoods import (
    Bernoulli,
    Categorical,
    Gaussian,
    Heteroscedastic,
    NegativeBinomial,
    Poisson,
    StudentT,
)
from tf_plugin.bayes._results._diagnostics import ConvergenceWarning
from tf_plugin.bayes._results._posterior import Posterior
from tf_plugin.bayes._sampling._sample import sample

__all__ = [
    "Bernoulli",
    "Categorical",
    "ConvergenceWarning",
    "Gaussian",
    "Heteroscedastic",
    "NegativeBinomial",
    "Poisson",
    "Posterior",
    "StudentT",
    "sample",
]
