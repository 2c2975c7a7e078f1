"""The private protocol of Keras's optimizers, for one that updates all variables at once."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

_MIRRORED = tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy


class JointOptimizer(keras.optimizers.Optimizer):
    """An optimizer that updates all of its variables in one call, `_update_together`."""

    def __init__(self, **arguments: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"{type(self).__name__} needs Keras's TensorFlow backend; got "
                f"{keras.backend.backend()!r}. Set KERAS_BACKEND=tensorflow."
            )
        super().__init__(**arguments)

    def _slot_of(self, variable: Any) -> tf.Variable | None:
        raise NotImplementedError

    def _update_together(
        self,
        gradients: Sequence[Any],
        variables: Sequence[tf.Variable],
        slots: Sequence[tf.Variable | None],
        learning_rate: Any,
    ) -> None:
        raise NotImplementedError

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if isinstance(variable, keras.Variable):
            variable = variable.value
        self._update_together([gradient], [variable], [self._slot_of(variable)], learning_rate)

    def _add_slot(self, variable: Any, name: str, dtype: str) -> keras.Variable:
        """As `add_variable_from_reference`, with a dtype of its own."""
        path = getattr(variable, "path", variable.name).replace("/", "_").replace(":", "_")
        value = variable.value if isinstance(variable, keras.Variable) else variable
        with self._distribution_strategy.extended.colocate_vars_with(value):
            return self.add_variable(variable.shape, dtype=dtype, name=f"{path}_{name}")

    def _position_of(self, variable: Any) -> int:
        """The variable's index in the list that the optimizer was built with."""
        return self._get_variable_index(variable)

    @property
    def _schedule(self) -> Any:
        """The learning rate's schedule, or else its variable or callable."""
        return self._learning_rate

    @property
    def _schedule_step(self) -> tf.Tensor:
        """What Keras passes to a schedule: it counts accumulated batches too."""
        return tf.convert_to_tensor(self._iterations)

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        # With nothing to reduce, Keras would still add two ops for each gradient.
        if tf.distribute.has_strategy():
            return super()._all_reduce_sum_gradients(grads_and_vars)
        return grads_and_vars

    # Not _backend_update_step, which holds the all-reduce that keeps replicas in step.
    def _distributed_tf_update_step(
        self, distribution: Any, grads_and_vars: Sequence[tuple[Any, Any]], learning_rate: Any
    ) -> None:
        gradients, variables = zip(*grads_and_vars, strict=True)
        arguments = gradients, variables, list(map(self._slot_of, variables)), learning_rate
        if not tf.distribute.has_strategy():
            self._update_together(*arguments)
        elif isinstance(distribution, _MIRRORED):
            # `update` hands each replica its own part of every argument.
            distribution.extended.update(
                variables[0], lambda _, *own: self._update_together(*own), arguments, group=False
            )
        else:
            super()._distributed_tf_update_step(distribution, grads_and_vars, learning_rate)
