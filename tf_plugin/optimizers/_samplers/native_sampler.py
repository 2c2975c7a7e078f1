"""The base of the samplers that have native ops of their own."""

from collections.abc import Sequence
from typing import Any, ClassVar

import tensorflow as tf

from tf_plugin.optimizers._fusion._sharing import value_of
from tf_plugin.optimizers._samplers import rules, steps, updates
from tf_plugin.optimizers._samplers.sampler import Sampler


class NativeSampler(Sampler):
    """Calls its own op, unless a subclass overrides `update_step`. That is fused instead."""

    _RULE: ClassVar[str]  # A key of `steps.SLOT_NAMES`.

    def build(self, variables: Sequence[Any]) -> None:
        for variable in variables:
            steps.slot_dtype(variable)  # It refuses a dtype before anything is built.
        was_built = self.built
        super().build(variables)
        if (name := steps.SLOT_NAMES[self._RULE]) and not was_built:
            self._slots = [self._add_wide_slot(x, name, x.shape) for x in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        variable = value_of(variable)
        if self._fusion.work is None:  # Called directly, so the prior has not been added.
            self._update_natively([gradient], [variable], learning_rate)
            return
        # A subclass may give each element a rate of its own, and a pass has only one dtype.
        step, rate = self._make_step(), steps.as_dtype(learning_rate, steps.slot_dtype(variable))
        step = step._replace(scalars={**step.scalars, "learning_rate": rate})
        state = [x for x in (variable, self._slot_of(variable)) if x is not None]
        values = self._next_state(step, gradient, self.noise(variable), *state)
        for target, value in zip(state, values, strict=True):
            self.assign(target, value)

    def _make_step(self, **scalars: Any) -> steps.Step:
        return steps.make_step(
            self._RULE,
            self.lazy_sparse,
            temperature=self.current_temperature,
            step=self.iterations,
            **{name: getattr(self, name) for name in ("data_size", "prior_stddev", *self._SCALARS)},
            **scalars,
        )

    def _next_state(self, step: steps.Step, *operands: Any) -> list[tf.Tensor]:
        return rules.next_state(step, *operands)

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
        step = self._make_step(learning_rate=learning_rate, seed=self._distinct_key())
        self._apply_op(step, operands)

    def _apply_op(self, step: steps.Step, operands: Sequence[steps.Operand]) -> None:
        updates.apply(step, operands)
