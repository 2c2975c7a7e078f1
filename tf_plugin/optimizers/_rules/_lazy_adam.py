"""Adam for large embeddings."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tf_plugin import _checks
from tf_plugin.optimizers._rules._addons_optimizer import AddonsOptimizer, setting


@keras.saving.register_keras_serializable(package="tf_plugin")
class LazyAdam(AddonsOptimizer):
    """Adam (Kingma and Ba 2015) that leaves alone the rows that a sparse gradient lacks.

    A step on an embedding then takes time in proportion to the batch, not to the table.

    Args:
        learning_rate: A number or a Keras schedule.
        beta_1: The decay rate of the gradient's mean.
        beta_2: The decay rate of its mean square.
        epsilon: A small number that is added to the root of the mean square.
        amsgrad: Whether dense gradients use the largest mean square so far. Sparse ones never do.
        name: The optimizer's name.
        **kwargs: Arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Raises:
        ValueError: If a number is out of range.

    Examples:
        >>> table = keras.Variable(np.ones([3, 1], "float32"))
        >>> optimizer = tf_plugin.optimizers.LazyAdam(0.25)
        >>> for row in (0, 2):
        ...     optimizer.apply([tf.IndexedSlices(tf.ones([1, 1]), tf.constant([row]))], [table])
        >>> print(table.numpy()[:2, 0].round(3))  # Momentum has not moved row 0 again.
        [0.75 1.  ]
    """

    lazy_sparse = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "LazyAdam",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, kwargs)
        self.beta_1 = setting(_checks.proper_fraction, "beta_1", beta_1)
        self.beta_2 = setting(_checks.proper_fraction, "beta_2", beta_2)
        self.epsilon = _checks.positive("epsilon", epsilon or keras.config.epsilon())
        self.amsgrad = _checks.flag("amsgrad", amsgrad)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._means, self._squares = self.add_optimizer_variables(variables, ["m", "v"])
        self._peaks = self.add_optimizer_variables(variables, "vhat") if self.amsgrad else []

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        dtype, index = variable.dtype, self._get_variable_index(variable)
        gradient, step = ops.cast(gradient, dtype), self._step_number(dtype)
        beta_1, beta_2 = ops.cast(self.beta_1, dtype), ops.cast(self.beta_2, dtype)
        mean, square = self._means[index], self._squares[index]
        self.assign_add(mean, (1 - beta_1) * (gradient - mean))
        self.assign_add(square, (1 - beta_2) * (ops.square(gradient) - square))
        if self.amsgrad and not self._is_sparse():
            self.assign(self._peaks[index], ops.maximum(self._peaks[index], square))
            square = self._peaks[index]
        rate = ops.cast(learning_rate, dtype) * ops.sqrt(1 - beta_2**step) / (1 - beta_1**step)
        self.assign_sub(variable, rate * mean / (ops.sqrt(square) + self.epsilon))
