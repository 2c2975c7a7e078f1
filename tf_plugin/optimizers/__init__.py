"""Fused Keras optimizers, and samplers for Bayesian deep learning through `model.fit`."""

import sys as _sys

from tf_plugin._posterior.statistics import Prediction, Uncertainty
from tf_plugin.optimizers import v1
from tf_plugin.optimizers._collecting._arviz import to_arviz
from tf_plugin.optimizers._collecting._posterior_samples import PosteriorSamples
from tf_plugin.optimizers._fusion._fuse import fuse
from tf_plugin.optimizers._rules._averaging import SWA, Lookahead
from tf_plugin.optimizers._rules._cyclical_rates import (
    CyclicalLearningRate,
    ExponentialCyclicalLearningRate,
    Triangular2CyclicalLearningRate,
    TriangularCyclicalLearningRate,
)
from tf_plugin.optimizers._rules._lazy_adam import LazyAdam
from tf_plugin.optimizers._rules._novograd import NovoGrad
from tf_plugin.optimizers._rules._rectified import AdaBelief, RectifiedAdam
from tf_plugin.optimizers._rules._yogi import Yogi
from tf_plugin.optimizers._samplers.cyclical_step_size import CyclicalSchedule
from tf_plugin.optimizers._samplers.keras_samplers import PSGLD, SGHMC, SGLD
from tf_plugin.optimizers._samplers.sampler import Sampler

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
_sys.modules["tf_plugin.optimizers._collecting._predictive"] = _sys.modules[Prediction.__module__]
