"""Finds Keras's activations where they are more than one op, or only look like a ReLU."""

from collections.abc import Callable
from typing import Any

import keras
from keras.src import backend
from keras.src.activations import activations
from keras.src.ops import nn

from tf_plugin._compat.patches import SharedPatches

Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]


def activation_patches(wrap_rectifier: Wrapper, wrap_other: Wrapper) -> SharedPatches:
    return SharedPatches(
        (activations.ReLU, "static_call", lambda stock: staticmethod(wrap_rectifier(stock))),
        (keras.layers.PReLU, "call", wrap_rectifier),
        (nn.HardSigmoid, "call", wrap_other),
        # Keras 3.12 has no `backend.ops`.
        (getattr(backend, "ops", backend).nn, "hard_sigmoid", wrap_other),
    )
