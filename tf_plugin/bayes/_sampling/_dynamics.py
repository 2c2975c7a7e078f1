"""One step of a chain, and the loop over steps, which runs inside a graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_plugin import optimizers
from tf_plugin._posterior.runner import TRACING
from tf_plugin._tf.graphs import substitution
from tf_plugin.bayes._problem._density import Density, gathered
from tf_plugin.bayes._sampling._plan import Plan

# In deviations of the momentum. A tuned chain stays within them, and an untuned one cannot explode.
_MOST_KICK, _MOST_MOMENTUM = 4.0, 8.0


class KineticLangevin(optimizers.Sampler):
    """Langevin dynamics with momentum, split as BAOA, which is exact for a normal posterior.

    `friction` is the share of its momentum that a weight loses in a step.
    """

    def __init__(self, learning_rate: float, friction: float, seed: int) -> None:
        super().__init__(learning_rate, data_size=1, seed=seed)
        self.friction = friction

    def build(self, variables: Sequence[Any]) -> None:
        super().build(variables)
        self.momenta = [self.add_variable_from_reference(x, "momentum") for x in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        momentum = self.momenta[self._get_variable_index(variable)]
        kick = keras.ops.clip(learning_rate * gradient, -_MOST_KICK, _MOST_KICK)
        kicked = keras.ops.clip(momentum - kick, -_MOST_MOMENTUM, _MOST_MOMENTUM)
        kept = 1 - self.friction
        refreshed = kept * kicked + math.sqrt(1 - kept**2) * self.noise(variable)
        self.assign_add(variable, learning_rate / 2 * (kicked + refreshed))
        self.assign(momentum, refreshed)


class _Call(NamedTuple):
    steps: int
    frame: Sequence[Any]
    run: Callable[[], tf.Tensor]


class Walker:
    """A point in a chain's own coordinates, and the optimizer that moves it."""

    def __init__(self, optimizer: Any, size: int, dtype: tf.DType) -> None:
        self.z = keras.Variable(tf.zeros([size], dtype), dtype=dtype.name, name="z")
        self.optimizer = optimizer
        optimizer.build([self.z])
        self.variables = [self.z, *optimizer.variables]
        self.last_call: _Call | None = None


class Loop:
    """It is traced and compiled once, and then moves any walker like the first, in any thread."""

    def __init__(self, density: Density, plan: Plan, like: Walker) -> None:
        self._density, self._plan, self._like = density, plan, like
        self._function: Any = None

    def __call__(self, walker: Walker, steps: int, rows: Any, frame: Sequence[Any]) -> tf.Tensor:
        """Takes steps, and gives the metric's tally of them.

        `rows` has the batch of each step, and `frame` is the origin, the factor, and the gradient
        of all rows at the origin.
        """
        # After the warm-up, a chain on all rows repeats one call, which takes long to prepare.
        last = walker.last_call
        if rows is not None or last is None or last.steps != steps or last.frame is not frame:
            last = walker.last_call = _Call(steps, frame, self._bound(walker, steps, rows, frame))
        return last.run()

    def _bound(
        self, walker: Walker, steps: int, rows: Any, frame: Sequence[Any]
    ) -> Callable[[], tf.Tensor]:
        argument = tf.constant(steps), rows, tuple(frame), self._density.data
        with TRACING:
            if self._function is None:
                function = tf.function(self._run, autograph=False, jit_compile=self._plan.compiles)
                self._function = function.get_concrete_function(argument)
        pairs = zip(self._like.variables, walker.variables, strict=True)
        handles = {id(old.value.handle): new.value.handle for old, new in pairs}
        return substitution.bind(self._function, argument, handles)

    def _run(self, argument: Any) -> tf.Tensor:
        steps, rows, (origin, factor, anchor), data = argument
        density, metric, walker = self._density, self._plan.metric, self._like

        def step(count: tf.Tensor, last: tf.Tensor, tally: tf.Tensor) -> tuple[Any, ...]:
            batch = data
            if rows is not None:
                batch = gathered(data, rows[count])
            z = tf.convert_to_tensor(walker.z)
            gradient = density.gradient(origin + metric.times(factor, z), batch)
            if anchor is not None:  # Most of a batch's error is the same at the origin.
                gradient += anchor - density.gradient(origin, batch)
            gradient = metric.transposed_times(factor, gradient)
            walker.optimizer.apply([gradient], [walker.z])
            now = tf.stack([z, gradient])
            # A product, so that a gradient that is not finite shows even in the first step.
            changes = (now - last) * tf.cast(count > 0, now.dtype)
            return count + 1, now, metric.tally(tally, count, changes)

        dtype = density.network.dtype
        start = tf.zeros([2, density.size], dtype)
        tally = metric.empty_tally(self._plan.steps_per_call, density.size, dtype)
        return tf.while_loop(
            lambda count, *_: count < steps, step, (0, start, tally), parallel_iterations=1
        )[2]
