"""Samplers for Bayesian deep learning through `model.fit`."""

import sys as _sys

from tf_plugin.optimizers import v1
from tf_plugin.optimizers._cyclical import CyclicalSchedule
from tf_plugin.optimizers._samplers import PSGLD, SGHMC, SGLD
from tf_plugin.optimizers._samples._arviz import to_arviz
from tf_plugin.optimizers._samples._posterior import PosteriorSamples
from tf_plugin.optimizers._samples._predictive import Prediction, Uncertainty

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

# Pickles of predictions name the module that their classes were released in.
_sys.modules["tf_plugin.optimizers._predictive"] = _sys.modules[Prediction.__module__]
