"""The most used metrics of `tfa.metrics`. They heed sample weights and Keras's masks."""

from tf_plugin.addons.metrics._agreement import CohenKappa, MatthewsCorrelationCoefficient
from tf_plugin.addons.metrics._decisions import F1Score, FBetaScore, HammingLoss
from tf_plugin.addons.metrics._r_square import RSquare

__all__ = [
    "CohenKappa",
    "F1Score",
    "FBetaScore",
    "HammingLoss",
    "MatthewsCorrelationCoefficient",
    "RSquare",
]
