"""The Keras optimizer for pSGLD."""

import math
import random
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _compat
from tf_plugin.optimizers import _arguments
from tf_plugin.optimizers._psgld_update import Operand, Step, apply_psgld

Schedule = keras.optimizers.schedules.LearningRateSchedule

_MEAN_SQUARE_DTYPES = {
    "float16": "float32",
    "bfloat16": "float32",
    "float32": "float32",
    "float64": "float64",
}


def _float64(value: Any) -> tf.Tensor:
    # A plain cast would take a Python float through float32.
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)


@keras.saving.register_keras_serializable(package="tf_plugin")
class PSGLD(_compat.JointOptimizer):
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
        seed: Fixes the noise. `None` draws one, honouring `keras.utils.set_random_seed`.
        **keras_optimizer_arguments: Those of `keras.optimizers.Optimizer`.
    """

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
        seed: int | None = None,
        **keras_optimizer_arguments: Any,
    ) -> None:
        if not callable(learning_rate):
            learning_rate = _arguments.not_negative("learning_rate", learning_rate)
        if not isinstance(temperature, Schedule):
            temperature = _arguments.not_negative("temperature", temperature)
        if prior_stddev is not None:
            prior_stddev = _arguments.positive("prior_stddev", prior_stddev)
        if freeze_after is not None:
            freeze_after = _arguments.integer("freeze_after", freeze_after, least=1)
        if seed is not None:
            seed = _arguments.integer("seed", seed, least=-(2**63))
        super().__init__(learning_rate=learning_rate, **keras_optimizer_arguments)
        self.data_size = _arguments.positive("data_size", data_size)
        self.temperature = temperature
        self.prior_stddev = prior_stddev
        self.rho = _arguments.real("rho", rho, "from 0 to 1", lambda x: 0 <= x <= 1)
        self.epsilon = _arguments.positive("epsilon", epsilon)
        self.freeze_after = freeze_after
        self.seed = seed
        # A variable, so that a drawn seed is saved too. Keras restores state by position: new
        # variables must not come before existing ones.
        key = random.getrandbits(63) if seed is None else seed
        self._noise_key = self.add_variable(
            (), lambda shape, dtype: tf.constant(key, dtype), dtype="int64", name="seed"
        )

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        for variable in variables:
            if tf.as_dtype(variable.dtype).name not in _MEAN_SQUARE_DTYPES:
                raise TypeError(
                    f"PSGLD updates variables of {', '.join(_MEAN_SQUARE_DTYPES)}; "
                    f"{variable.name!r} is {tf.as_dtype(variable.dtype).name}"
                )
        super().build(variables)
        self._mean_squares = [
            self._add_slot(
                variable, "mean_square", _MEAN_SQUARE_DTYPES[tf.as_dtype(variable.dtype).name]
            )
            for variable in variables
        ]

    def _update_together(
        self, gradients: Sequence[Any], variables: Sequence[tf.Variable], learning_rate: Any
    ) -> None:
        operands = []
        for gradient, variable in zip(gradients, variables, strict=True):
            position = self._position_of(variable)
            # Converting an IndexedSlices sums its repeated indices.
            dense = tf.convert_to_tensor(gradient, dtype_hint=variable.dtype)
            if not dense.shape.is_compatible_with(variable.shape):
                raise ValueError(
                    f"The gradient of {variable.name!r} must have shape {variable.shape}; "
                    f"got {dense.shape}"
                )
            mean_square = self._mean_squares[position].value
            operands.append(
                Operand(variable, mean_square, tf.cast(dense, variable.dtype), position)
            )
        apply_psgld(self._current_step(learning_rate), operands)

    def _current_step(self, learning_rate: Any) -> Step:
        temperature = self.temperature
        if isinstance(temperature, Schedule):
            temperature = temperature(self._schedule_step)
        return Step(
            learning_rate=_float64(learning_rate),
            temperature=_float64(temperature),
            data_size=_float64(self.data_size),
            prior_stddev=_float64(self.prior_stddev or math.inf),
            rho=_float64(self.rho),
            epsilon=_float64(self.epsilon),
            freeze_after=tf.constant(self.freeze_after or -1, tf.int64),
            seed=tf.convert_to_tensor(self._noise_key),
            step=tf.cast(self.iterations, tf.int64),
        )

    def get_config(self) -> dict[str, Any]:
        temperature = self.temperature
        if isinstance(temperature, Schedule):
            temperature = keras.optimizers.schedules.serialize(temperature)
        return {
            **super().get_config(),
            "data_size": self.data_size,
            "temperature": temperature,
            "prior_stddev": self.prior_stddev,
            "rho": self.rho,
            "epsilon": self.epsilon,
            "freeze_after": self.freeze_after,
            "seed": self.seed,
        }

    @classmethod
    def from_config(
        cls, config: dict[str, Any], custom_objects: dict[str, Any] | None = None
    ) -> "PSGLD":
        config = dict(config)
        if isinstance(config.get("temperature"), dict):
            config["temperature"] = keras.optimizers.schedules.deserialize(
                config["temperature"], custom_objects
            )
        return super().from_config(config, custom_objects)
