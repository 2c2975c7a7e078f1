"""The most used losses of `tfa.losses`, as classes and as functions."""

from tf_plugin.addons.losses._boxes import GIoULoss, giou_loss
from tf_plugin.addons.losses._pointwise import (
    ContrastiveLoss,
    PinballLoss,
    SigmoidFocalCrossEntropy,
    contrastive_loss,
    pinball_loss,
    sigmoid_focal_crossentropy,
)
from tf_plugin.addons.losses._triplets import (
    TripletHardLoss,
    TripletSemiHardLoss,
    triplet_hard_loss,
    triplet_semihard_loss,
)

__all__ = [
    "ContrastiveLoss",
    "GIoULoss",
    "PinballLoss",
    "SigmoidFocalCrossEntropy",
    "TripletHardLoss",
    "TripletSemiHardLoss",
    "contrastive_loss",
    "giou_loss",
    "pinball_loss",
    "sigmoid_focal_crossentropy",
    "triplet_hard_loss",
    "triplet_semihard_loss",
]
