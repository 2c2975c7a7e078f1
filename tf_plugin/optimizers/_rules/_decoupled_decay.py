"""Weight decay that is independent of the learning rate (Loshchilov and Hutter 2019)."""

import functools
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._stages import Work
from tf_plugin.optimizers._rules._addons_optimizer import (
    OwnWeightDecay,
    for_keras_3,
    setting,
    with_present_values,
)
from tf_plugin.optimizers._rules._decay_settings import DecaySettings
from tf_plugin.optimizers._rules._keras_2 import Keras2Methods, gradients_and_variables
from tf_plugin.optimizers._rules._lamb import LAMB


class DecoupledWeightDecayExtension(DecaySettings, Keras2Methods):
    """A first base class that makes an optimizer shrink its weights before each step.

    Each step takes away `weight_decay` times the weights, whatever the learning rate. Keras's own
    `weight_decay` is multiplied by that rate. A sparse gradient shrinks only the rows that it has.

    Args:
        weight_decay: A number, a variable, a Keras schedule or a function without arguments.
        exclude_from_weight_decay: Regular expressions. A variable is spared if one of them is
            found in its path.
        **kwargs: Arguments of the other base class.

    Examples:
        >>> extension = tf_plugin.addons.optimizers.DecoupledWeightDecayExtension
        >>> class LionW(extension, keras.optimizers.Lion): ...
        >>> optimizer = LionW(1e-4, learning_rate=1e-3)
    """

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not issubclass(cls, keras.optimizers.Optimizer):
            return
        has_no_rule = cls.update_step is keras.optimizers.Optimizer.update_step
        if has_no_rule or issubclass(cls, OwnWeightDecay | LAMB):
            raise TypeError(
                "Decoupled weight decay cannot be added to an optimizer that wraps another, or "
                f"whose rule has a decay of its own; got {cls.__bases__[-1].__name__}"
            )
        if not issubclass(cls, FusedOptimizer):
            # As in `fuse`, it goes between the user's classes and Keras's base class.
            others = (base for base in cls.__bases__ if base is not keras.optimizers.Optimizer)
            cls.__bases__ = (*others, FusedOptimizer)

    def __init__(
        self, weight_decay: Any, exclude_from_weight_decay: Any = None, **kwargs: Any
    ) -> None:
        self._construct(weight_decay, (), exclude_from_weight_decay, kwargs)

    def _construct(self, decay: Any, arguments: Any, patterns: Any, keywords: Any) -> None:
        keywords = for_keras_3(keywords)
        # Keras 2's momentum moved only the rows of a sparse gradient.
        is_lazy = self.lazy_sparse or isinstance(self, keras.optimizers.SGD)
        is_lazy = _checks.flag("lazy_sparse", keywords.pop("lazy_sparse", is_lazy))
        super().__init__(*arguments, **keywords)
        self.lazy_sparse = is_lazy
        self._set_up_decay(decay, patterns)
        self._chosen: set[Any] = set()

    def _use_weight_decay(self, variable: Any) -> bool:
        if self._chosen:
            return self._var_key(variable) in self._chosen
        return super()._use_weight_decay(variable)

    def _update_one(self, work: Work) -> None:
        if (decay := self._decay_of(work.value)) is not None:
            # A lazy step sees no other rows, and an accumulated gradient is dense.
            if work.touched and not (self.lazy_sparse or self.gradient_accumulation_steps):
                decay = tf.where(work.touched(), decay, tf.zeros([], decay.dtype))
            self.assign_sub(work.value, decay)
        super()._update_one(work)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        name: str | None = None,
        decay_var_list: Iterable[Any] | None = None,
    ) -> Any:
        """Takes a step.

        Args:
            grads_and_vars: Pairs of a gradient and its variable.
            name: It has no effect.
            decay_var_list: The only variables to shrink in this step, whatever their paths.

        Returns:
            The variable that counts the steps.
        """
        if decay_var_list is not None:
            # With None, even an empty list leaves a mark.
            self._chosen.update([None, *map(self._var_key, decay_var_list)])
        try:
            return super().apply_gradients(grads_and_vars)
        finally:
            self._chosen.clear()

    def minimize(  # type: ignore[override]
        self,
        loss: Any,
        var_list: Any,
        grad_loss: Any = None,
        name: str | None = None,
        decay_var_list: Iterable[Any] | None = None,
        tape: tf.GradientTape | None = None,
    ) -> Any:
        """Computes the gradients of a loss, and takes a step.

        Args:
            loss: A function without arguments, or a tensor that `tape` has recorded.
            var_list: The variables to train, or a function that gives them.
            grad_loss: The gradient with respect to the loss; by default 1.
            name: It has no effect.
            decay_var_list: As for `apply_gradients`.
            tape: The tape, if `loss` is a tensor.

        Returns:
            The variable that counts the steps.
        """
        pairs = gradients_and_variables(loss, var_list, grad_loss, tape)
        return self.apply_gradients(pairs, name, decay_var_list)

    def get_config(self) -> dict[str, Any]:
        return with_present_values(super().get_config()) | {"lazy_sparse": self.lazy_sparse}


class OptimizerWithDecoupledWeightDecay(DecoupledWeightDecayExtension):
    """The first base of each class that `extend_with_decoupled_weight_decay` makes.

    Those are all saved under its name, with the name of their other base.
    """

    _base: Any = None

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        self._construct(weight_decay, args, kwargs.pop("exclude_from_weight_decay", None), kwargs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"base": keras.saving.get_registered_name(self._base)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        name = config.pop("base", "")
        if cls._base is not None:
            return cls(**config)
        found = keras.saving.get_registered_object(name, custom_objects, vars(keras.optimizers))
        if found is None:
            raise ValueError(f"The optimizer {name} is unknown. Register it with Keras.")
        return extend_with_decoupled_weight_decay(found)(**config)


_register = keras.saving.register_keras_serializable(package="Addons")
_register(OptimizerWithDecoupledWeightDecay)


@functools.cache
def _extended(base: type) -> Any:
    first = OptimizerWithDecoupledWeightDecay
    members = {"_base": base, "__module__": __name__}
    made = _register(type(base)(first.__name__, (first, base), members))
    _register(first)  # The name must lead back here.
    return made


def extend_with_decoupled_weight_decay(base_optimizer: Any) -> Any:
    """Adds `DecoupledWeightDecayExtension` to a class of optimizers.

    Args:
        base_optimizer: A subclass of `keras.optimizers.Optimizer`.

    Returns:
        A fused subclass. Its arguments are `weight_decay`, then those of the base, and the keyword
        `exclude_from_weight_decay`.

    Examples:
        >>> extend = tf_plugin.addons.optimizers.extend_with_decoupled_weight_decay
        >>> optimizer = extend(keras.optimizers.RMSprop)(1e-4, learning_rate=1e-3)
    """
    if not (
        isinstance(base_optimizer, type) and issubclass(base_optimizer, keras.optimizers.Optimizer)
    ):
        raise TypeError(
            f"`base_optimizer` must be a class of Keras 3 optimizers; got {base_optimizer!r}"
        )
    return _extended(base_optimizer)


@keras.saving.register_keras_serializable(package="Addons")
class AdamW(DecoupledWeightDecayExtension, keras.optimizers.Adam):
    """Adam, with a weight decay that is not multiplied by the learning rate, as Keras's is.

    Args:
        weight_decay: The share of the weights that each step takes away. It is a number, a
            variable, a Keras schedule or a function without arguments.
        learning_rate: The same kind of value.
        beta_1: The decay rate of the gradient's mean.
        beta_2: The decay rate of its mean square.
        epsilon: A small number that is added to the root of the mean square.
        amsgrad: Whether to use the largest mean square so far.
        name: The optimizer's name.
        **kwargs: `exclude_from_weight_decay`, a list of regular expressions for the paths of
            variables to spare, and arguments of `keras.optimizers.Optimizer`.

    Examples:
        >>> w = keras.Variable([8.0])
        >>> tf_plugin.addons.optimizers.AdamW(0.25, 0.001).apply([tf.zeros(1)], [w])
        >>> print(w.numpy())
        [6.]
    """

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "AdamW",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            weight_decay,
            learning_rate=learning_rate,
            epsilon=_checks.positive("epsilon", epsilon or keras.config.epsilon()),
            amsgrad=_checks.flag("amsgrad", amsgrad),
            name=name,
            **kwargs,
        )
        self.beta_1 = setting(_checks.proper_fraction, "beta_1", beta_1)
        self.beta_2 = setting(_checks.proper_fraction, "beta_2", beta_2)


@keras.saving.register_keras_serializable(package="Addons")
class SGDW(DecoupledWeightDecayExtension, keras.optimizers.SGD):
    """SGD, with a weight decay that is not multiplied by the learning rate, as Keras's is.

    A sparse gradient changes only the rows that it has.

    Args:
        weight_decay: As for `AdamW`.
        learning_rate: As for `AdamW`.
        momentum: The share of the last step that the next one repeats.
        nesterov: Whether to use Nesterov's form of momentum.
        name: The optimizer's name.
        **kwargs: As for `AdamW`.

    Examples:
        >>> w = keras.Variable([8.0])
        >>> tf_plugin.addons.optimizers.SGDW(0.25, 0.5).apply([tf.ones(1)], [w])
        >>> print(w.numpy())
        [5.5]
    """

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        momentum: Any = 0.0,
        nesterov: bool = False,
        name: str = "SGDW",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            weight_decay,
            learning_rate=learning_rate,
            nesterov=_checks.flag("nesterov", nesterov),
            name=name,
            **kwargs,
        )
        self.momentum = setting(_checks.fraction, "momentum", momentum)
