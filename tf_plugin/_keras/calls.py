"""What Keras passes to and from a layer's call beside its arguments and results."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _compat, _graph

# A loss reads the logits behind a sigmoid or softmax, which stay exact where those saturate.
NOTES = "_keras_mask", "_keras_logits"
_SETTING_TYPES = bool, int, float, str, types.NoneType, types.FunctionType


@contextlib.contextmanager
def diverted_losses(layer: keras.Layer) -> Iterator[list[tf.Tensor]]:
    """Collects what the layer, and those in it, give to `add_loss` within the block."""
    earlier = {each: list(each._losses) for each in layer._flatten_layers()}
    added: list[tf.Tensor] = []
    try:
        yield added
    finally:
        for each in layer._flatten_layers():
            known = set(map(id, earlier.get(each, ())))
            added += [loss for loss in each._losses if id(loss) not in known]
            each._losses[:] = earlier.get(each, [])


def in_stateless_call() -> bool:

    return _compat.stateless_scope.in_stateless_scope()


def settings_of(layer: keras.Layer) -> list[Any]:
    """The plain Python values that a trace of the layer may have frozen."""

    def plain(owner: Any) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(owner).items()
            if isinstance(value, _SETTING_TYPES) and name[0] != "_" and name not in _NOT_SETTINGS
        }

    context = _compat.keras_global_state.get_global_attribute("current_call_ctx")
    return [
        plain(context) if context else {},
        *((id(x), x.trainable, x.dtype_policy.name, plain(x)) for x in layer._flatten_layers()),
    ]


# These attributes are ignored. A trace is already keyed by `training`, and the others change
# without changing what a call does.
_NOT_SETTINGS = {
    "training",
    "built",
    "compiled",
    "stop_training",
    "stop_evaluating",
    "stop_predicting",
}


def set_mask(tensor: tf.Tensor, mask: tf.Tensor) -> None:
    """Sets a mask that `compute_mask` cannot give, because it sees only the first argument."""
    tensor._keras_mask = mask


def keras_is_choosing_jit() -> bool:
    """Whether the caller is part of how Keras settles `jit_compile="auto"`."""
    return _graph.is_called_from(keras.Model._resolve_auto_jit_compile)
