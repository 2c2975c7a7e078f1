"""Every private TensorFlow or Keras name that the package uses."""

from tf_plugin._compat.graph_optimizer import GraphOptimizer, export_to_v1_train
from tf_plugin._compat.keras_internals import JointOptimizer
from tf_plugin._compat.stock_gradients import replace_image_op_gradient
from tf_plugin._compat.tensorflow_internals import (
    Batched,
    forget_kernels,
    needs_gradient,
    register_vectorizer,
    scope_device,
    tape_is_recording,
    tracing_for_xla,
)

__all__ = [
    "Batched",
    "GraphOptimizer",
    "JointOptimizer",
    "export_to_v1_train",
    "forget_kernels",
    "needs_gradient",
    "register_vectorizer",
    "replace_image_op_gradient",
    "scope_device",
    "tape_is_recording",
    "tracing_for_xla",
]
