"""Carries what Keras notes on a tensor, such as its mask, into and out of a trace."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

# A loss reads the logits behind a sigmoid or softmax, which stay exact where those saturate.
_NOTES = "_keras_mask", "_keras_logits"


class _Noted(tf.experimental.ExtensionType):
    value: tf.Tensor
    notes: Mapping[str, tf.Tensor]


def _packed(value: Any) -> Any:
    if isinstance(value, keras.Variable):
        return value.value  # `tf.function` cannot take Keras's own.
    if not isinstance(value, tf.Tensor):
        return value
    notes = {name: getattr(value, name, None) for name in _NOTES}
    notes = {name: note for name, note in notes.items() if isinstance(note, tf.Tensor)}
    return _Noted(value, notes) if notes else value


def _unpacked(value: Any) -> Any:
    if not isinstance(value, _Noted):
        return value
    for name, note in value.notes.items():
        setattr(value.value, name, note)
    return value.value


def mapped(convert: Callable[[Any], Any], structure: Any) -> Any:
    leaves = tf.nest.flatten(structure)
    converted = list(map(convert, leaves))
    if all(new is old for new, old in zip(converted, leaves, strict=True)):
        return structure
    return tf.nest.pack_sequence_as(structure, converted)


@tf.autograph.experimental.do_not_convert
def pack(structure: Any) -> Any:
    return mapped(_packed, structure)


@tf.autograph.experimental.do_not_convert
def unpack(structure: Any) -> Any:
    return mapped(_unpacked, structure)
