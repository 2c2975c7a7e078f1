"""The most used parts of tensorflow-addons 0.23, with its arguments and numbers, on Keras 3.

Write `from tf_plugin import addons as tfa`. Any other name of Addons raises an `AttributeError`
that gives its replacement; docs/migration.md lists them all.
"""

import sys as _sys

from tf_plugin.addons import _lookup, activations, image, layers, losses, metrics, optimizers, text

__all__ = ["activations", "image", "layers", "losses", "metrics", "optimizers", "text"]
__version__ = "0.23.0"  # The release of tensorflow-addons that this follows.

_lookup.install(_sys.modules[__name__], *map(globals().__getitem__, __all__))
