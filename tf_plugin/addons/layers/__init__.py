"""The most used layers of `tfa.layers`."""

from tf_plugin.addons.layers._elementwise import GELU, StochasticDepth
from tf_plugin.addons.layers._normalization import GroupNormalization, InstanceNormalization
from tf_plugin.addons.layers._pooling import (
    AdaptiveAveragePooling1D,
    AdaptiveAveragePooling2D,
    AdaptiveAveragePooling3D,
    AdaptiveMaxPooling1D,
    AdaptiveMaxPooling2D,
    AdaptiveMaxPooling3D,
)
from tf_plugin.addons.layers._wrappers import SpectralNormalization, WeightNormalization
from tf_plugin.addons.text._layer import CRF

__all__ = [
    "CRF",
    "GELU",
    "AdaptiveAveragePooling1D",
    "AdaptiveAveragePooling2D",
    "AdaptiveAveragePooling3D",
    "AdaptiveMaxPooling1D",
    "AdaptiveMaxPooling2D",
    "AdaptiveMaxPooling3D",
    "GroupNormalization",
    "InstanceNormalization",
    "SpectralNormalization",
    "StochasticDepth",
    "WeightNormalization",
]
