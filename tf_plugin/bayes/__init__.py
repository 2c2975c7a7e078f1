"""From a Keras model to a posterior, with intervals, scores and checks of convergence."""

from tf_plugin.bayes._diagnostics import ConvergenceWarning
from tf_plugin.bayes._likelihoods import (
    Bernoulli,
    Categorical,
    Gaussian,
    Heteroscedastic,
    NegativeBinomial,
    Poisson,
    StudentT,
)
from tf_plugin.bayes._posterior import Posterior
from tf_plugin.bayes._sample import sample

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
