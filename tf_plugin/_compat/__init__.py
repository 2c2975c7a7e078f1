"""Every private TensorFlow or Keras name that the package uses."""

from tf_plugin._compat.keras_internals import JointOptimizer
from tf_plugin._compat.tensorflow_internals import (
    Batched,
    register_vectorizer,
    scope_device,
    tracing_for_xla,
)

__all__ = ["Batched", "JointOptimizer", "register_vectorizer", "scope_device", "tracing_for_xla"]
