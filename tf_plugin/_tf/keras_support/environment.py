"""Refuses to run a layer where Keras is not Keras 3 on TensorFlow."""

import sys
from typing import Any

import keras
import tensorflow as tf

LEGACY_KERAS = "Keras 2 (tf_keras, which is what tf.keras means with TF_USE_LEGACY_KERAS=1)"


def is_from_legacy_keras(value: Any) -> bool:
    return any(base.__module__.startswith("tf_keras.") for base in type(value).__mro__)


def check_backend(user: Any) -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise RuntimeError(
            f"{type(user).__name__} needs Keras's TensorFlow backend; got {backend!r}. "
            "Set KERAS_BACKEND=tensorflow."
        )


@tf.autograph.experimental.do_not_convert
def check_environment(layer: keras.Layer, inputs: Any) -> None:
    """Raises an error unless the layer is used with Keras 3 on TensorFlow.

    Layers check when they are called, not when they are made, so that methods such as
    `Vocabulary.encode` work anywhere.
    """
    check_backend(layer)
    legacy = sys.modules.get("tf_keras.src.engine.base_layer_utils")
    if legacy is not None and (
        legacy.call_context().in_call or any(map(is_from_legacy_keras, tf.nest.flatten(inputs)))
    ):
        raise RuntimeError(
            f"{type(layer).__name__} is a Keras 3 layer, and a model of {LEGACY_KERAS} would not "
            "train it, save it or tell it when it is training. Build the model with `import "
            "keras`, or unset TF_USE_LEGACY_KERAS."
        )


class CheckedLayer(keras.Layer):
    """The base of the package's layers. An override of `__call__` must also check Keras."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        check_environment(self, (arguments, keywords))
        return super().__call__(*arguments, **keywords)
