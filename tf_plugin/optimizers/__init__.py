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

# A pickle names the module that its class was released in.
_RELEASED_MODULES = (
    "_predictive _samples._predictive _cyclical _addons._averaging _addons._cyclical_rates "
    "_addons._lazy_adam _addons._novograd _addons._rectified _addons._yogi"
)
_sys.modules |= {f"{__name__}.{name}": _sys.modules[__name__] for name in _RELEASED_MODULES.split()}
vars(_sys.modules[f"{__name__}._samplers"]).update(PSGLD=PSGLD, SGHMC=SGHMC, SGLD=SGLD)
