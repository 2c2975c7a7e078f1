"""The optimizers and learning rates of `tfa.optimizers`, fused."""

from tf_plugin.optimizers import (
    SWA,
    AdaBelief,
    CyclicalLearningRate,
    ExponentialCyclicalLearningRate,
    LazyAdam,
    Lookahead,
    NovoGrad,
    RectifiedAdam,
    Triangular2CyclicalLearningRate,
    TriangularCyclicalLearningRate,
    Yogi,
)
from tf_plugin.optimizers._rules._averaging import AveragedOptimizerWrapper
from tf_plugin.optimizers._rules._cocob import COCOB
from tf_plugin.optimizers._rules._constrained import ConditionalGradient, ProximalAdagrad
from tf_plugin.optimizers._rules._decoupled_decay import (
    SGDW,
    AdamW,
    DecoupledWeightDecayExtension,
    extend_with_decoupled_weight_decay,
)
from tf_plugin.optimizers._rules._lamb import LAMB
from tf_plugin.optimizers._rules._moving_average import MovingAverage
from tf_plugin.optimizers._rules._multi_optimizer import MultiOptimizer

__all__ = [
    "COCOB",
    "LAMB",
    "SGDW",
    "SWA",
    "AdaBelief",
    "AdamW",
    "AveragedOptimizerWrapper",
    "ConditionalGradient",
    "CyclicalLearningRate",
    "DecoupledWeightDecayExtension",
    "ExponentialCyclicalLearningRate",
    "LazyAdam",
    "Lookahead",
    "MovingAverage",
    "MultiOptimizer",
    "NovoGrad",
    "ProximalAdagrad",
    "RectifiedAdam",
    "Triangular2CyclicalLearningRate",
    "TriangularCyclicalLearningRate",
    "Yogi",
    "extend_with_decoupled_weight_decay",
]
