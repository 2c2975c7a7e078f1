"""The Tree-LSTMs of Tai, Socher and Manning (2015), as Keras layers."""

from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.trees._layers import _initial_state, _lstm_ops
from tf_plugin.trees._layers._tree_layer import TreeLayer, known_features, masked


class _TreeLSTM(TreeLayer):
    _cell: ClassVar[str]

    def __init__(
        self,
        units: int,
        *,
        leaf_inputs_only: bool = False,
        return_cell_state: bool = False,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        **layer_arguments: Any,
    ) -> None:
        super().__init__(**layer_arguments)
        self.units = _checks.integer("units", units, least=1)
        self.leaf_inputs_only = _checks.flag("leaf_inputs_only", leaf_inputs_only)
        self.return_cell_state = _checks.flag("return_cell_state", return_cell_state)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.recurrent_initializer = keras.initializers.get(recurrent_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.recurrent_regularizer = keras.regularizers.get(recurrent_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self._slots = 1
        self._initial_sizes = (self.units, self.units) if self._cell == "top_down" else ()

    def build(self, x_shape: tuple[int | None, ...]) -> None:
        n, slots = self.units, self._slots
        self.kernel = self.add_weight(
            (known_features(x_shape), 4 * n),
            self.kernel_initializer,
            regularizer=self.kernel_regularizer,
            name="kernel",
        )
        self.recurrent_kernel = self.add_weight(
            (slots * n, (3 + slots) * n),
            self.recurrent_initializer,
            regularizer=self.recurrent_regularizer,
            name="recurrent_kernel",
        )
        self.bias = self.add_weight(
            (4 * n,), self.bias_initializer, regularizer=self.bias_regularizer, name="bias"
        )

    def call(self, x: tf.Tensor, parents: tf.Tensor, initial_state: Any = None) -> Any:
        if x.shape[-1] not in (None, self.kernel.shape[0]):
            raise ValueError(f"`x` must have {self.kernel.shape[0]} features; got shape {x.shape}")
        weights = self.kernel, self.recurrent_kernel, self.bias
        options = {"cell": self._cell, "leaf_inputs_only": self.leaf_inputs_only}
        x = tf.cast(x, self.compute_dtype)
        if initial_state is not None:
            x = _initial_state.appended(x, parents, initial_state, self._initial_sizes)
            options["with_initial_state"] = True
        h, c = _lstm_ops.lstm(x, parents, *weights, **options)
        h = masked(h, parents)
        return (h, masked(c, parents)) if self.return_cell_state else h

    def compute_output_shape(self, x_shape: tuple[int | None, ...]) -> Any:
        shape = (*x_shape[:-1], self.units)
        return (shape, shape) if self.return_cell_state else shape

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        for name in ("units", "leaf_inputs_only", "return_cell_state"):
            config[name] = getattr(self, name)
        for weight in ("kernel", "recurrent", "bias"):
            for name in (f"{weight}_initializer", f"{weight}_regularizer"):
                config[name] = keras.saving.serialize_keras_object(getattr(self, name))
        return config


@keras.saving.register_keras_serializable(package="tf_plugin")
class ChildSumTreeLSTM(_TreeLSTM):
    """A Tree-LSTM that runs from the leaves up, over any number of unordered children.

    This is the child-sum cell of Tai, Socher and Manning (2015). docs/trees.md has the equations.

    Args:
        units: The size of a node's state.
        leaf_inputs_only: Whether to treat the rows of `x` for nodes with children as zeros, which
            saves the work on them.
        return_cell_state: Whether to return `(h, c)` instead of `h`.
        kernel_initializer: The initializer of `kernel`, which multiplies the inputs.
        recurrent_initializer: The initializer of `recurrent_kernel`, which multiplies the states.
        bias_initializer: The initializer of `bias`.
        kernel_regularizer: The regularizer of `kernel`.
        recurrent_regularizer: The regularizer of `recurrent_kernel`.
        bias_regularizer: The regularizer of `bias`.
        **layer_arguments: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Call arguments:
        x: The nodes' inputs, of shape `[nodes, features]` or `[trees, nodes, features]`.
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding.

    Returns:
        Every node's state `h`, shaped like `x` but with `units` features.

    Raises:
        tf.errors.InvalidArgumentError: In a call, if a parent is out of range or there is a cycle.

    Examples:
        >>> layer = tf_plugin.trees.ChildSumTreeLSTM(8)
        >>> layer(tf.ones([3, 5]), [-1, 0, 0]).shape  # A root with two children.
        TensorShape([3, 8])
    """

    _cell = "child_sum"


@keras.saving.register_keras_serializable(package="tf_plugin")
class NaryTreeLSTM(_TreeLSTM):
    """A Tree-LSTM that runs from the leaves up, with separate weights for each child's position.

    This is the N-ary cell of Tai, Socher and Manning (2015). Children are ordered by index, and a
    node with fewer than `arity` children lacks the last ones.

    Args:
        units: The size of a node's state.
        arity: The most children that a node may have.
        leaf_inputs_only: Whether to treat the rows of `x` for nodes with children as zeros, which
            saves the work on them.
        **layer_arguments: The other arguments of `ChildSumTreeLSTM`, such as `return_cell_state`,
            initializers and regularizers.

    Call arguments:
        x: The nodes' inputs, of shape `[nodes, features]` or `[trees, nodes, features]`.
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding.

    Returns:
        Every node's state `h`, shaped like `x` but with `units` features.

    Raises:
        tf.errors.InvalidArgumentError: In a call, if a parent is out of range, there is a cycle,
            or a node has more than `arity` children.

    Examples:
        >>> layer = tf_plugin.trees.NaryTreeLSTM(8, arity=2, return_cell_state=True)
        >>> h, c = layer(tf.ones([3, 5]), [-1, 0, 0])
        >>> h.shape, c.shape
        (TensorShape([3, 8]), TensorShape([3, 8]))
    """

    _cell = "nary"

    def __init__(
        self, units: int, arity: int = 2, leaf_inputs_only: bool = False, **layer_arguments: Any
    ) -> None:
        super().__init__(units, leaf_inputs_only=leaf_inputs_only, **layer_arguments)
        self.arity = self._slots = _checks.integer("arity", arity, least=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "arity": self.arity}


@keras.saving.register_keras_serializable(package="tf_plugin")
class TopDownTreeLSTM(_TreeLSTM):
    """An LSTM that runs along each path from the root down to the leaves.

    Args:
        units: The size of a node's state.
        leaf_inputs_only: Whether to treat the rows of `x` for nodes with children as zeros.
        return_cell_state: Whether to return `(h, c)` instead of `h`.
        kernel_initializer: The initializer of `kernel`, which multiplies the inputs.
        recurrent_initializer: The initializer of `recurrent_kernel`, which multiplies the states.
        bias_initializer: The initializer of `bias`.
        kernel_regularizer: The regularizer of `kernel`.
        recurrent_regularizer: The regularizer of `recurrent_kernel`.
        bias_regularizer: The regularizer of `bias`.
        **layer_arguments: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Call arguments:
        x: The nodes' inputs, of shape `[nodes, features]` or `[trees, nodes, features]`.
        parents: Integers of shape `[nodes]` or `[trees, nodes]`: the index of each node's parent,
            -1 for a root, or -2 for padding.
        initial_state: `[h, c]`, each of shape `[trees, units]`, which each root gets in place of a
            parent's states. They are zeros by default. Pass it by keyword.

    Returns:
        Every node's state `h`, shaped like `x` but with `units` features.

    Raises:
        tf.errors.InvalidArgumentError: In a call, if a parent is out of range, there is a cycle,
            or `initial_state` does not have a row for each tree.

    Examples:
        >>> parents = [[-1, 0, 1], [-1, 0, -2]]  # Two padded trees, of three nodes and of two.
        >>> tf_plugin.trees.TopDownTreeLSTM(8)(tf.ones([2, 3, 5]), parents).shape
        TensorShape([2, 3, 8])
    """

    _cell = "top_down"
