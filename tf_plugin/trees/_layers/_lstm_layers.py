"""The Tree-LSTMs of Tai, Socher and Manning (2015), as Keras layers."""

from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.trees._layers import _lstm
from tf_plugin.trees._layers._layer import TreeLayer, known_features, masked
from tf_plugin.trees._layers._portable_lstm import Cell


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

    def call(self, x: tf.Tensor, parents: tf.Tensor) -> Any:
        if x.shape[-1] not in (None, self.kernel.shape[0]):
            raise ValueError(f"`x` must have {self.kernel.shape[0]} features; got shape {x.shape}")
        weights = self.kernel, self.recurrent_kernel, self.bias
        cell = Cell(self._cell, self.leaf_inputs_only)
        h, c = _lstm.lstm(tf.cast(x, self.compute_dtype), parents, weights, cell)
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
    """From the leaves up, for any number of children, whose order does not matter.

    `layer(x, parents)` gives every node's state, in the order given. `x` is `[nodes, features]`,
    or `[batch, nodes, features]` with -2 in `parents` for padding.

    Args:
        units: The size of a state.
        leaf_inputs_only: Whether rows of `x` for nodes with children count as zeros, at no cost.
        return_cell_state: Whether to return `(h, c)` instead of `h`.

    The initializers and regularizers are as for `keras.layers.LSTM`.

    >>> ChildSumTreeLSTM(8)(tf.ones([3, 5]), [-1, 0, 0]).shape
    TensorShape([3, 8])
    """

    _cell = "child_sum"


@keras.saving.register_keras_serializable(package="tf_plugin")
class NaryTreeLSTM(_TreeLSTM):
    """From the leaves up, with weights of their own for each of up to `arity` ordered children.

    A node with fewer children lacks the last ones. The rest is as for `ChildSumTreeLSTM`.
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
    """An LSTM along each path from the root. The rest is as for `ChildSumTreeLSTM`."""

    _cell = "top_down"
