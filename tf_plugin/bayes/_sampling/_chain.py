"""One chain: its climb, its tuning and its draws."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import optimizers
from tf_plugin._posterior.runner import TRACING, traced
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._problem import _data
from tf_plugin.bayes._problem._density import Density
from tf_plugin.bayes._results._diagnostics import UNDEFINED
from tf_plugin.bayes._sampling._dynamics import KineticLangevin, Loop, Walker
from tf_plugin.bayes._sampling._plan import Plan

_MOST_FAILURES = 12  # In a row. Each one shortens the steps.
_FIRST_SCALE = 0.1  # Of the climb's rate.
_PASS_ROWS = 2**14
# In deviations of the momentum; tuned ones are below 0.3. Steps with a wild kick are taken again.
_HARD_KICK, _WILD_KICK = 1.0, 8.0


class Engine:
    """What the chains of a run share."""

    def __init__(self, density: Density, plan: Plan, seed: int) -> None:
        self.density, self.plan, self.seed = density, plan, seed
        self.windows = plan.windows(density.size)
        self._tuned = max(
            (end for end, early in self.windows.items() if early), default=plan.warmup
        )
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

    def kicks(self, step: int, steps: int, tally: Array) -> Array:
        """How much each number's momentum was jolted in these steps, once the factor is tuned."""
        if self.plan.is_dense or step < self._tuned:
            return np.zeros(1)
        length, _ = self.plan.step_and_friction(self.density.size)
        return np.asarray(length * np.sqrt(tally[1] / steps))

    def whole_gradient(self, position: tf.Tensor) -> tf.Tensor:
        total = 0
        for start in range(0, self.density.rows, _PASS_ROWS):
            batch = _data.rows_of(self.density.data, slice(start, start + _PASS_ROWS))
            total += self._gradient(position, batch) * (_data.count(batch) / self.density.rows)
        return total

    def _walker(self, optimizer: Any) -> Walker:
        return Walker(optimizer, self.density.size, self.density.network.dtype)


class Chain:
    def __init__(self, engine: Engine, number: int, probe: Any, start: Array, rates: Array) -> None:
        """`probe` is a batch, and `rates` is how far the climb may move each number in a step."""
        self._engine, self._number, self._probe = engine, number, probe
        plan = engine.plan
        self._sampler = engine.sampler(number)
        self._climber = engine.climber() if plan.climb else None
        self._moments: Any = 0.0
        self.step = self.failures = 0
        self._set_frame(start, plan.metric.factor(rates * (1 if plan.climb else _FIRST_SCALE)))

    def position(self) -> Array:
        """The model's flat weights, and then the noise's parameters."""
        return self._engine.density.draw(self._standard())

    def _standard(self) -> Array:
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
            weights = self._standard()[: len(engine.density.prior.mean)]
            with TRACING:
                start = engine.density.position_of(weights, self._probe)
            self._set_frame(start, factor * _FIRST_SCALE)
            self._climber = None
        elif end in engine.windows:
            if np.any(self._moments):
                factor = plan.metric.adjusted(factor, self._moments, engine.windows[end])
                if not plan.is_dense:
                    stddev = engine.density.prior.stddev
                    factor[: len(stddev)] = np.minimum(factor[: len(stddev)], stddev)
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
        for remaining in reversed(range(_MOST_FAILURES)):
            tally = loop(walker, steps, rows, self._frame).numpy()
            if np.isfinite(tally).all() and np.isfinite(walker.z).all():
                kicks = engine.kicks(self.step, steps, tally)
                if kicks.max() < _WILD_KICK or not remaining:
                    return tally * self._soften(kicks)
                self._assign(before)
                self._soften(kicks)
            else:
                self.failures += self.step >= engine.plan.warmup
                self._assign(before)
                self._move_origin(self._frame[1] / 4)
                self._moments = 0.0
            before[0] = tf.zeros_like(before[0])
        raise FloatingPointError(
            f"Chain {self._number} met a gradient that is not finite after step {self.step}, "
            f"however short its steps. {UNDEFINED}"
        )

    def _soften(self, kicks: Array) -> Any:
        """Shortens the steps of the numbers that were kicked hardest, and gives the tally's factor.

        A unit that was idle while it was tuned has long steps. When it wakes, they heat the chain.
        """
        if kicks.max() < _HARD_KICK:
            return 1
        is_hard = kicks >= max(_HARD_KICK, kicks.max() / 10)
        shares = np.where(
            is_hard, np.clip(_HARD_KICK / 2 / np.maximum(kicks, 1e-9), 1 / 16, 1) ** 0.5, 1
        )
        self._move_origin(self._frame[1].numpy() * shares)
        change = np.stack([np.ones_like(shares), shares**4])
        self._moments = self._moments * change
        return change

    def _walker(self) -> Walker:
        return self._climber or self._sampler

    def _assign(self, values: list[Any]) -> None:
        for variable, value in zip(self._walker().variables, values, strict=True):
            variable.assign(value)

    def _move_origin(self, factor: Any) -> None:
        self._set_frame(self._standard(), factor)
        z = self._walker().z
        z.assign(tf.zeros_like(z))

    def _set_frame(self, origin: Any, factor: Any) -> None:
        dtype = self._engine.density.network.dtype
        origin, factor = (tf.constant(np.asarray(x, dtype.name)) for x in (origin, factor))
        anchor = self._engine.whole_gradient(origin) if self._engine.uses_anchor else None
        self._frame = origin, factor, anchor
