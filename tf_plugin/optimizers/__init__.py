"""Samplers for Bayesian deep learning through `model.fit`."""

from tf_plugin.optimizers import v1
from tf_plugin.optimizers._arviz import to_arviz
from tf_plugin.optimizers._cyclical import CyclicalSchedule
from tf_plugin.optimizers._posterior import PosteriorSamples
from tf_plugin.optimizers._predictive import Prediction, Uncertainty
from tf_plugin.optimizers._samplers import PSGLD, SGHMC, SGLD

__all__ = [
    "PSGLD",
    "SGHMC",
    "SGLD",
    "CyclicalSchedule",
    "PosteriorSamples",
    "Prediction",
    "Uncertainty",
    "to_arviz",
    "v1",
]
