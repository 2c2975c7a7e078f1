"""Carries what Keras notes on a tensor, such as its mask, into and out of a trace."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _keras


class _Noted(tf.experimental.ExtensionType):
    value: tf.Tensor
    notes: Mapping[str, tf.Tensor]


def _packed(value: Any) -> Any:
    if isinstance(value, keras.Variable):
        return value.value  # `tf.function` cannot take Keras's own.
    if not isinstance(value, tf.Tensor):
        return value
    notes = {name: getattr(value, name, None) for name in _keras.NOTES}
    notes = {name: note for name, note in notes.items() if isinstance(note, tf.Tensor)}
    return _Noted(value, notes) if notes else value


def _unpacked(value: Any) -> Any:
    if not isinstance(value, _Noted):
        return value
    for name, note in value.notes.items():
        setattr(value.value, name, note)
    return value.value


def _mapped(convert: Callable[[Any], Any], structure: Any) -> Any:
    leaves = tf.nest.flatten(structure)
    converted = list(map(convert, leaves))
    if all(new is old for new, old in zip(converted, leaves, strict=True)):
        return structure
    return tf.nest.pack_sequence_as(structure, converted)


@tf.autograph.experimental.do_not_convert
def pack(structure: Any) -> Any:
    return _mapped(_packed, structure)


@tf.autograph.experimental.do_not_convert
def unpack(structure: Any) -> Any:
    return _mapped(_unpacked, structure)


def on_packed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `function` so that it takes packed arguments and returns packed results."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = unpack((arguments, keywords))
        return pack(function(*arguments, **keywords))

    look_like(function, call)
    call.__name__ = call.__name__.strip("<>")  # AutoGraph would look for a lambda in this file.
    return call


def look_like(function: Callable[..., Any], wrapper: Any) -> None:
    # Not `functools.wraps`: TensorFlow follows `__wrapped__`, and would call the original.
    wrapper.__name__, wrapper.__doc__ = getattr(function, "__name__", "fused"), function.__doc__
    with contextlib.suppress(ValueError):  # Not every callable has a signature.
        wrapper.__signature__ = inspect.signature(function)
