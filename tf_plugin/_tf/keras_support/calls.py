"""What Keras passes to and from a layer's call beside its arguments and results."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import graphs, private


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
    return private.stateless_scope.in_stateless_scope()


def tensors_kept_by(layer: keras.Layer) -> Iterator[tf.Tensor]:
    """The tensors in the attributes of the layer and of those in it, such as added losses."""
    pending: list[Any] = [vars(each) for each in layer._flatten_layers()]
    seen = {}  # It holds the containers, so that their ids stay their own.
    while pending:
        value = pending.pop()
        if isinstance(value, tf.Tensor):
            yield value
        elif isinstance(value, dict | list | tuple | SimpleNamespace) and id(value) not in seen:
            seen[id(value)] = value
            value = vars(value) if isinstance(value, SimpleNamespace) else value
            pending += value.values() if isinstance(value, dict) else value


def set_mask(tensor: tf.Tensor, mask: tf.Tensor) -> None:
    """Sets a mask that `compute_mask` cannot give, because it sees only the first argument."""
    tensor._keras_mask = mask


def keras_is_choosing_jit() -> bool:
    """Whether the caller is part of how Keras settles `jit_compile="auto"`."""
    return graphs.is_called_from(keras.Model._resolve_auto_jit_compile)
