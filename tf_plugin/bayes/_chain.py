"""One chain: its climb, its tuning and its draws."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import optimizers
from tf_plugin.bayes import _data
from tf_plugin.bayes._density import Density
from tf_plugin.bayes._dynamics import KineticLangevin, Loop, Walker
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._network import traced
from tf_plugin.bayes._plan import Plan

_MOST_FAILURES = 12  # In a row. Each one quarters the length of the steps.
_FIRST_SCALE = 0.1  # Of the climb's rate.
_PASS_ROWS = 2**14
_CAP = 1.0


class Engine:
    """What the chains of a run share."""

    def __init__(self, density: Density, plan: Plan, seed: int) -> None:
        self.density, self.plan, self.seed = density, plan, seed
        self.windows = plan.windows(density.size)
        self.takes_all_rows = plan.batch_size == density.rows
        self.uses_anchor = plan.is_dense and not self.takes_all_rows
        self.climbing = Loop(density, plan, self.climber()) if plan.climb else None
        self.sampling = Loop(density, plan, self.sampler(0))
        self._gradient = traced(density.gradient)

    def climber(self) -> Walker:
        # The rate is in the factor, so that each weight can have its own.
        rate = keras.optimizers.schedules.CosineDecay(1.0, self.plan.climb, alpha=0.01)
        return self._walker(optimizers.fuse(keras.optimizers.Adam(rate, beta_2=0.99)))

    def sampler(self, chain: int) -> Walker:
        key = int(self.random(chain, -1).integers(2**63))
        return self._walker(KineticLangevin(*self.plan.step_and_friction(self.density.size), key))

    def random(self, chain: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, chain + 1, step + 2])

    def rows(self, chain: int, step: int, steps: int) -> tf.Tensor | None:
        """The next batches. They use up all rows before any comes again, so errors cancel."""
        if self.takes_all_rows:
            return None
        random, rows = self.random(chain, step), self.density.rows
        needed = steps * self.plan.batch_size
        passes = [
            random.choice(rows, min(rows, needed - done), replace=False)
            for done in range(0, needed, rows)
        ]
        shape = self.plan.steps_per_call, self.plan.batch_size
        return tf.constant(np.resize(np.concatenate(passes), shape), tf.int32)

    def whole_gradient(self, position: tf.Tensor) -> tf.Tensor:
        total = 0
        for start in range(0, self.density.rows, _PASS_ROWS):
            batch = _data.rows_of(self.density.data, slice(start, start + _PASS_ROWS))
            total += self._gradient(position, batch) * (_data.count(batch) / self.density.rows)
        return total

    def _walker(self, optimizer: Any) -> Walker:
        return Walker(optimizer, self.density.size, self.density.network.dtype)


class Chain:
    def __init__(self, engine: Engine, number: int, start: Array, rates: Array) -> None:
        """`rates` is how far the climb may move each number in a step."""
        self._engine, self._number = engine, number
        plan = engine.plan
        self._sampler = engine.sampler(number)
        self._climber = engine.climber() if plan.climb else None
        self._moments: Any = 0.0
        self.step = self.failures = 0
        self._set_frame(start, plan.metric.factor(rates * (1 if plan.climb else _FIRST_SCALE)))

    def position(self) -> Array:
        origin, factor, _ = self._frame
        return (origin + self._engine.plan.metric.times(factor, self._walker().z.value)).numpy()

    def advance(self, end: int) -> None:
        """Moves on to a step. It must stop wherever the climb or a window ends."""
        engine, plan = self._engine, self._engine.plan
        while self.step < end:
            # Calls of equal length, since a call's first step adds nothing to the tally.
            calls = math.ceil((end - self.step) / plan.steps_per_call)
            steps = math.ceil((end - self.step) / calls)
            tally = self._take(steps)
            if plan.climb <= self.step < plan.warmup:
                self._moments = self._moments + plan.metric.moments(tally)
            self.step += steps
        factor = self._frame[1].numpy().astype(np.float64)
        if end == plan.climb:
            self._move_origin(factor * _FIRST_SCALE)
            self._climber = None
        elif end in engine.windows:
            if np.any(self._moments):
                factor = plan.metric.adjusted(factor, self._moments, engine.windows[end])
                if not plan.is_dense:
                    stddev = engine.density.prior.stddev
                    factor[: len(stddev)] = np.minimum(factor[: len(stddev)], _CAP * stddev)
            self._move_origin(factor)
            self._moments = 0.0
        elif engine.uses_anchor and end > plan.warmup:
            # About once in an epoch, so that it costs less than the steps do.
            period = math.ceil(engine.density.rows / (plan.batch_size * plan.thin)) * plan.thin
            if (end - plan.warmup) % period == 0:
                self._move_origin(factor)

    def state(self) -> list[Array]:
        origin, factor, _ = self._frame
        own = [self.step, self.failures, self._moments, origin, factor]
        return [np.array(part) for part in (*own, *self._walker().variables)]

    def restore(self, state: list[Array]) -> None:
        step, failures, self._moments, origin, factor, *values = state
        self.step, self.failures = int(step), int(failures)
        if self.step >= self._engine.plan.climb:
            self._climber = None
        self._set_frame(origin, factor)
        self._assign(values)

    def _take(self, steps: int) -> Array:
        engine, walker = self._engine, self._walker()
        loop = engine.climbing if self._climber else engine.sampling
        assert loop is not None
        rows = engine.rows(self._number, self.step, steps)
        before = [tf.convert_to_tensor(variable) for variable in walker.variables]
        for _ in range(_MOST_FAILURES):
            tally = loop(walker, steps, rows, self._frame).numpy()
            if np.isfinite(tally).all() and np.isfinite(walker.z).all():
                return tally
            self.failures += self.step >= engine.plan.warmup
            self._assign(before)
            self._move_origin(self._frame[1] / 4)
            self._moments = 0.0
            before[0] = tf.zeros_like(before[0])
        raise FloatingPointError(
            f"Chain {self._number} met a gradient that is not finite after step {self.step}, "
            "however short its steps. Check that the model and the likelihood are defined for all "
            "weights, standardise the data, or use a narrower prior."
        )

    def _walker(self) -> Walker:
        return self._climber or self._sampler

    def _assign(self, values: list[Any]) -> None:
        for variable, value in zip(self._walker().variables, values, strict=True):
            variable.assign(value)

    def _move_origin(self, factor: Any) -> None:
        self._set_frame(self.position(), factor)
        z = self._walker().z
        z.assign(tf.zeros_like(z))

    def _set_frame(self, origin: Any, factor: Any) -> None:
        dtype = self._engine.density.network.dtype
        origin, factor = (tf.constant(np.asarray(x, dtype.name)) for x in (origin, factor))
        anchor = self._engine.whole_gradient(origin) if self._engine.uses_anchor else None
        self._frame = origin, factor, anchor
