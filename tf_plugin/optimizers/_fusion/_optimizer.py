"""Stands in for the base class of Keras's optimizers, beneath whatever a subclass overrides."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs, keras_support
from tf_plugin.optimizers._fusion import _explanation, _gradients, _hooks, _launch, _stages
from tf_plugin.optimizers._fusion._gradients import Scaled
from tf_plugin.optimizers._fusion._rules import Rule
from tf_plugin.optimizers._fusion._sharing import value_of
from tf_plugin.optimizers._fusion._stages import Job, Stage, Work
from tf_plugin.optimizers._fusion._state import Fusion

# Under these, each replica has all of its variables on one device.
_TOGETHER = (
    tf.distribute.MirroredStrategy,
    tf.distribute.MultiWorkerMirroredStrategy,
    tf.distribute.OneDeviceStrategy,
)
# A user's version of one of these gets the gradients before they are fused.
_EARLY_HOOKS = (
    "_filter_empty_gradients",
    "_overwrite_variables_directly_with_gradients",
    "_backend_apply_gradients",
)
# With a user's version of one of these, Keras applies its options itself.
_OUTER_HOOKS = (
    "_backend_apply_gradients",
    "_update_model_variables_moving_average",
    "_backend_increment_gradient_accumulators",
)
# A user's version of one of these may take the whole step without Keras.
_ENTRY_HOOKS = ("apply_gradients", "apply", "_backend_apply_gradients")
# A user's version of one of these sees all variables at once, so the update is traced as a whole.
_UPDATE_HOOKS = (
    "_backend_update_step",
    "_distributed_tf_update_step",
    "_all_reduce_sum_gradients",
    "_clip_gradients",
    "_backend_reset_gradient_accumulators",
)


class FusedOptimizer(keras.optimizers.Optimizer):
    """The base of optimizers whose `update_step` is fused."""

    lazy_sparse = False

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keras_support.check_backend(self)
        super().__init__(*arguments, **keywords)
        self._fusion = Fusion()

    def explain(self) -> str:
        """Says how each group of variables is updated, and why anything is not fused.

        It describes the latest step that was run or traced. Before the first, it describes a step
        with dense gradients.

        Returns:
            A text with a paragraph for each group: its variables, what is fused, and the number of
            passes over memory.
        """
        if not self.built:
            return f"{type(self).__name__} has no variables yet. Build it, or take a step."
        if not self._fusion.latest and (doubt := self._why_only_a_step_can_tell()):
            return f"Not fused so far, because {doubt}, and no step has reached Keras's update."
        steps = list(self._fusion.latest.values()) or [self._dense_step()]
        return _explanation.describe(self, steps, self._why_options_run_apart())

    def _why_only_a_step_can_tell(self) -> str | None:
        """Names the user's hooks that may or may not lead to the fused update."""
        hooks = [f"`{name}`" for name in _ENTRY_HOOKS if self._overrides(name)]
        if (why_apart := self._why_options_run_apart()) and self._overrides("_backend_update_step"):
            hooks.append("`_backend_update_step`")
        if not hooks or self._fusion.has_updated:
            return None
        strategy = f"{why_apart} and" if self._is_distributed() else "it"
        return f"{strategy} overrides {' and '.join(hooks)}"

    def _dense_step(self) -> tuple[list[Job], list[Rule]]:
        """The jobs of a step with dense gradients, and the rule that each would get."""
        variables = self._trainable_variables
        gradients = [tf.TensorSpec(x.shape, x.dtype) for x in variables]
        scalars = self._step_scalars(self.learning_rate)
        scalars |= dict.fromkeys(["loss_scale", "clip_scale"], _stages.as_scalar(1.0))
        stages = self._stages_of_update(self.loss_scale_factor is not None)
        if self._why_options_run_apart():
            jobs = self._jobs(gradients, variables, [_stages.update_step], [])
            return jobs, self._fusion.plan(self, jobs, scalars)[0].rules
        part, first = self._part_of_its_own(gradients, variables, stages)
        rules = self._fusion.plan_part(self, part, first, scalars).rules if first else []
        if part is _hooks.update:
            return first, rules
        jobs = self._jobs(gradients, variables, *stages)
        return first + jobs, rules + self._fusion.plan(self, jobs, scalars)[0].rules

    @tf.autograph.experimental.do_not_convert
    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        grads = list(grads)
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
        with self._fusion.stepping():
            variables = trainable_variables or self._trainable_variables
            checks: list[Any] = []
            if grads and variables and self._traces_its_step():
                grads, checks = self._checked(grads, variables)
            with tf.control_dependencies(checks):
                super().apply(grads, trainable_variables)

    def _add_wide_slot(self, variable: Any, name: str, shape: Any) -> keras.Variable:
        """Adds a slot of at least 32 bits, for a value that 16 would ruin."""
        path = re.sub("[/:]", "_", _gradients.name_of(variable))
        with self._distribution_strategy.extended.colocate_vars_with(value_of(variable)):
            dtype = _stages.wide_dtype(variable.dtype).name
            return self.add_variable(shape, dtype=dtype, name=f"{path}_{name}")

    def _checked(self, grads: list[Any], variables: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        if len(grads) != len(variables):
            raise ValueError(f"Got {len(grads)} gradients for {len(variables)} variables")
        checks: list[Any] = []
        gradients, hides = [], not any(map(self._overrides, _EARLY_HOOKS))
        for given, variable in zip(grads, variables, strict=True):
            if given is not None and not self._overwrite_variable_with_gradient(variable):
                given = given if isinstance(given, Scaled) else Scaled(given)
                given = Scaled(_gradients.checked(given.gradient, variable, checks), given.divisor)
                if _gradients.is_sparse(given.gradient) and graphs.tracing_for_xla():
                    self._check_rows_first(given.gradient, variable)
                if not hides:
                    given = _gradients.densified(given.divided(), tuple(variable.shape))
            gradients.append(given)
        return gradients, checks

    def _check_rows_first(self, gradient: tf.IndexedSlices, variable: Any) -> None:
        """XLA orders work only by its data, so the count of steps is made to wait for the check."""
        device = value_of(variable).device
        if _native.use_native(_launch.OP.name, device) and not tf.distribute.has_strategy():
            zero = _launch.zero_if_rows_exist(gradient, tuple(variable.shape))
            self._iterations.assign_add(tf.cast(zero, self._iterations.dtype))

    def _overrides(self, name: str) -> bool:
        """Whether the user has a version of their own of the method."""
        owners = (cls for cls in type(self).__mro__ if name in vars(cls))
        is_users = (not cls.__module__.startswith(("keras.", "tf_plugin.")) for cls in owners)
        return name in vars(self) or any(is_users)

    def _is_distributed(self) -> bool:
        return tf.distribute.has_strategy() or self._distribution_strategy.num_replicas_in_sync > 1

    def _why_options_run_apart(self) -> str | None:
        if self._is_distributed():
            return "it runs under a distribution strategy"
        hook = next(filter(self._overrides, _OUTER_HOOKS), None)
        return hook and f"it overrides `{hook}`"

    def _backend_apply_gradients(self, grads: Sequence[Any], trainable_variables: Any) -> None:
        if not self._traces_its_step():
            super()._backend_apply_gradients(grads, trainable_variables)
        elif self._why_options_run_apart():
            gradients = list(map(self._for_keras, grads, trainable_variables))
            super()._backend_apply_gradients(gradients, trainable_variables)
        else:
            checks: list[Any] = []
            if not isinstance(grads[0], Scaled):  # A subclass has called Keras's `apply` by name.
                grads, checks = self._checked(list(grads), trainable_variables)
            with tf.control_dependencies(checks):
                self._apply_with_options(grads, trainable_variables)

    def _for_keras(self, gradient: Any, variable: Any) -> Any:
        """Keras's clipping and accumulation would mishandle repeated indices."""
        gradient = gradient.divided() if isinstance(gradient, Scaled) else gradient
        clips = self.clipnorm or self.global_clipnorm or self.clipvalue
        if not _gradients.is_sparse(gradient) or not (clips or self.gradient_accumulation_steps):
            return gradient
        if self.lazy_sparse and not self.gradient_accumulation_steps:
            return _gradients.without_repeats(gradient)
        return _gradients.densified(gradient, tuple(variable.shape))

    def _apply_with_options(self, scaled: Sequence[Any], variables: Sequence[Any]) -> None:
        scaled = [x if isinstance(x, Scaled) else Scaled(x) for x in scaled]
        gradients, divisor = [each.gradient for each in scaled], scaled[0].divisor
        scalars = {} if divisor is None else {"loss_scale": _stages.as_scalar(divisor)}

        def update() -> None:
            stages = self._stages_of_update(divisor is not None)
            part, first = self._part_of_its_own(gradients, variables, stages)
            if first:
                self._fusion.run_part(self, part, first, scalars)
            if part is _hooks.update:
                return
            step = functools.partial(self._update, gradients, variables, stages, scalars)
            self._fusion.thread.pending = step
            try:  # Through Keras's hook, in which Nadam updates a scalar of its own.
                self._backend_update_step(gradients, variables, self.learning_rate)
            finally:
                self._fusion.thread.pending = None

        def accumulate() -> None:
            own = [_stages.loss_scaling] * len(scalars) + [_stages.accumulation]
            self._run(self._jobs(gradients, variables, own, self._averaging()), scalars)

        if steps := self.gradient_accumulation_steps:
            keras.ops.cond((self._iterations + 1) % steps == 0, update, accumulate)
        else:
            update()
        if not (self.use_ema and self.ema_overwrite_frequency):
            return
        if hasattr(keras.optimizers.Optimizer, "_backend_maybe_overwrite_model_variables"):
            self._backend_maybe_overwrite_model_variables(self._trainable_variables)
        else:  # Before Keras 3.16.
            due = (self.iterations + 1) % self.ema_overwrite_frequency == 0
            overwrite = self._overwrite_model_variables_with_average_value
            keras.ops.cond(due, lambda: overwrite(self._trainable_variables), lambda: None)

    def _part_of_its_own(
        self,
        gradients: Sequence[Any],
        variables: Sequence[Any],
        stages: tuple[list[Stage], list[Stage]],
    ) -> tuple[_hooks.Part, list[Job]]:
        """The part of an update that the user's hooks take with all variables, and its jobs."""
        if any(map(self._overrides, _UPDATE_HOOKS)):
            return _hooks.update, self._jobs(gradients, variables, [*stages[0], *stages[1]], [])
        # Decay reads no gradient, so it can come before clipping, which then stays in the pass.
        decayed = variables if self._overrides("_apply_weight_decay") else []
        jobs = [Job(x, value_of(x), None, (_stages.weight_decay,)) for x in decayed]
        return _hooks.weight_decay, jobs

    def _averaging(self) -> list[Stage]:
        return [_stages.moving_average] if self.use_ema else []

    def _stages_of_update(self, is_scaled: bool) -> tuple[list[Stage], list[Stage]]:
        """Those for variables that have a gradient, and those for all."""
        accumulates = bool(self.gradient_accumulation_steps)
        own: list[Stage] = [_stages.loss_scaling] if is_scaled else []
        own += [_stages.accumulated_mean] * accumulates
        if (self.clipnorm or 0) > 0 or (self.clipvalue or 0) > 0:
            own.append(_stages.clipping)
        elif (self.global_clipnorm or 0) > 0:
            own.append(_stages.global_clipping)
        # Muon has two rates of decay.
        decays = self.weight_decay is not None or hasattr(self, "adam_weight_decay")
        if self._overrides("_apply_weight_decay"):
            decays = any(map(self._overrides, _UPDATE_HOOKS))  # Otherwise it is a part of its own.
        own += [_stages.weight_decay] * decays + [_stages.update_step]
        return own, [*[_stages.accumulator_reset] * accumulates, *self._averaging()]

    def _jobs(
        self,
        gradients: Sequence[Any],
        variables: Sequence[Any],
        own: Sequence[Stage],
        for_all: Sequence[Stage],
    ) -> list[Job]:
        lazy = self.lazy_sparse and not self.gradient_accumulation_steps
        jobs = []
        for gradient, variable in zip(gradients, variables, strict=True):
            is_lazy = lazy and _gradients.is_sparse(gradient)
            stages = (*own, *([] if is_lazy else for_all))
            jobs.append(Job(variable, value_of(variable), gradient, stages, is_lazy))
        if for_all:
            done = {self._var_key(job.value) for job in jobs if not job.lazy}
            others = (x for x in self._trainable_variables if self._var_key(x) not in done)
            jobs += [Job(variable, value_of(variable), None, tuple(for_all)) for variable in others]
        return jobs

    def _run(self, jobs: list[Job], scalars: Mapping[str, Any]) -> None:
        # A lazy variable is averaged whole, so it has a second job, which must wait for the first.
        lazy = {id(job.value) for job in jobs if job.lazy}
        for waits in (False, True):
            if batch := [x for x in jobs if waits == (not x.lazy and id(x.value) in lazy)]:
                self._fusion.run(self, batch, scalars)

    def _run_if(self, due: tf.Tensor, stage: Stage, scalars: Mapping[str, Any]) -> None:
        """Runs a stage that needs no gradient on all variables. It must itself heed `due`."""

        def run(_: Any, values: Sequence[tf.Variable], own: Mapping[str, Any]) -> None:
            self._run([Job(value, value, None, (stage,)) for value in values], own)

        values, scalars = [*map(value_of, self._trainable_variables)], {**scalars, "due": due}
        if not tf.distribute.has_strategy():
            keras.ops.cond(due, lambda: run(None, values, scalars), lambda: None)
        else:  # Replicas cannot meet inside a branch.
            tf.distribute.get_replica_context().merge_call(
                lambda strategy, own: self._on_each_replica(strategy, run, values, values, own),
                (scalars,),
            )

    def _total(
        self, gradients: Sequence[Any], variables: Any, stages: Sequence[Stage], scalars: Any
    ) -> tf.Tensor:
        """The sum of the last stage's totals. The rows that a sparse gradient lacks add nothing."""
        skips_rows = _stages.accumulated_mean not in stages
        jobs = [
            Job(x, value_of(x), g, tuple(stages), skips_rows and _gradients.is_sparse(g))
            for g, x in zip(gradients, variables, strict=True)
        ]
        return self._fusion.run(self, jobs, scalars)

    def _update(
        self,
        gradients: Sequence[Any],
        variables: Sequence[Any],
        stages: tuple[list[Stage], list[Stage]],
        scalars: dict[str, Any],
        learning_rate: Any,
    ) -> None:
        own, for_all = stages
        if _stages.global_clipping in own:
            before = own[: own.index(_stages.global_clipping)]
            norm = tf.sqrt(
                self._total(gradients, variables, [*before, _stages.squared_norm], scalars)
            )
            # As in Keras, a norm that is not finite makes every gradient NaN.
            factor = tf.minimum(self.global_clipnorm / norm, 1) + (norm - norm)
            scalars = scalars | {"clip_scale": factor}
        jobs = self._jobs(gradients, variables, own, for_all)
        self._run(jobs, scalars | self._step_scalars(learning_rate))

    def _backend_update_step(
        self, grads: Any, trainable_variables: Any, learning_rate: Any
    ) -> None:
        if pending := self._fusion.thread.pending:
            pending(learning_rate)
        else:
            super()._backend_update_step(grads, trainable_variables, learning_rate)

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
        self._on_each_replica(
            distribution, self._update_together, gradients, variables, learning_rate
        )

    def _on_each_replica(
        self, distribution: Any, function: Any, gradients: Any, variables: Any, *others: Any
    ) -> None:
        if not tf.distribute.has_strategy():
            function(gradients, variables, *others)
            return
        # An op reaches one device. Other strategies may put each variable on a device of its own.
        together = isinstance(distribution, _TOGETHER)
        for part in [slice(None)] if together else (slice(i, i + 1) for i in range(len(variables))):
            # `update` hands each replica its own part of every argument.
            arguments = gradients[part], variables[part], *others
            distribution.extended.update(
                variables[part][0], lambda _, *own: function(*own), arguments, group=False
            )

    @tf.autograph.experimental.do_not_convert
    def _update_together(self, gradients: Any, variables: Any, learning_rate: Any) -> None:
        jobs = self._jobs(gradients, variables, [_stages.update_step], [])
        self._run(jobs, self._step_scalars(learning_rate))

    # What the stages and their traces ask of the optimizer. Samplers override some of these.

    def _traces_its_step(self) -> bool:
        return True

    def _make_lazy(self) -> None:
        self.__dict__["lazy_sparse"] = True

    def _step_scalars(self, learning_rate: Any) -> dict[str, Any]:
        # As in Keras, a rule that is not fused gets the variable itself, which it may assign to.
        is_live = isinstance(learning_rate, keras.Variable)
        return {"learning_rate": learning_rate if is_live else _stages.as_scalar(learning_rate)}

    def _noise_counters(self) -> tuple[Any, Any]:
        return 0, 0

    def _update_one(self, work: Work) -> None:
        self.update_step(work.gradient, work.value, work.scalars["learning_rate"])

    def _run_stage(self, stage: Stage, work: Work) -> None:
        self._fusion.thread.work = work
        try:
            with work.scope:
                stage(self, work)
        finally:
            self._fusion.thread.work = None

    def _get_current_learning_rate(self) -> Any:
        fusion = getattr(self, "_fusion", None)
        if fusion and fusion.work and "current_rate" in fusion.work.scalars:
            return fusion.work.scalars["current_rate"]
        return super()._get_current_learning_rate()

    def _is_sparse(self) -> bool:
        """In `update_step`, whether the gradient was sparse before it was made dense."""
        return bool(self._fusion.work and self._fusion.work.touched)

    def _touched_rows(self) -> tf.Tensor | None:
        """In `update_step`, the mask of the rows that a sparse gradient has."""
        work = self._fusion.work
        return work.touched() if work and work.touched else None
