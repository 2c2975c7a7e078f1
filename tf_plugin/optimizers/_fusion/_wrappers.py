"""What fusion adds to Keras's optimizers that hold other optimizers."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._text import escaped
from tf_plugin.optimizers._fusion import _gradients, _stages
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer


class LossScaling(keras.optimizers.LossScaleOptimizer):
    """Checks all gradients in one op, and leaves the division to the inner optimizer's pass."""

    def explain(self) -> str:
        """As for any fused optimizer."""
        return self.inner_optimizer.explain()

    def _joins_the_pass(self) -> bool:
        inner = self.inner_optimizer
        if not isinstance(inner, FusedOptimizer) or type(inner).apply is not FusedOptimizer.apply:
            return False
        return inner._traces_its_step() and not tf.distribute.has_strategy()

    @tf.autograph.experimental.do_not_convert
    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        """As in Keras, but a bad gradient raises before the scale has changed."""
        grads = list(grads)
        variables = list(trainable_variables or self._trainable_variables)
        if len(grads) != len(variables):
            raise ValueError(f"Got {len(grads)} gradients for {len(variables)} variables")
        checks: list[Any] = []
        pairs = zip(grads, variables, strict=True)
        grads = [g if g is None else _gradients.checked(g, x, checks) for g, x in pairs]
        if self._joins_the_pass():
            self.inner_optimizer._fusion.thread.variables = variables
        with tf.control_dependencies(checks):
            super().apply(grads, trainable_variables and variables)

    def check_finite(self, grads: Sequence[Any]) -> Any:
        """As in Keras."""
        joins = self._joins_the_pass()
        variables = vars(self.inner_optimizer._fusion.thread).pop("variables", ()) if joins else ()
        if len(variables) != len(grads):
            values = [g.values if _gradients.is_sparse(g) else g for g in grads]
            return super().check_finite(values)
        pairs = [(g, x) for g, x in zip(grads, variables, strict=True) if g is not None]
        total = self.inner_optimizer._total(
            [g for g, _ in pairs], [x for _, x in pairs], [_stages.finiteness], {}
        )
        return tf.math.is_finite(total)

    def _stateful_handle_finite_grads(self, grads: Sequence[Any], trainable_variables: Any) -> None:
        """As in Keras, which calls `_unscale_grads` only from release 3.16."""
        variables = trainable_variables or self._trainable_variables
        self.inner_optimizer.apply(self._unscale_grads(grads, variables), trainable_variables)
        grows = keras.ops.equal(self.step_counter, self.dynamic_growth_steps - 1)
        self.dynamic_scale.assign(self.dynamic_scale * keras.ops.where(grows, 2.0, 1.0))
        self.step_counter.assign(keras.ops.where(grows, 0, self.step_counter + 1))

    def _unscale_grads(self, grads: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        results = []
        for gradient, variable in zip(grads, variables, strict=True):
            if gradient is not None and not getattr(variable, "overwrite_with_gradient", False):
                gradient = _gradients.Scaled(gradient, self.dynamic_scale)
                gradient = gradient if self._joins_the_pass() else gradient.divided()
            results.append(gradient)
        return results


class ExplainsEach:
    """For a `MultiOptimizer`, each of whose optimizers is fused."""

    optimizers: Sequence[Any]

    def explain(self) -> str:
        """As for any fused optimizer."""
        return "\n".join(f"{escaped(each.name)}:\n{each.explain()}" for each in self.optimizers)
