"""pSGLD for TensorFlow 1 style programs."""

import random
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import private
from tf_plugin.optimizers._samplers import mean_square, steps


class PSGLDOptimizer(tf.compat.v1.train.Optimizer):
    """The pSGLD sampler as a `tf.compat.v1.train.Optimizer`, for sessions and for Keras 2.

    It takes the same steps as `tf_plugin.optimizers.PSGLD`, whose docstring has the update rule.
    In that rule V is the running mean of squared gradients, and G is `1 / (epsilon + sqrt(V))`.
    The loss must be the mean negative log-likelihood. `tf.compat.v1.train.Saver` saves the state.

    Args:
        learning_rate: The step size: a number, a scalar tensor or a callable with no arguments.
        data_size: How many terms the loss has over the whole data set, not over one batch. This
            is usually the number of training examples.
        temperature: A number, a scalar tensor or a callable with no arguments. 1 samples the
            posterior, and 0 adds no noise and so optimises.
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
            `tf.compat.v1.set_random_seed` makes repeatable.
        name: The name of the optimizer's ops and slots.

    Raises:
        TypeError: If `learning_rate` or `temperature` is a Keras schedule. Pass
            `lambda: schedule(global_step)` instead.
        ValueError: If a number is out of range, such as a `data_size` that is not positive.

    Examples:
        This loss makes the posterior of each element normal, with mean 3 and standard deviation 1.

        >>> with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ...     w = tf.Variable(tf.zeros([10_000]))
        ...     sampler = tf_plugin.optimizers.v1.PSGLDOptimizer(0.04, data_size=1, seed=0)
        ...     step = sampler.minimize(tf.reduce_sum((w - 3) ** 2 / 2))
        ...     session.run(tf.compat.v1.global_variables_initializer())
        ...     for _ in range(1000):
        ...         session.run(step)
        ...     draws = session.run(w)
        >>> print(f"{draws.mean():.1f} {draws.std():.1f}")
        3.0 1.0
    """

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
        name: str = "PSGLD",
    ) -> None:
        super().__init__(use_locking=False, name=name)
        self._positions: dict[Any, int] = {}  # In the order that it first met the variables.
        self._settings = {
            "learning_rate": _varying("learning_rate", learning_rate),
            "temperature": _varying("temperature", temperature),
            "data_size": _checks.positive("data_size", data_size),
            "prior_stddev": _checks.optional_positive("prior_stddev", prior_stddev),
            "rho": None if rho is None else _checks.fraction("rho", rho),
            "epsilon": _checks.positive("epsilon", epsilon),
            "freeze_after": _checks.optional_integer("freeze_after", freeze_after, least=1),
        }
        self._lazy_sparse = _checks.flag("lazy_sparse", lazy_sparse)
        self._seed = _checks.seed(seed)

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        dtypes = [tf.as_dtype(steps.slot_dtype(variable)) for variable in var_list]
        key = _draw_seed() if self._seed is None else self._seed
        for name, value in {"psgld_seed": key, "psgld_step": 0}.items():
            self._create_non_slot_variable(
                lambda value=value: tf.constant(value, tf.int64), name, var_list[0]
            )
        for variable, dtype in zip(var_list, dtypes, strict=True):
            self._positions.setdefault(private.var_key(variable), len(self._positions))
            self._get_or_make_slot_with_initializer(
                variable, tf.zeros_initializer(), variable.shape, dtype, "mean_square", self._name
            )

    def _scalar(self, name: str) -> tf.Variable:
        with tf.init_scope():
            graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
            return self._get_non_slot_variable(name, graph=graph)

    def _apply_dense(self, gradient: Any, variable: tf.Variable) -> Any:
        """Takes every kind of variable and gradient."""
        scalars = {name: x() if callable(x) else x for name, x in self._settings.items()}
        scalars |= {"seed": self._scalar("psgld_seed"), "step": self._scalar("psgld_step")}
        step = steps.make_step("PSGLD", self._lazy_sparse, **scalars)
        position = self._positions[private.var_key(variable)]

        def update(weights: tf.Variable, slot: tf.Variable) -> Any:
            operand = steps.make_operand(weights, slot, gradient, position)
            return tf.group(mean_square.apply(step, [operand]))

        state = variable, self.get_slot(variable, "mean_square")
        if hasattr(variable, "handle"):
            return update(*state)
        # The reference variables of `disable_v2_behavior` have no handle, so copies stand in.
        copies = [_resource_like(original) for original in state]
        with tf.control_dependencies(
            [a.assign(b, read_value=False) for a, b in zip(copies, state, strict=True)]
        ):
            done = update(*copies)
        with tf.control_dependencies([done]):
            return tf.group([a.assign(b.read_value()) for a, b in zip(state, copies, strict=True)])

    _resource_apply_dense = _apply_sparse_duplicate_indices = _apply_dense

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> Any:
        return self._apply_dense(tf.IndexedSlices(grad, indices), handle)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        with tf.control_dependencies(update_ops):
            return tf.group(self._scalar("psgld_step").assign_add(1), name=name_scope)


def _varying(name: str, value: Any) -> Any:
    if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
        raise TypeError(f"`{name}` is called with no step; give `lambda: schedule(global_step)`")
    return value if tf.is_tensor(value) or callable(value) else _checks.not_negative(name, value)


def _draw_seed() -> int:
    graph_seed, op_seed = tf.compat.v1.get_seed(None)
    return random.getrandbits(63) if graph_seed is None else (graph_seed << 32) + op_seed


def _resource_like(variable: tf.Variable) -> tf.Variable:
    """In no collection, so it is neither initialised nor saved."""
    return tf.compat.v1.Variable(
        lambda: tf.zeros(variable.shape, variable.dtype.base_dtype),
        trainable=False,
        collections=[],
        use_resource=True,
    )
