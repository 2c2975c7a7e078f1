"""Takes one fused step of a plain optimizer, with exactly Keras's meaning, for `accelerate`."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.optimizers._fusion import _gradients
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._stages import Job
from tf_plugin.optimizers._fusion._state import Fusion

_OPTIONS = (
    *("clipnorm", "clipvalue", "global_clipnorm", "gradient_accumulation_steps"),
    *("loss_scale_factor", "use_ema"),
)


class _Twin(FusedOptimizer):
    """Shares the attributes of a plain optimizer, for as long as one step is traced."""

    __slots__ = ("_fusion",)

    def _run(self, jobs: list[Job], scalars: Mapping[str, Any]) -> None:
        # Keras's rules square each repeat of a row by itself, and some skip the other rows. So
        # they get a sparse gradient as it is, after the stages that do not read it.
        fused, own = [], []
        for job in jobs:
            if not _gradients.is_sparse(job.gradient):
                fused.append(job)
            elif self._is_adam():
                fused.append(self._with_moments_added(job))
            else:
                own.append(job)
                if len(job.stages) > 1:
                    fused.append(Job(job.variable, job.value, None, job.stages[:-1]))
        super()._run(fused, scalars)
        for job in own:
            self.update_step(job.gradient, job.value, scalars["learning_rate"])

    def _is_adam(self) -> bool:
        rule = getattr(self.update_step, "__func__", None)
        return rule is keras.optimizers.Adam.update_step and all(
            isinstance(beta, float) and beta >= 0.1 for beta in (self.beta_1, self.beta_2)
        )

    def _with_moments_added(self, job: Job) -> Job:
        """Adds the gradient's share to Adam's moments. A step without one then decays them."""
        given, place = job.gradient, self._get_variable_index(job.value)
        rows, repeats = tf.unique(given.indices)
        values = tf.cast(given.values, job.value.dtype)
        shape = [tf.size(rows), *job.value.shape[1:]]
        for moments, beta, terms in (
            (self._momentums, self.beta_1, values),
            (self._velocities, self.beta_2, tf.square(values)),
        ):
            sums = tf.scatter_nd(repeats[:, None], terms, shape) * ((1 - beta) / beta)
            self.assign_add(moments[place], tf.IndexedSlices(sums, rows))
        nothing = tf.IndexedSlices(values[:0], rows[:0], given.dense_shape)
        return Job(job.variable, job.value, nothing, job.stages)


@functools.cache
def _twin_class(plain: Any) -> Any:
    return type(plain)(plain.__name__, (plain, _Twin), {"__module__": __name__})


def _twin(optimizer: Any) -> Any:
    twin = object.__new__(_twin_class(optimizer.__class__))
    object.__setattr__(twin, "__dict__", vars(optimizer))
    object.__setattr__(twin, "_fusion", Fusion())
    return twin


def obstacle(optimizer: Any, gradients: Sequence[Any], variables: Any) -> str | None:
    """Why the optimizer must take its own step."""
    if isinstance(optimizer, FusedOptimizer):
        return "it is fused already"
    variables = variables or getattr(optimizer, "_trainable_variables", ())
    if any(variable.dtype not in ("float32", "float64") for variable in variables):
        return "a variable has 16 bits"  # A fused step would round less than Keras's does.
    if not all(x is None or isinstance(x, tf.Tensor | tf.IndexedSlices) for x in gradients):
        return "a gradient is not a tensor"
    if any(map(_gradients.is_sparse, gradients)):
        option = next((name for name in _OPTIONS if getattr(optimizer, name, None)), None)
        if option or not type(optimizer).__module__.startswith("keras."):
            return (
                f"a gradient is sparse, and it has {f'`{option}`' if option else 'its own class'}"
            )
    return None


def reasons(optimizer: Any, gradients: Sequence[Any], variables: Any) -> list[str]:
    """Why any part of a step is not fused. It builds the optimizer."""
    while hasattr(optimizer, "inner_optimizer"):
        optimizer = optimizer.inner_optimizer
    is_fused = isinstance(optimizer, FusedOptimizer)
    if not is_fused and (reason := obstacle(optimizer, gradients, variables)):
        return [reason]
    if not optimizer.built:
        optimizer.build(variables)
    found: list[str | None] = []
    with tf.init_scope():
        for part in getattr(optimizer, "optimizers", [optimizer]):
            fused = part if isinstance(part, FusedOptimizer) else _twin(part)
            if not (fused._trainable_variables and fused._traces_its_step()):
                continue
            if doubt := fused._why_only_a_step_can_tell():
                found.append(f"{doubt}, so it is fused only if a step reaches Keras's update")
            else:
                found += [rule.obstacle for rule in fused._dense_step()[1]]
    return list(dict.fromkeys(filter(None, found)))


def _classes_in(optimizer: Any) -> Iterator[type]:
    yield getattr(optimizer, "_plain_class", type(optimizer))
    yield type(optimizer._learning_rate)
    if hasattr(optimizer, "inner_optimizer"):
        yield from _classes_in(optimizer.inner_optimizer)
    for inner in getattr(optimizer, "optimizers", ()):
        yield from _classes_in(inner)


def spare_copy(optimizer: Any) -> Any:
    """An optimizer with the same settings, whose steps leave the original as it is."""
    if optimizer is None:
        return None
    # The user need not have registered the class of a schedule, or of an optimizer within.
    classes = {keras.saving.get_registered_name(cls): cls for cls in _classes_in(optimizer)}
    with keras.saving.custom_object_scope(classes):
        return type(optimizer).from_config(optimizer.get_config())


def apply(optimizer: keras.optimizers.Optimizer, gradients: Sequence[Any], variables: Any) -> None:
    # The user's own `apply`, if there is one, is the caller.
    FusedOptimizer.apply(_twin(optimizer), gradients, variables)
