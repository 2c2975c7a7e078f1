"""Samplers for Bayesian deep learning through `model.fit`."""

from tf_plugin.optimizers._posterior import PosteriorSamples, Prediction
from tf_plugin.optimizers._psgld import PSGLD

__all__ = ["PSGLD", "PosteriorSamples", "Prediction"]
