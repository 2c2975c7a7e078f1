"""Finds Keras's activations where they are more than one op, or only look like a ReLU."""

from collections.abc import Callable
from typing import Any

from tf_plugin import _compat
from tf_plugin._patches import SharedPatches

Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]


def activation_patches(wrap_rectifier: Wrapper, wrap_other: Wrapper) -> SharedPatches:
    def replacements() -> dict[str, Any]:
        backend = "keras_backend.ops" if hasattr(_compat.keras_backend, "ops") else "keras_backend"
        return {
            "keras_activations.ReLU.static_call": lambda stock: staticmethod(wrap_rectifier(stock)),
            "keras.layers.PReLU.call": wrap_rectifier,
            "keras_nn.HardSigmoid.call": wrap_other,
            f"{backend}.nn.hard_sigmoid": wrap_other,
        }

    return SharedPatches(replacements)
