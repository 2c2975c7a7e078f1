"""Base classes and helpers that reach into how Keras calls, names and stores layers."""

from tf_plugin._tf.keras_support.calls import (
    diverted_losses,
    in_stateless_call,
    keras_is_choosing_jit,
    set_mask,
)
from tf_plugin._tf.keras_support.environment import (
    LEGACY_KERAS,
    CheckedLayer,
    check_backend,
    check_environment,
    is_from_legacy_keras,
)
from tf_plugin._tf.keras_support.names import rename_where_names_clash
from tf_plugin._tf.keras_support.proxy import ProxyModel, innermost
from tf_plugin._tf.keras_support.rewriting import rewritten_call

__all__ = [
    "LEGACY_KERAS",
    "CheckedLayer",
    "ProxyModel",
    "check_backend",
    "check_environment",
    "diverted_losses",
    "in_stateless_call",
    "innermost",
    "is_from_legacy_keras",
    "keras_is_choosing_jit",
    "rename_where_names_clash",
    "rewritten_call",
    "set_mask",
]
