"""Lets Keras load the objects of `tf_plugin.addons` before that area has been imported.

Each is registered under the name that tensorflow-addons gave it. Until the area is imported, a
stand-in holds that name. Using a stand-in imports the area, whose objects then take the names.
"""

import importlib
from typing import Any

import keras

NAMES = """
gelu hardshrink lisht mish rrelu snake softshrink sparsemax tanhshrink AdaptiveAveragePooling1D
AdaptiveAveragePooling2D AdaptiveAveragePooling3D AdaptiveMaxPooling1D AdaptiveMaxPooling2D
AdaptiveMaxPooling3D CRF GELU GroupNormalization InstanceNormalization SpectralNormalization
StochasticDepth WeightNormalization ContrastiveLoss GIoULoss PinballLoss SigmoidFocalCrossEntropy
TripletHardLoss TripletSemiHardLoss contrastive_loss giou_loss pinball_loss
sigmoid_focal_crossentropy triplet_hard_loss triplet_semihard_loss CohenKappa F1Score FBetaScore
HammingLoss MatthewsCorrelationCoefficient RSquare AdamW COCOB ConditionalGradient LAMB
MovingAverage MultiOptimizer OptimizerWithDecoupledWeightDecay ProximalAdagrad SGDW CRFModelWrapper
"""


def _stand_in(name: str) -> Any:
    def real() -> Any:
        importlib.import_module("tf_plugin.addons")
        return keras.saving.get_custom_objects()[f"Addons>{name}"]

    def function(*arguments: Any, **keywords: Any) -> Any:
        return real()(*arguments, **keywords)

    def from_config(config: dict[str, Any]) -> Any:
        return real().from_config(config)

    if name.islower():
        function.__name__ = name
        return function
    methods = {"from_config": staticmethod(from_config), "get_config": None}
    return type(name, (), methods)


def register_stand_ins() -> None:
    for name in NAMES.split():
        keras.saving.register_keras_serializable("Addons")(_stand_in(name))
