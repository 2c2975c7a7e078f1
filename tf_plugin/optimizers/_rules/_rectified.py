"""Adam with a rectified variance, and AdaBelief, which differs from it in one line."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import OwnWeightDecay, rate_or_schedule, setting


class _Rectified(OwnWeightDecay):
    rectify = True

    def _configure(self, given: dict[str, Any]) -> None:
        self.weight_decay = rate_or_schedule("weight_decay", given["weight_decay"])
        self.beta_1 = setting(_checks.proper_fraction, "beta_1", given["beta_1"])
        self.beta_2 = setting(_checks.proper_fraction, "beta_2", given["beta_2"])
        self.epsilon = _checks.positive("epsilon", given["epsilon"] or keras.config.epsilon())
        self.amsgrad = _checks.flag("amsgrad", given["amsgrad"])
        self.sma_threshold = _checks.finite("sma_threshold", given["sma_threshold"])
        self.total_steps = _checks.not_negative("total_steps", given["total_steps"])
        self.warmup_proportion = _checks.fraction("warmup_proportion", given["warmup_proportion"])
        self.min_lr = _checks.not_negative("min_lr", given["min_lr"])

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._means = self.add_optimizer_variables(variables, "m")
        self._variances = self.add_optimizer_variables(variables, "v")
        self._peaks = self.add_optimizer_variables(variables, "vhat") if self.amsgrad else []

    def _new_variance(self, gradient: Any, mean: Any, beta_2: Any) -> Any:
        """What this step adds to the decayed variance."""
        raise NotImplementedError

    def _warmed_up(self, rate: Any, step: Any) -> Any:
        if not self.total_steps:
            return rate
        rising = self.total_steps * self.warmup_proportion
        falling = max(self.total_steps - rising, 1)
        fallen = rate + (self.min_lr - rate) / falling * ops.minimum(step - rising, falling)
        return ops.where(step <= rising, rate * (step / rising), fallen)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        dtype, index = variable.dtype, self._get_variable_index(variable)
        gradient, step = ops.cast(gradient, dtype), self._step_number(dtype)
        beta_1, beta_2 = ops.cast(self.beta_1, dtype), ops.cast(self.beta_2, dtype)
        mean, variance = self._means[index], self._variances[index]
        self.assign(mean, beta_1 * mean + (1 - beta_1) * gradient)
        self.assign(variance, beta_2 * variance + self._new_variance(gradient, mean, beta_2))
        if self.amsgrad:
            self.assign(self._peaks[index], ops.maximum(self._peaks[index], variance))
            variance = self._peaks[index]

        direction = mean * (1 / (1 - beta_1**step))
        adapted = direction / (ops.sqrt(variance * (1 / (1 - beta_2**step))) + self.epsilon)
        if self.rectify:
            # The length of the simple moving average that the variance amounts to, and its limit.
            limit = 2 / (1 - beta_2) - 1
            length = limit - 2 * step * beta_2**step / (1 - beta_2**step)
            ratio = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            adapted = ops.where(length >= self.sma_threshold, ops.sqrt(ratio) * adapted, direction)
        if (decay := self._decay_of(variable)) is not None:
            adapted = adapted + decay
        moved = variable - self._warmed_up(ops.cast(learning_rate, dtype), step) * adapted
        self.assign(variable, self._on_touched_rows(moved, variable))


@keras.saving.register_keras_serializable(package="tf_plugin")
class RectifiedAdam(_Rectified):
    """Adam that waits until its variance is reliable (RAdam, Liu et al. 2020).

    The first few steps are SGD with momentum. A sparse gradient moves only its own rows, though
    the running averages of all rows decay.

    Args:
        learning_rate: A number or a Keras schedule.
        beta_1: The decay rate of the gradient's mean.
        beta_2: The decay rate of its variance.
        epsilon: A small number that is added to the root of the variance.
        weight_decay: A number or a schedule. Each step takes this times the learning rate off
            each weight, as in AdamW.
        amsgrad: Whether to use the largest variance so far.
        sma_threshold: Steps adapt once the variance amounts to an average of this many gradients.
        total_steps: If positive, the learning rate rises from 0 and then falls to `min_lr`, over
            this many steps.
        warmup_proportion: The fraction of `total_steps` in which it rises.
        min_lr: The learning rate after `total_steps`.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`, and `lazy_sparse`.

    Raises:
        ValueError: If a number is out of range.

    Examples:
        >>> w = keras.Variable([1.0])
        >>> tf_plugin.optimizers.RectifiedAdam(0.1).apply([tf.constant([2.0])], [w])
        >>> print(w.numpy())
        [0.8]
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Any = 0.0,
        amsgrad: bool = False,
        sma_threshold: float = 5.0,
        total_steps: int = 0,
        warmup_proportion: float = 0.1,
        min_lr: float = 0.0,
        name: str = "RectifiedAdam",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, kwargs)
        self._configure(locals())

    def _new_variance(self, gradient: Any, mean: Any, beta_2: Any) -> Any:
        return (1 - beta_2) * ops.square(gradient)


@keras.saving.register_keras_serializable(package="tf_plugin")
class AdaBelief(_Rectified):
    """Adam that adapts to the gradient's distance from its mean (Zhuang et al. 2020).

    A sparse gradient moves only its own rows, though the running averages of all rows decay.

    Args:
        learning_rate: A number or a Keras schedule.
        beta_1: The decay rate of the gradient's mean.
        beta_2: The decay rate of its variance.
        epsilon: A small number that is added to the variance, and to its root.
        weight_decay: A number or a schedule, as in `RectifiedAdam`.
        amsgrad: Whether to use the largest variance so far.
        rectify: Whether to wait until the variance is reliable, as `RectifiedAdam` does.
        sma_threshold: As in `RectifiedAdam`.
        total_steps: As in `RectifiedAdam`.
        warmup_proportion: As in `RectifiedAdam`.
        min_lr: As in `RectifiedAdam`.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`, and `lazy_sparse`.

    Raises:
        ValueError: If a number is out of range.

    Examples:
        >>> w = keras.Variable([1.0])
        >>> tf_plugin.optimizers.AdaBelief(0.09, rectify=False).apply([tf.constant([2.0])], [w])
        >>> print(w.numpy().round(3))
        [0.9]
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-14,
        weight_decay: Any = 0.0,
        amsgrad: bool = False,
        rectify: bool = True,
        sma_threshold: float = 5.0,
        total_steps: int = 0,
        warmup_proportion: float = 0.1,
        min_lr: float = 0.0,
        name: str = "AdaBelief",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, kwargs)
        self._configure(locals())
        self.rectify = _checks.flag("rectify", rectify)

    def _new_variance(self, gradient: Any, mean: Any, beta_2: Any) -> Any:
        surprise = (1 - beta_2) * ops.square(gradient - mean) + self.epsilon
        return self._on_touched_rows(surprise, ops.zeros_like(beta_2))
