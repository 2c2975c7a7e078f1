"""The Keras optimizers that sample."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.optimizers._fusion._gradients import name_of
from tf_plugin.optimizers._samplers import mean_square, steps
from tf_plugin.optimizers._samplers.native_sampler import NativeSampler


@keras.saving.register_keras_serializable(package="tf_plugin")
class PSGLD(NativeSampler):
    """Preconditioned stochastic gradient Langevin dynamics (Li et al. 2016): RMSprop plus noise.

    Use it in place of an optimizer. The weights then do not converge: they wander over the
    posterior, and `PosteriorSamples` collects them. The loss must be the mean negative
    log-likelihood. With w a weight, N = `data_size` and z standard normal noise, a step is:

        g = gradient + w / (N * prior_stddev^2)
        V = g^2 on the first step, then rho*V + (1 - rho)*g^2
        G = 1 / (epsilon + sqrt(V))
        w = w - learning_rate*G*g + sqrt(2*learning_rate*temperature*G / N) * z

    By default `rho` is `1 - 1/t` at step t, but at least 0.99, so V is a mean over the whole chain.
    Every 256 steps, V is lowered where an outlier or a far start has left it much too large.

    The preconditioner G gives each weight a step size of its own. Set `prior_stddev` if gradients
    can be exactly zero, as with dead ReLUs, or those weights take very large random steps.

    Args:
        learning_rate: The step size: a number or a Keras learning-rate schedule.
        data_size: How many terms the loss has over the whole data set, not over one batch. This
            is usually the number of training examples.
        temperature: A number or a Keras schedule that scales the variance of the noise. 1 samples
            the posterior, and 0 adds no noise and so optimises.
        prior_stddev: The standard deviation of a zero-mean Gaussian prior on every weight, or
            `None` for no prior.
        rho: `None` makes V a mean over the whole chain. A number from 0 to 1 gives the published
            rule, in which V decays at that rate. That rule widens the distribution.
        epsilon: A small positive number that bounds G where gradients vanish.
        freeze_after: The number of steps after which V stops changing, or `None` for never.
            Freezing V removes the bias that a fixed `rho` causes.
        lazy_sparse: Whether a sparse gradient updates only the rows that it holds. This is fast
            but approximate, because the other rows get no noise and no pull from the prior.
        seed: An integer that fixes the noise. `None` draws a seed, which
            `keras.utils.set_random_seed` makes repeatable.
        **keras_optimizer_arguments: Arguments of `keras.optimizers.Optimizer`, such as `name`.
            Clipping, `weight_decay` and `use_ema` change the distribution, and give a warning.

    Raises:
        ValueError: If a number is out of range, such as a `data_size` that is not positive.
        AttributeError: If you later assign to one of the sampler's own settings. Only
            `learning_rate` can change.

    Examples:
        The loss `(w - 3)^2 / 2` makes the posterior normal, with mean 3 and standard deviation 1.
        Each element of `w` is an independent chain.

        >>> w = keras.Variable(np.zeros(10_000, "float32"))
        >>> sampler = tf_plugin.optimizers.PSGLD(0.04, data_size=1, seed=0)
        >>> for _ in range(600):
        ...     _ = sampler.apply([w - 3], [w])  # The gradient of the loss is w - 3.
        >>> print(f"{w.numpy().mean():.1f} {w.numpy().std():.1f}")
        3.0 1.0
    """

    _RULE = "PSGLD"
    _SCALARS = ("rho", "epsilon", "freeze_after")

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        *,
        data_size: float,
        temperature: Any = 1.0,
        prior_stddev: float | None = None,
        rho: float | None = None,
        epsilon: float = 1e-5,
        freeze_after: int | None = None,
        lazy_sparse: bool = False,
        seed: int | None = None,
        **keras_optimizer_arguments: Any,
    ) -> None:
        super().__init__(
            learning_rate,
            data_size=data_size,
            temperature=temperature,
            prior_stddev=prior_stddev,
            lazy_sparse=lazy_sparse,
            seed=seed,
            **keras_optimizer_arguments,
        )
        self.rho = None if rho is None else _checks.fraction("rho", rho)
        self.epsilon = _checks.positive("epsilon", epsilon)
        self.freeze_after = _checks.optional_integer("freeze_after", freeze_after, least=1)

    def finalize_variable_values(self, var_list: Sequence[Any]) -> None:
        """Finishes training, and checks that no overflow in V has stopped a weight.

        Keras calls this at the end of `fit`. In a training loop of your own, call it outside
        `tf.function` to get the same check.

        Args:
            var_list: The variables that were trained.

        Raises:
            OverflowError: If the square of a gradient has overflowed V.
        """
        super().finalize_variable_values(var_list)
        if tf.executing_eagerly():
            self._check_state()

    def _apply_op(self, step: steps.Step, operands: Sequence[steps.Operand]) -> None:
        mean_square.apply(step, operands)
        # Ever more rarely, so that long eager loops pay next to nothing.
        if tf.executing_eagerly() and not tf.distribute.has_strategy():
            count = int(self.iterations.numpy()) + 1
            if count.bit_count() == 1 or count % 1024 == 0:
                self._check_state()

    def _next_state(self, step: steps.Step, *operands: Any) -> list[tf.Tensor]:
        assert self._fusion.work is not None
        return mean_square.next_state(step, self._fusion.work.gradient, *operands)

    def _check_state(self) -> None:
        for variable in self._trainable_variables:
            overflowed = tf.reduce_max(self._slot_of(variable)).numpy() == math.inf
            # Weights that are not finite are another fault, with a warning of its own.
            if overflowed and tf.reduce_all(tf.math.is_finite(variable)):
                raise OverflowError(
                    f"The square of a gradient of {name_of(variable)!r} overflowed, so PSGLD's "
                    "preconditioner is 0 there and those weights have stopped. Look for an outlier "
                    "in the data or an unstable loss, and go on with a new sampler."
                )


@keras.saving.register_keras_serializable(package="tf_plugin")
class SGLD(NativeSampler):
    """Stochastic gradient Langevin dynamics (Welling and Teh 2011): SGD plus noise.

    Use it in place of an optimizer. The weights then do not converge: they wander over the
    posterior, and `PosteriorSamples` collects them. The loss must be the mean negative
    log-likelihood. With w a weight, N = `data_size` and z standard normal noise, a step is:

        g = gradient + w / (N * prior_stddev^2)
        w = w - learning_rate*g + sqrt(2*learning_rate*temperature / N) * z

    Args:
        learning_rate: The step size: a number or a Keras learning-rate schedule.
        data_size: How many terms the loss has over the whole data set, not over one batch. This
            is usually the number of training examples.
        temperature: A number or a Keras schedule that scales the variance of the noise. 1 samples
            the posterior, and 0 adds no noise and so optimises.
        prior_stddev: The standard deviation of a zero-mean Gaussian prior on every weight, or
            `None` for no prior.
        lazy_sparse: Whether a sparse gradient updates only the rows that it holds. This is fast
            but approximate, because the other rows get no noise and no pull from the prior.
        seed: An integer that fixes the noise. `None` draws a seed, which
            `keras.utils.set_random_seed` makes repeatable.
        **keras_optimizer_arguments: Arguments of `keras.optimizers.Optimizer`, such as `name`.
            Clipping, `weight_decay` and `use_ema` change the distribution, and give a warning.

    Raises:
        ValueError: If a number is out of range, such as a `data_size` that is not positive.
        AttributeError: If you later assign to one of the sampler's own settings. Only
            `learning_rate` can change.

    Examples:
        The loss `(w - 3)^2 / 2` makes the posterior normal, with mean 3 and standard deviation 1.
        Each element of `w` is an independent chain.

        >>> w = keras.Variable(np.zeros(10_000, "float32"))
        >>> sampler = tf_plugin.optimizers.SGLD(0.06, data_size=1, seed=0)
        >>> for _ in range(100):
        ...     _ = sampler.apply([w - 3], [w])  # The gradient of the loss is w - 3.
        >>> print(f"{w.numpy().mean():.1f} {w.numpy().std():.1f}")
        3.0 1.0
    """

    _RULE = "SGLD"


@keras.saving.register_keras_serializable(package="tf_plugin")
class SGHMC(NativeSampler):
    """Stochastic gradient Hamiltonian Monte Carlo (Chen et al. 2014): momentum SGD plus noise.

    Use it in place of an optimizer. The weights then do not converge: they wander over the
    posterior, and `PosteriorSamples` collects them. The loss must be the mean negative
    log-likelihood. With w a weight, N = `data_size` and z standard normal noise, a step is:

        g = gradient + w / (N * prior_stddev^2)
        v = momentum*v - learning_rate*g + sqrt(2*(1 - momentum)*learning_rate*temperature / N) * z
        w = w + v

    Args:
        learning_rate: The step size: a number or a Keras learning-rate schedule.
        data_size: How many terms the loss has over the whole data set, not over one batch. This
            is usually the number of training examples.
        momentum: The fraction of the velocity v that each step keeps. It is at least 0, which
            gives `SGLD`, and less than 1.
        temperature: A number or a Keras schedule that scales the variance of the noise. 1 samples
            the posterior, and 0 adds no noise and so optimises.
        prior_stddev: The standard deviation of a zero-mean Gaussian prior on every weight, or
            `None` for no prior.
        seed: An integer that fixes the noise. `None` draws a seed, which
            `keras.utils.set_random_seed` makes repeatable.
        **keras_optimizer_arguments: Arguments of `keras.optimizers.Optimizer`, such as `name`.
            Clipping, `weight_decay` and `use_ema` change the distribution, and give a warning.

    Raises:
        ValueError: If a number is out of range, such as a `data_size` that is not positive.
        AttributeError: If you later assign to one of the sampler's own settings. Only
            `learning_rate` can change.

    Examples:
        The loss `(w - 3)^2 / 2` makes the posterior normal, with mean 3 and standard deviation 1.
        Each element of `w` is an independent chain.

        >>> w = keras.Variable(np.zeros(10_000, "float32"))
        >>> sampler = tf_plugin.optimizers.SGHMC(0.05, data_size=1, seed=0)
        >>> for _ in range(100):
        ...     _ = sampler.apply([w - 3], [w])  # The gradient of the loss is w - 3.
        >>> print(f"{w.numpy().mean():.1f} {w.numpy().std():.1f}")
        3.0 1.0
    """

    _RULE = "SGHMC"
    _SCALARS = ("momentum",)

    def __init__(
        self,
        learning_rate: Any,
        *,
        data_size: float,
        momentum: float = 0.9,
        temperature: Any = 1.0,
        prior_stddev: float | None = None,
        seed: int | None = None,
        **keras_optimizer_arguments: Any,
    ) -> None:
        if "lazy_sparse" in keras_optimizer_arguments:
            self._make_lazy()
        super().__init__(
            learning_rate,
            data_size=data_size,
            temperature=temperature,
            prior_stddev=prior_stddev,
            seed=seed,
            **keras_optimizer_arguments,
        )
        self.momentum = _checks.proper_fraction("momentum", momentum)

    @classmethod
    def _settings(cls) -> tuple[str, ...]:
        return tuple(name for name in super()._settings() if name != "lazy_sparse")

    def _make_lazy(self) -> None:
        raise ValueError("SGHMC has no `lazy_sparse`, since its velocity moves every row")
