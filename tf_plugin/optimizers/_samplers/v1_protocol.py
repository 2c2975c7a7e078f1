"""The private protocol of `tf.compat.v1.train.Optimizer`."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import private


class GraphOptimizer(tf.compat.v1.train.Optimizer):
    """An optimizer that has one hook for every kind of variable and gradient, `_update_one`."""

    def __init__(self, use_locking: bool, name: str) -> None:
        super().__init__(use_locking, name)
        self._positions: dict[Any, int] = {}

    def _update_one(self, gradient: Any, variable: tf.Variable, position: int) -> Any:
        """`position` counts the variables in the order that the optimizer first met them."""
        raise NotImplementedError

    def _add_state(self, variables: Sequence[tf.Variable]) -> None:
        raise NotImplementedError

    def _end_step(self) -> Any:
        raise NotImplementedError

    def _add_slot(self, variable: tf.Variable, name: str, dtype: str) -> None:
        self._get_or_make_slot_with_initializer(
            variable, tf.zeros_initializer(), variable.shape, tf.as_dtype(dtype), name, self._name
        )

    def _add_scalars(self, values: Mapping[str, int], beside: tf.Variable) -> None:
        for name, value in values.items():
            self._create_non_slot_variable(
                lambda value=value: tf.constant(value, tf.int64), name, beside
            )

    def _scalar(self, name: str) -> tf.Variable:
        with tf.init_scope():
            graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
            return self._get_non_slot_variable(name, graph=graph)

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        self._add_state(var_list)
        for variable in var_list:
            self._positions.setdefault(private.var_key(variable), len(self._positions))

    def _apply_dense(self, grad: Any, var: tf.Variable) -> Any:
        return self._update_one(grad, var, self._positions[private.var_key(var)])

    _resource_apply_dense = _apply_sparse_duplicate_indices = _apply_dense

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> Any:
        return self._apply_dense(tf.IndexedSlices(grad, indices), handle)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        with tf.control_dependencies(update_ops):
            return tf.group(self._end_step(), name=name_scope)
