"""Fast, exact TensorFlow kernels under a Keras 3 and Python API.

Importing the package registers its ops and Keras objects, so saved models that use them load.
"""

import importlib as _importlib
import typing as _typing
from importlib import metadata as _metadata

from tf_plugin import (
    _saved_addons,
    bayes,
    elementwise,
    extend,
    gradients,
    image,
    nn,
    optimizers,
    raw_ops,
    trees,
)
from tf_plugin._native import portable
from tf_plugin._native.serving import library_path
from tf_plugin.nn._accelerate import accelerate
from tf_plugin.nn._explain import explain

if _typing.TYPE_CHECKING:
    from tf_plugin import addons
else:

    def __getattr__(name: str) -> _typing.Any:
        if name == "addons":  # It is imported on first use.
            return _importlib.import_module("tf_plugin.addons")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "accelerate",
    "addons",
    "bayes",
    "elementwise",
    "explain",
    "extend",
    "gradients",
    "image",
    "library_path",
    "nn",
    "optimizers",
    "portable",
    "raw_ops",
    "trees",
]
__version__ = _metadata.version("tf_plugin")

_saved_addons.register_stand_ins()
