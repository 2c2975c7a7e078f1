"""Batches a cell of the user's own over trees."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import keras_support
from tf_plugin.trees._data._forest import PADDING
from tf_plugin.trees._layers import _initial_state, _recurrence
from tf_plugin.trees._layers._schedule import DIRECTIONS
from tf_plugin.trees._layers._tree_layer import TreeLayer, known_features, masked


@keras.saving.register_keras_serializable(package="tf_plugin")
class TreeRNN(TreeLayer):
    """A layer that runs your own recurrent cell over trees, a whole level of nodes at a time.

    Args:
        cell: A layer such as `keras.layers.RNN` takes, for example a `GRUCell`. It has a
            `state_size`, which is a number or a list, and optionally an `output_size`. Its
            `call(inputs, states)` returns `(output, states)`. Going up, an optional method
            `message(parent_inputs, states)` changes a child's states before its parent gets them.
        direction: `"up"` gives a node the sum of its children's states, and `"down"` gives it its
            parent's states. A node that has no such neighbours gets zeros.
        arity: If given, the cell gets the children's states side by side, with shape
            `[nodes, arity, size]`, instead of their sum. It needs `direction="up"`.
        **layer_arguments: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Call arguments:
        x: The nodes' inputs, of shape `[nodes, features]` or `[trees, nodes, features]`.
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding.
        training: Passed on to the cell.
        initial_state: For `direction="down"`, the states that each root gets in place of zeros: a
            tensor of shape `[trees, size]`, or a list with one for each of the cell's states.

    Returns:
        The cell's output for every node, shaped like `x` but for the last axis.

    Raises:
        TypeError: If `cell` is not a Keras 3 layer with a `state_size`.
        ValueError: If `arity` is given with `direction="down"`, or in a call `initial_state` with
            `direction="up"`.

    Examples:
        >>> layer = tf_plugin.trees.TreeRNN(keras.layers.GRUCell(8))
        >>> layer(tf.ones([3, 5]), [-1, 0, 0]).shape
        TensorShape([3, 8])
    """

    def __init__(
        self, cell: Any, direction: str = "up", *, arity: int | None = None, **layer_arguments: Any
    ) -> None:
        super().__init__(**layer_arguments)
        if keras_support.is_from_legacy_keras(cell):
            raise TypeError(
                f"`cell` must be a Keras 3 layer; got one of {keras_support.LEGACY_KERAS}"
            )
        if not isinstance(cell, keras.layers.Layer) or not hasattr(cell, "state_size"):
            raise TypeError(f"`cell` must be a Keras layer with a `state_size`; got {cell!r}")
        self.cell, self.direction = cell, _checks.choice("direction", direction, DIRECTIONS)
        self.arity = _checks.optional_integer("arity", arity, least=1)
        if self.arity and direction == "down":
            raise ValueError('`arity` needs direction="up", since a node has one parent')
        sizes = tf.nest.flatten(cell.state_size)
        self._sizes = tuple(_checks.integer("cell.state_size", size, least=1) for size in sizes)
        self._initial_sizes = self._sizes if direction == "down" else ()
        output_size = getattr(cell, "output_size", None) or self._sizes[0]
        self._output_size = _checks.integer("cell.output_size", output_size, least=1)

    def build(self, x_shape: tuple[int | None, ...]) -> None:
        # Weights cannot be made inside a loop, so the cell runs once on a single leaf.
        with tf.init_scope():
            cell = self._recurrence(training=False)
            inputs = tf.zeros([1, known_features(x_shape)], self.compute_dtype)
            received = tf.zeros([1, (self.arity or 1) * cell.message_size], self.compute_dtype)
            cell.send(inputs, cell.step(inputs, received))

    def _joined(self, name: str, parts: list[Any], sizes: list[int]) -> tf.Tensor:
        shapes = [tuple(part.shape[1:]) for part in parts]
        if len(parts) != len(sizes) or not all(
            part.shape.is_compatible_with([None, size])
            for part, size in zip(parts, sizes, strict=True)
        ):
            raise ValueError(f"{name} must give tensors of the sizes {sizes}; got {shapes}")
        return tf.concat([tf.cast(part, self.compute_dtype) for part in parts], 1)

    def _split(self, states: tf.Tensor) -> list[Any]:
        """A list that is nested as the cell's `state_size` is, which stacked cells need."""
        parts, size = tf.split(states, self._sizes, -1), self.cell.state_size
        if isinstance(size, list | tuple):
            parts = keras.tree.pack_sequence_as(keras.tree.lists_to_tuples(size), parts)
        return [list(part) if isinstance(part, tuple) else part for part in parts]

    def _recurrence(
        self, training: bool | None, with_initial_state: bool = False
    ) -> _recurrence.Recurrence:
        sizes, name, up = list(self._sizes), type(self.cell).__name__, self.direction == "up"

        def step(inputs: tf.Tensor, received: tf.Tensor) -> tf.Tensor:
            if with_initial_state:  # A root has received zeros, and other nodes start from zeros.
                inputs, received = inputs[:, : -sum(sizes)], received + inputs[:, -sum(sizes) :]
            if self.arity:
                received = tf.reshape(received, [-1, self.arity, sum(sizes)])
            output, states = self.cell(inputs, self._split(received), training=training)
            self._forget_dropout_masks()
            return self._joined(
                name, [output, *tf.nest.flatten(states)], [self._output_size, *sizes]
            )

        def send(inputs: tf.Tensor, results: tf.Tensor) -> tf.Tensor:
            states = results[:, self._output_size :]
            if not (up and hasattr(self.cell, "message")):
                return states
            message = self.cell.message(inputs, self._split(states))
            return self._joined(f"{name}.message", tf.nest.flatten(message), sizes)

        size = sum(sizes)
        return _recurrence.Recurrence(step, send, self._output_size + size, size, up, self.arity)

    def _forget_dropout_masks(self) -> None:
        """Keras's cells keep a mask from step to step, but each level has other nodes."""
        for method in ("reset_dropout_mask", "reset_recurrent_dropout_mask"):
            getattr(self.cell, method, lambda: None)()

    def call(
        self,
        x: tf.Tensor,
        parents: tf.Tensor,
        training: bool | None = None,
        initial_state: Any = None,
    ) -> tf.Tensor:
        x = tf.cast(x, self.compute_dtype)
        if initial_state is not None:
            x = _initial_state.appended(x, parents, initial_state, self._sizes)
        cell = self._recurrence(training, with_initial_state=initial_state is not None)
        results = _recurrence.run(cell, _recurrence.flat_rows(x, parents != PADDING), parents)
        return masked(_recurrence.shaped_like(parents, results[:, : self._output_size]), parents)

    def compute_output_shape(self, x_shape: tuple[int | None, ...]) -> Any:
        return (*x_shape[:-1], self._output_size)

    def get_config(self) -> dict[str, Any]:
        cell = keras.saving.serialize_keras_object(self.cell)
        return {
            **super().get_config(),
            "cell": cell,
            "direction": self.direction,
            "arity": self.arity,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TreeRNN":
        return cls(**{**config, "cell": keras.saving.deserialize_keras_object(config["cell"])})
