"""What the layers over trees share."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import keras_support
from tf_plugin.trees._data._forest import PADDING
from tf_plugin.trees._layers import _initial_state
from tf_plugin.trees._layers._schedule import as_parents


class JitAwareLayer(keras_support.CheckedLayer):
    """A layer that learns from its inputs whether its model can be compiled by XLA."""

    _has_seen_inputs = False
    _supports_jit = True

    def _learn_from_inputs(self, suit_xla: bool) -> None:
        self._has_seen_inputs = True
        self._supports_jit = self._supports_jit and suit_xla

    @property
    def supports_jit(self) -> bool:
        # Keras settles `jit_compile="auto"` in `compile`, when a subclassed model may not have
        # called its layers yet. Only a user who asks for XLA then gets it.
        return self._supports_jit and (
            self._has_seen_inputs or not keras_support.keras_is_choosing_jit()
        )

    @supports_jit.setter
    def supports_jit(self, value: bool) -> None:
        self._supports_jit = value


class TreeLayer(JitAwareLayer):
    """The base of the layers that take `x`, with a row for each node, and `parents`."""

    # The sizes of the tensors in `initial_state`, if the layer takes one.
    _initial_sizes: tuple[int, ...] = ()

    def __init__(self, **layer_arguments: Any) -> None:
        super().__init__(**layer_arguments)
        self.supports_masking = True

    def __call__(self, x: Any, parents: Any = None, **keywords: Any) -> Any:
        keras_support.check_environment(self, (x, parents))
        if parents is None:
            raise TypeError(f"Call {type(self).__name__} with two arguments: layer(x, parents)")
        if not isinstance(parents, keras.KerasTensor):
            parents = as_parents(parents)
        elif "int" not in parents.dtype:
            raise TypeError(f'`parents` must be integers; got {parents.dtype}. Use dtype="int32"')
        if not isinstance(x, keras.KerasTensor):
            x = tf.convert_to_tensor(x, dtype_hint=self.compute_dtype)
        nodes = tf.TensorShape(x.shape)[:-1]
        if nodes.rank not in (1, 2) or not nodes.is_compatible_with(parents.shape):
            raise ValueError(
                "`x` must be [nodes, features] or [batch, nodes, features], and `parents` the "
                f"same without features; got shapes {x.shape} and {parents.shape}"
            )
        if (states := keywords.pop("initial_state", None)) is not None:
            if not self._initial_sizes:
                raise ValueError(
                    '`initial_state` is for TopDownTreeLSTM, and TreeRNN with direction="down"'
                )
            sizes = self._initial_sizes
            keywords["initial_state"] = _initial_state.checked(states, sizes, self.compute_dtype)
        # For a flat batch, XLA would compile again for every number of nodes.
        self._learn_from_inputs(suit_xla=nodes.rank == 2)
        return super().__call__(x, parents, **keywords)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """Drops the mask of `x`, in which an embedding masks inner nodes for having no token."""
        return None


def known_features(x_shape: tuple[int | None, ...]) -> int:
    if x_shape[-1] is None:
        raise ValueError(f"The last axis of `x` must be known; got shape {x_shape}")
    return x_shape[-1]


def masked(states: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
    """Masks the padding in `states`, so that Keras leaves it out of losses and metrics."""
    if parents.shape.rank == 2:
        keras_support.set_mask(states, parents != PADDING)
    return states
