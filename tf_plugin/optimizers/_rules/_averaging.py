"""Optimizers that wrap another, and now and then blend its weights with a second set."""

import abc
import inspect
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_plugin import _checks
from tf_plugin._tf import graphs
from tf_plugin.optimizers._fusion._fuse import fuse
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._stages import Stage, Work
from tf_plugin.optimizers._rules._keras_2 import Keras2Methods

# Keras's constructor sets these, before there is an inner optimizer to take them.
_OPTIONS = inspect.signature(keras.optimizers.SGD).parameters.keys() - {"name"}


class _Blending(Keras2Methods, FusedOptimizer):
    """The inner optimizer takes the step, and holds all settings but the wrapper's own."""

    built: bool

    def __init__(self, optimizer: Any, name: str, options: dict[str, Any]) -> None:
        super().__init__(learning_rate=lambda: 0.0, name=name)
        if unknown := options.keys() - {"clipnorm", "clipvalue", "global_clipnorm"}:
            raise ValueError(f"Give {sorted(unknown)} to the inner optimizer")
        self.inner_optimizer = fuse(optimizer)
        if not isinstance(self.inner_optimizer, FusedOptimizer):
            raise TypeError(
                f"{type(self).__name__} cannot wrap a {type(optimizer).__name__}. Wrap the "
                "optimizers inside it instead."
            )
        for option, value in options.items():
            setattr(self.inner_optimizer, option, value)

    def __getattr__(self, name: str) -> Any:
        is_shown = not name.startswith("_") or name == "_model_variables_moving_average"
        if is_shown and "inner_optimizer" in vars(self):
            return getattr(self.inner_optimizer, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        inner = vars(self).get("inner_optimizer")
        is_own = name.startswith("_") or name in vars(self) or hasattr(type(self), name)
        if not is_own and inner is not None and hasattr(inner, name):
            setattr(inner, name, value)
        elif is_own or inner is not None or name not in _OPTIONS:
            super().__setattr__(name, value)

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        self.inner_optimizer.exclude_from_weight_decay(var_list, var_names)

    def _add_slot(self, variable: Any) -> keras.Variable:
        raise NotImplementedError

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        # Not Keras's `build`, which would make the slots of the inner optimizer's options again.
        self.__dict__["_trainable_variables"] = list(variables)
        self._trainable_variables_indices = {self._var_key(x): i for i, x in enumerate(variables)}
        is_set = self._overwrite_variable_with_gradient
        self._others = [None if is_set(x) else self._add_slot(x) for x in variables]
        self.built = True
        if not self.inner_optimizer.built:
            self.inner_optimizer.build(variables)

    @property
    def variables(self) -> list[Any]:
        return [*self._variables, *self.inner_optimizer.variables]

    @property
    def learning_rate(self) -> Any:
        return self.inner_optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self.inner_optimizer.learning_rate = value

    @property
    def lazy_sparse(self) -> bool:
        return self.inner_optimizer.lazy_sparse

    @lazy_sparse.setter
    def lazy_sparse(self, value: bool) -> None:
        self.inner_optimizer.lazy_sparse = value

    @property
    def iterations(self) -> Any:
        return self.inner_optimizer.iterations

    def set_weights(self, weights: Sequence[Any]) -> None:
        super().set_weights(weights)
        self.inner_optimizer.set_weights(weights[len(self._variables) :])

    def scale_loss(self, loss: Any) -> Any:
        return self.inner_optimizer.scale_loss(loss)

    def finalize_variable_values(self, var_list: Sequence[Any]) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)

    def explain(self) -> str:
        """Says how the inner optimizer's step runs, and how the wrapper's own does.

        Returns:
            A text, as for the result of `fuse`.
        """
        own = f"\nThen, when it is due:\n{super().explain()}" if self._fusion.latest else ""
        return self.inner_optimizer.explain() + own

    @tf.autograph.experimental.do_not_convert
    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        grads = list(grads)
        if not grads:  # As in Keras, this is no step.
            return
        with self._fusion.stepping():
            if not self.built and trainable_variables is not None:
                trainable_variables = list(trainable_variables)
                with keras.name_scope(self.name, caller=self):
                    self.build(trainable_variables)
            self._before_step()
            inner = self.inner_optimizer
            inner.apply(grads, trainable_variables)
            self._iterations.assign_add(1)
            batches_per_step = inner.gradient_accumulation_steps or 1
            self._after_step(ops.equal(inner._iterations % batches_per_step, 0))

    def _before_step(self) -> None:
        pass

    def _after_step(self, has_updated: Any) -> None:
        raise NotImplementedError

    def _make_lazy(self) -> None:
        self.inner_optimizer._make_lazy()

    def _start_from_the_weights(self) -> None:
        # Not in `build`, since weights may be loaded after that.
        self._blend_if(ops.equal(self._iterations, 0), _averaging, 1.0)

    def _blend_if(self, due: Any, stage: Stage, share: Any) -> None:
        self._run_if(due, stage, {"share": tf.convert_to_tensor(share, dtype_hint=tf.float64)})

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "optimizer": keras.optimizers.serialize(self.inner_optimizer)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        inner = keras.optimizers.deserialize(config["optimizer"], custom_objects)
        return cls(**config | {"optimizer": inner})


def _moved(other: Any, value: Any, share: Any) -> Any:
    share, value = (ops.cast(x, other.dtype) for x in (share, value))
    return ops.where(share == 1, value, other + share * (value - other))


def _averaging(optimizer: Any, work: Work) -> None:
    """Moves the second copy by a share of the way to the weights."""
    if (other := optimizer._others[optimizer._get_variable_index(work.value)]) is not None:
        moved = _moved(other, work.value, work.scalars["share"])
        optimizer.assign(other, ops.where(work.scalars["due"], moved, other))


def _synchronising(optimizer: Any, work: Work) -> None:
    _averaging(optimizer, work)
    if (other := optimizer._others[optimizer._get_variable_index(work.value)]) is not None:
        optimizer.assign(work.value, ops.where(work.scalars["due"], other, work.value))


@keras.saving.register_keras_serializable(package="tf_plugin")
class Lookahead(_Blending):
    """Lets an optimizer run ahead, then steps part of the way there (Zhang et al. 2019).

    Args:
        optimizer: A Keras optimizer or its name. A fused copy of it takes the steps, and is the
            attribute `inner_optimizer`.
        sync_period: The number of steps between returns to the slow weights.
        slow_step_size: How far the slow weights move towards the fast ones, from 0 to 1.
        name: The optimizer's name.
        **kwargs: `clipnorm`, `clipvalue` or `global_clipnorm`, for the inner optimizer.

    Raises:
        ValueError: If a number is out of range.

    Examples:
        >>> w = keras.Variable([0.0])
        >>> optimizer = tf_plugin.optimizers.Lookahead(keras.optimizers.SGD(1.0), sync_period=3)
        >>> for _ in range(3):
        ...     optimizer.apply([-tf.ones(1)], [w])
        ...     print(w.numpy())
        [1.]
        [2.]
        [1.5]
    """

    def __init__(
        self,
        optimizer: Any,
        sync_period: int = 6,
        slow_step_size: float = 0.5,
        name: str = "Lookahead",
        **kwargs: Any,
    ) -> None:
        super().__init__(optimizer, name, kwargs)
        self.__dict__.update(  # The inner optimizer may have settings of the same names.
            sync_period=_checks.integer("sync_period", sync_period, least=1),
            slow_step_size=_checks.fraction("slow_step_size", slow_step_size),
        )

    def _add_slot(self, variable: Any) -> keras.Variable:
        return self.add_variable_from_reference(variable, "slow")

    def _before_step(self) -> None:
        self._start_from_the_weights()

    def _after_step(self, has_updated: Any) -> None:
        due = has_updated & ops.equal(self.iterations % self.sync_period, 0)
        self._blend_if(due, _synchronising, self.slow_step_size)
        constrained = [x for x in self._trainable_variables if x.constraint is not None]
        for variable in constrained:
            variable.assign(ops.where(due, variable.constraint(variable), variable))
        if constrained:
            self._blend_if(due, _averaging, 1.0)

    def get_config(self) -> dict[str, Any]:
        own = {"sync_period": self.sync_period, "slow_step_size": self.slow_step_size}
        return super().get_config() | own


def _running_average_op(optimizer: Any, work: Work) -> None:
    if (average := optimizer._others[optimizer._get_variable_index(work.value)]) is not None:
        before = tf.convert_to_tensor(average)
        optimizer.average_op(work.value, average, work.scalars)
        optimizer.assign(average, ops.where(work.scalars["due"], average, before))


class AveragedOptimizerWrapper(_Blending, metaclass=abc.ABCMeta):
    """The base of optimizers that keep an average of another's weights.

    A subclass defines `average_op`. Each average starts at zero.

    Args:
        optimizer: A Keras optimizer or its name. A fused copy of it takes the steps, and is the
            attribute `inner_optimizer`.
        name: The optimizer's name.
        **kwargs: `clipnorm`, `clipvalue` or `global_clipnorm`, for the inner optimizer.

    Examples:
        >>> class Latest(tf_plugin.addons.optimizers.AveragedOptimizerWrapper):
        ...     def average_op(self, var, average_var, local_apply_state):
        ...         average_var.assign(var)
        >>> optimizer = Latest("sgd")
    """

    _is_in_average_op = False

    def __init__(self, optimizer: Any, name: str = "AverageOptimizer", **kwargs: Any) -> None:
        super().__init__(optimizer, name, kwargs)

    @abc.abstractmethod
    def average_op(self, var: Any, average_var: Any, local_apply_state: Any) -> None:
        """Updates one average after a step, which `iterations` does not count yet.

        Args:
            var: A variable that the optimizer trains.
            average_var: Its average, to assign to.
            local_apply_state: A dict of the step's scalars.
        """

    @property
    def iterations(self) -> Any:
        steps = self.inner_optimizer.iterations
        return steps - 1 if self._is_in_average_op else steps

    def _add_slot(self, variable: Any) -> keras.Variable:
        return self._add_wide_slot(variable, "average", variable.shape)

    def _after_step(self, has_updated: Any) -> None:
        self._average_if(has_updated, lr_t=self.learning_rate)

    def _average_if(self, due: Any, **scalars: Any) -> None:
        tensors = {
            key: tf.convert_to_tensor(x, dtype_hint=tf.float64) for key, x in scalars.items()
        }
        self._is_in_average_op = True
        try:
            self._run_if(due, _running_average_op, tensors)
        finally:
            self._is_in_average_op = False

    def _has_averages(self) -> tf.Tensor:
        return tf.convert_to_tensor(self._iterations) > 0

    def _with_averages(self, var_list: Sequence[Any]) -> list[tuple[Any, keras.Variable]]:
        indices = (self._trainable_variables_indices.get(self._var_key(x)) for x in var_list)
        pairs = [
            (x, self._others[i]) for x, i in zip(var_list, indices, strict=True) if i is not None
        ]
        return [(variable, average) for variable, average in pairs if average is not None]

    def assign_average_vars(self, var_list: Sequence[Any]) -> None:
        """Sets variables to their averages.

        Args:
            var_list: The variables, such as `model.variables`. Those that this optimizer does not
                train are left alone.

        Raises:
            ValueError: If `SWA` has not started to average. In a graph it is an
                `InvalidArgumentError`.
        """
        has_averages = self._has_averages()
        for variable, average in self._with_averages(list(var_list)):
            mean = ops.cast(average, variable.dtype)
            mean = variable.constraint(mean) if variable.constraint else mean
            variable.assign(tf.where(has_averages, mean, variable))  # XLA cannot raise.


class AveragingByShares(AveragedOptimizerWrapper):
    """Its `_after_step` says what share of the way the averages move towards the weights."""

    def average_op(self, var: Any, average_var: Any, local_apply_state: Any) -> None:
        self.assign(average_var, _moved(average_var, var, local_apply_state["share"]))


@keras.saving.register_keras_serializable(package="tf_plugin")
class SWA(AveragingByShares):
    """Stochastic weight averaging: keeps the mean of an optimizer's weights (Izmailov et al. 2018).

    After training, call `assign_average_vars`. Then refit the statistics of any batch
    normalisation, by calling the model on the training data with `training=True`.

    Args:
        optimizer: A Keras optimizer or its name. A fused copy of it takes the steps, and is the
            attribute `inner_optimizer`.
        start_averaging: The step, counted from 0, whose result is the first in the mean. Steps that
            the optimizer took before it was wrapped count, but add nothing to the mean.
        average_period: The number of steps from one member of the mean to the next.
        name: The optimizer's name.
        **kwargs: `clipnorm`, `clipvalue` or `global_clipnorm`, for the inner optimizer.

    Raises:
        ValueError: If a number is out of range.

    Examples:
        >>> w = keras.Variable([0.0])
        >>> optimizer = tf_plugin.optimizers.SWA(keras.optimizers.SGD(1.0), average_period=2)
        >>> for _ in range(4):
        ...     optimizer.apply([-tf.ones(1)], [w])
        >>> optimizer.assign_average_vars([w])  # The mean of 1 and 3.
        >>> print(w.numpy())
        [2.]
    """

    def __init__(
        self,
        optimizer: Any,
        start_averaging: int = 0,
        average_period: int = 10,
        name: str = "SWA",
        **kwargs: Any,
    ) -> None:
        super().__init__(optimizer, name, **kwargs)
        self.__dict__.update(  # The inner optimizer may have settings of the same names.
            start_averaging=_checks.integer("start_averaging", start_averaging, least=0),
            average_period=_checks.integer("average_period", average_period, least=1),
        )

    def _after_step(self, has_updated: Any) -> None:
        since = self.iterations - 1 - self.start_averaging
        due = has_updated & (since >= 0) & ops.equal(since % self.average_period, 0)
        self._average_if(due, share=1 / ops.cast(ops.maximum(self._members(), 1), "float64"))

    def _members(self) -> tf.Tensor:
        """How many sets of weights are in the mean. Steps before the wrapping have added none."""

        def due_in(batches: Any) -> tf.Tensor:
            steps = batches // (self.inner_optimizer.gradient_accumulation_steps or 1)
            return tf.maximum((steps - 1 - self.start_averaging) // self.average_period + 1, 0)

        batches = tf.convert_to_tensor(self.inner_optimizer._iterations)
        return due_in(batches) - due_in(batches - self._iterations)

    def _has_averages(self) -> tf.Tensor:
        message = (
            "There is no mean yet: it takes the weights after step "
            f"{self.start_averaging}, counted from 0, and then every {self.average_period} steps"
        )
        has_mean = self._members() > 0
        if tf.executing_eagerly() and not has_mean:
            raise ValueError(message)
        return graphs.after(graphs.require(has_mean, message), has_mean)

    def get_config(self) -> dict[str, Any]:
        own = {"start_averaging": self.start_averaging, "average_period": self.average_period}
        return super().get_config() | own
