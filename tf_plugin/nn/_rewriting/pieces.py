"""A piece is a set of traced ops that compute one known thing, such as a convolution."""

import dataclasses
from typing import Any

import tensorflow as tf

_NOTE = "_tf_plugin_piece"


class UnsupportedError(Exception):
    """Says why ops stay as they are, in words that follow "left to TensorFlow, because"."""


@dataclasses.dataclass(eq=False)
class Piece:
    kind: str
    inputs: dict[str, tf.Tensor]  # The first is the one that flows through the model.
    options: dict[str, Any]
    ops: list[tf.Operation] = dataclasses.field(default_factory=list)
    outputs: list[tf.Tensor] = dataclasses.field(default_factory=list)

    def copy(self) -> "Piece":
        return Piece(self.kind, {**self.inputs}, {**self.options}, [*self.ops], [*self.outputs])

    def note(self) -> None:
        """Keeps the piece on its last op, so that it lives as long as the trace."""
        setattr(self.ops[-1], _NOTE, self)


def noted_on(op: tf.Operation) -> Piece | None:
    return getattr(op, _NOTE, None)


def piece(kind: str, **values: Any) -> Piece:
    """Tensors become the inputs, and other values the options. `None` is left out."""
    inputs = {name: x for name, x in values.items() if isinstance(x, tf.Tensor)}
    for x in inputs.values():
        require(x.dtype == tf.float32 or not x.dtype.is_floating, f"it computes in {x.dtype.name}")
        require(x.shape.rank is not None, "the rank of a tensor is unknown")
    first = next(iter(values.values()))
    require(isinstance(first, tf.Tensor), "its input is not a dense tensor")
    options = {name: x for name, x in values.items() if name not in inputs and x is not None}
    return Piece(kind, inputs, options)


def require(condition: Any, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)
