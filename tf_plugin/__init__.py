"""Fast, exact TensorFlow kernels under a Keras 3 and Python API.

Importing the package registers its ops and Keras objects, so saved models that use them load.
"""

from importlib import metadata as _metadata

from tf_plugin import bayes, elementwise, extend, gradients, image, nn, optimizers, raw_ops, trees
from tf_plugin._native import portable
from tf_plugin.nn._accelerate import accelerate
from tf_plugin.nn._explain import explain

__all__ = [
    "accelerate",
    "bayes",
    "elementwise",
    "explain",
    "extend",
    "gradients",
    "image",
    "nn",
    "optimizers",
    "portable",
    "raw_ops",
    "trees",
]
# A build's full version also names its TensorFlow, as in 0.3.0+tf2.22.
__version__ = _metadata.version("tf_plugin").partition("+")[0]
