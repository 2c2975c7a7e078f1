"""Fused Keras optimizers, and samplers for Bayesian deep learning through `model.fit`."""

import sys as _sys

from tf_plugin._posterior.statistics import Prediction, Uncertainty
from tf_plugin.optimizers import v1
from tf_plugin.optimizers._addons._averaging import SWA, Lookahead
from tf_plugin.optimizers._addons._cyclical_rates import (
    CyclicalLearningRate,
    ExponentialCyclicalLearningRate,
    Triangular2CyclicalLearningRate,
    TriangularCyclicalLearningRate,
)
from tf_plugin.optimizers._addons._lazy_adam import LazyAdam
from tf_plugin.optimizers._addons._novograd import NovoGrad
from tf_plugin.optimizers._addons._rectified import AdaBelief, RectifiedAdam
from tf_plugin.optimizers._addons._yogi import Yogi
from tf_plugin.optimizers._base import Sampler
from tf_plugin.optimizers._cyclical import CyclicalSchedule
from tf_plugin.optimizers._fusion._fuse import fuse
from tf_plugin.optimizers._samplers import PSGLD, SGHMC, SGLD
from tf_plugin.optimizers._samples._arviz import to_arviz
from tf_plugin.optimizers._samples._posterior import PosteriorSamples

__all__ = [
    "PSGLD",
    "SGHMC",
    "SGLD",
    "SWA",
    "AdaBelief",
    "CyclicalLearningRate",
    "CyclicalSchedule",
    "ExponentialCyclicalLearningRate",
    "LazyAdam",
    "Lookahead",
    "NovoGrad",
    "PosteriorSamples",
    "Prediction",
    "RectifiedAdam",
    "Sampler",
    "Triangular2CyclicalLearningRate",
    "TriangularCyclicalLearningRate",
    "Uncertainty",
    "Yogi",
    "fuse",
    "to_arviz",
    "v1",
]

# Pickles of predictions name the modules that their classes were released in.
_sys.modules["tf_plugin.optimizers._predictive"] = _sys.modules[Prediction.__module__]
_sys.modules["tf_plugin.optimizers._samples._predictive"] = _sys.modules[Prediction.__module__]
