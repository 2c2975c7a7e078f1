"""The Keras optimizers that sample."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.optimizers import _training
from tf_plugin.optimizers._base import Sampler


@keras.saving.register_keras_serializable(package="tf_plugin")
class PSGLD(Sampler):
    """Preconditioned stochastic gradient Langevin dynamics (Li et al. 2016).

    The weights do not converge: they wander over the posterior, and `PosteriorSamples` collects
    them. The loss must be the mean negative log-likelihood. With N = `data_size` and z standard
    normal, a step is:

        g = gradient + w / (N * prior_stddev^2)
        V = g^2 on the first step, then rho*V + (1 - rho)*g^2
        G = 1 / (epsilon + sqrt(V))
        w = w - learning_rate*G*g + sqrt(2*learning_rate*temperature*G / N) * z

    Args:
        learning_rate: A number or a Keras learning-rate schedule.
        data_size: How many terms the loss has over the whole data set, not over one batch.
        temperature: A number or a schedule. 1 samples the posterior and 0 optimises.
        prior_stddev: Of a zero-mean Gaussian prior on every weight; `None` for no prior.
        rho: The decay of V.
        epsilon: Bounds G where gradients vanish.
        freeze_after: V stays as it is once this many steps are done, which removes the bias
            that a changing preconditioner causes.
        lazy_sparse: Updates only the rows that a sparse gradient has: fast, but approximate.
        seed: Fixes the noise. `None` draws one, honouring `keras.utils.set_random_seed`.
        **keras_optimizer_arguments: Those of `keras.optimizers.Optimizer`.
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
        rho: float = 0.99,
        epsilon: float = 1e-5,
        freeze_after: int | None = None,
        lazy_sparse: bool = False,
        seed: int | None = None,
        **keras_optimizer_arguments: Any,
    ) -> None:
        super().__init__(
            learning_rate, data_size, temperature, prior_stddev, seed, keras_optimizer_arguments
        )
        self.lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)
        self.rho = _checks.fraction("rho", rho)
        self.epsilon = _checks.positive("epsilon", epsilon)
        self.freeze_after = _checks.optional_integer("freeze_after", freeze_after, least=1)

    def finalize_variable_values(self, var_list: Sequence[Any]) -> None:
        """Keras calls this as `fit` ends. It warns of weights that can no longer move.

        Args:
            var_list: The variables that were trained.

        Returns:
            Nothing.

        Example:
            At the end of a loop of your own, `sampler.finalize_variable_values(variables)`.
        """
        super().finalize_variable_values(var_list)
        if tf.executing_eagerly():
            self._warn_of_state()

    @tf.autograph.experimental.do_not_convert
    def _update_together(self, *arguments: Any) -> None:
        super()._update_together(*arguments)
        # Ever more rarely, so that long eager loops pay next to nothing.
        if tf.executing_eagerly() and not tf.distribute.has_strategy():
            count = int(self.iterations.numpy()) + 1
            if count.bit_count() == 1 or count % 1024 == 0:
                self._warn_of_state()

    def _warn_of_state(self) -> None:
        for variable in _training.variables_to_train(self):
            overflowed = tf.reduce_max(self._slot_of(variable)).numpy() == math.inf
            # Weights that are not finite are another fault, with a warning of its own.
            if overflowed and tf.reduce_all(tf.math.is_finite(variable)):
                self._warn_once(
                    f"The square of a gradient of {getattr(variable, 'path', variable.name)!r} "
                    "overflowed, so PSGLD's preconditioner is 0 there and those weights no longer "
                    "move. Look for an outlier in the data or an unstable loss, and go on with a "
                    "new sampler.",
                    topic="overflow",
                )


@keras.saving.register_keras_serializable(package="tf_plugin")
class SGLD(Sampler):
    """Stochastic gradient Langevin dynamics (Welling and Teh 2011): SGD plus noise.

        g = gradient + w / (N * prior_stddev^2)
        w = w - learning_rate*g + sqrt(2*learning_rate*temperature / N) * z

    The symbols and arguments are those of `PSGLD`.
    """

    _RULE = "SGLD"

    def __init__(
        self,
        learning_rate: Any,
        *,
        data_size: float,
        temperature: Any = 1.0,
        prior_stddev: float | None = None,
        lazy_sparse: bool = False,
        seed: int | None = None,
        **keras_optimizer_arguments: Any,
    ) -> None:
        super().__init__(
            learning_rate, data_size, temperature, prior_stddev, seed, keras_optimizer_arguments
        )
        self.lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)


@keras.saving.register_keras_serializable(package="tf_plugin")
class SGHMC(Sampler):
    """Stochastic gradient Hamiltonian Monte Carlo (Chen et al. 2014): momentum SGD plus noise.

        g = gradient + w / (N * prior_stddev^2)
        v = momentum*v - learning_rate*g + sqrt(2*(1 - momentum)*learning_rate*temperature / N) * z
        w = w + v

    `momentum` is at least 0, which gives `SGLD`, and less than 1. The other symbols and arguments
    are those of `PSGLD`.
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
        super().__init__(
            learning_rate, data_size, temperature, prior_stddev, seed, keras_optimizer_arguments
        )
        self.momentum = _checks.proper_fraction("momentum", momentum)
