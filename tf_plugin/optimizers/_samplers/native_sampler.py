"""The base of the samplers that have native ops of their own."""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_plugin.optimizers._fusion._sharing import value_of
from tf_plugin.optimizers._samplers import steps, updates
from tf_plugin.optimizers._samplers.sampler import Sampler


class NativeSampler(Sampler):
    """Calls its own op, unless a subclass overrides `update_step`. That is fused instead."""

    _RULE: ClassVar[str]  # A key of `steps.SLOT_NAMES`.

    def build(self, variables: Sequence[Any]) -> None:
        dtypes = [steps.slot_dtype(variable) for variable in variables]
        was_built = self.built
        super().build(variables)
        if (name := steps.SLOT_NAMES[self._RULE]) and not was_built:
            self._slots = [
                self._add_slot(variable, name, dtype)
                for variable, dtype in zip(variables, dtypes, strict=True)
            ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        variable = value_of(variable)
        if self._fusion.work is None:  # Called directly, so the prior has not been added.
            self._update_natively([gradient], [variable], learning_rate)
            return
        dtype = steps.slot_dtype(variable)
        rate, temperature = (
            tf.cast(tf.convert_to_tensor(x, dtype_hint=dtype), dtype)
            for x in (learning_rate, self.current_temperature)
        )
        noise = tf.sqrt(rate * temperature * (2 / self.data_size)) * self.noise(variable)
        change = self._change(rate, tf.cast(gradient, dtype), noise, self._slot_of(variable))
        self.assign(variable, tf.cast(variable, dtype) + change)

    def _change(
        self, rate: tf.Tensor, gradient: tf.Tensor, noise: tf.Tensor, slot: Any
    ) -> tf.Tensor:
        """Updates the slot, and returns the step. `noise` has the variance that SGLD gives it."""
        raise NotImplementedError

    def _add_slot(self, variable: Any, name: str, dtype: str) -> keras.Variable:
        """As `add_variable_from_reference`, with a dtype of its own."""
        path = getattr(variable, "path", variable.name).replace("/", "_").replace(":", "_")
        with self._distribution_strategy.extended.colocate_vars_with(value_of(variable)):
            return self.add_variable(variable.shape, dtype=dtype, name=f"{path}_{name}")

    def _slot_of(self, variable: Any) -> tf.Variable | None:
        has_slots = steps.SLOT_NAMES[self._RULE] is not None
        return self._slots[self._get_variable_index(variable)].value if has_slots else None

    def _traces_its_step(self) -> bool:
        return getattr(self.update_step, "__func__", None) is not NativeSampler.update_step

    def _update_together(self, gradients: Any, variables: Any, learning_rate: Any) -> None:
        update = super()._update_together if self._traces_its_step() else self._update_natively
        update(gradients, variables, learning_rate)

    def explain(self) -> str:
        """Says how the variables are updated.

        Returns:
            The name of the sampler's own op, or what `fuse` would say if a subclass overrides
            `update_step`.
        """
        if self._traces_its_step():
            return super().explain()
        return f"On the CPU, the op Apply{self._RULE} updates all variables in 1 pass over memory."

    @tf.autograph.experimental.do_not_convert
    def _update_natively(self, gradients: Any, variables: Any, learning_rate: Any) -> None:
        self._warn_of_step()
        operands = [
            steps.make_operand(x, self._slot_of(x), gradient, self._get_variable_index(x))
            for gradient, x in zip(gradients, variables, strict=True)
        ]
        self._apply_op(
            operands,
            learning_rate=learning_rate,
            temperature=self._current_temperature(),
            seed=self._distinct_key(),
            step=self.iterations,
            **{name: getattr(self, name) for name in ("data_size", "prior_stddev", *self._SCALARS)},
        )

    def _apply_op(self, operands: Sequence[steps.Operand], **scalars: Any) -> None:
        updates.apply(steps.make_step(self._RULE, self.lazy_sparse, **scalars), operands)
