"""Runs the chains side by side, and collects their draws."""

import concurrent.futures
import contextlib
import dataclasses
import operator
import os
import time
from typing import Any

import keras
import numpy as np
import threadpoolctl

from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._problem import _data
from tf_plugin.bayes._results import _diagnostics
from tf_plugin.bayes._results._diagnostics import Diagnostics
from tf_plugin.bayes._results._draws import Draws
from tf_plugin.bayes._sampling import _start, _stored
from tf_plugin.bayes._sampling._chain import Chain, Engine
from tf_plugin.bayes._sampling._directory import Directory, pieces
from tf_plugin.bayes._sampling._plan import Plan, is_linear
from tf_plugin.bayes._sampling._setup import Setup

_SAVE_SECONDS = 5
_FUNCTION_ROWS = 4
_PARTS = 50  # The warm-up stops this often, to show progress and to be saved.


class Run:
    """Chains that can go on."""

    def __init__(
        self, setup: Setup, engine: Engine, directory: Directory | None, verbose: bool
    ) -> None:
        self.engine, self.table, self._setup = engine, setup.table, setup
        self._directory, self._verbose = directory, verbose
        density, plan = engine.density, engine.plan
        rates, self._chains = _start.rates(density, setup.start, plan.climb), []
        for number in range(plan.chains):
            start = _start.position(density, setup.start, setup.probe, engine.random(number, -2))
            own = (start, rates) if plan.climb else _start.near_the_mode(density, start, rates)
            self._chains.append(Chain(engine, number, setup.probe, *own))
        self._positions = np.empty([plan.chains, 0, density.size], density.network.dtype.name)
        self._state: dict[str, Any] = {}

    def record(self) -> _stored.Record:
        engine, density = self.engine, self.engine.density
        network, likelihoods = density.network, density.heads.likelihoods
        manifest = {
            **_stored.of_model(network, likelihoods, self._setup.statistics),
            **_stored.manifest(density, engine.plan, engine.seed, self.table.digest),
            "columns": self.table.columns,
        }
        features, targets = _data.rows_of(density.data, slice(_FUNCTION_ROWS))
        outputs = network.outputs(network.current_values(), features)
        pairs = [(keras.tree.flatten(y)[0], x.value) for y, x in zip(targets, outputs, strict=True)]
        files = {
            "statistics": {str(place): network.fixed[place] for place in self._setup.statistics},
            "prior": density.prior.arrays() if density.prior.is_auto else {},
            "functions": _stored.function_values(likelihoods, pairs),
        }
        return _stored.Record(manifest, files, self._positions, self._state)

    def extend(self, count: int) -> tuple[Draws, Diagnostics]:
        """Goes on until each chain has `count` draws. If that fails, it can be asked again."""
        density, directory = self.engine.density, self._directory
        with directory.claimed() if directory else contextlib.nullcontext():
            state, kept = self._state, self._positions.shape[1]
            earlier: Any = [(slice(kept), self._positions)]
            if directory:
                kept = _stored.write(
                    directory, self.record(), density.network, density.heads.likelihoods
                )
                state = directory.read("state") if directory.has("state") else {}
                earlier = directory.positions(kept)
            shape = len(self._chains), max(count, kept), density.size
            positions = np.empty(shape, self._positions.dtype)
            for place, piece in earlier:
                positions[:, place] = piece
            for number, chain in enumerate(self._chains if state else ()):
                chain.restore([x for key, x in state.items() if key.startswith(f"{number}.")])
            self._advance(positions, kept)

            parts = [density.noises(positions[:, piece]) for piece in pieces(positions)]
            noises = {i: np.concatenate([part[i] for part in parts], axis=1) for i in parts[0]}
            weights, columns = _stored.weights_in(positions, density.network), self.table.columns
            draws = Draws(density.network, density.heads.likelihoods, weights, noises, columns)
            draws.meet(self.table.first_inputs)
            diagnostics = self._diagnose(draws)
            if directory:
                _stored.finish(directory, draws, diagnostics)
        self._positions, self._state = positions, self._state_now()
        return draws, diagnostics

    def _advance(self, positions: Array, kept: int) -> None:
        plan = dataclasses.replace(self.engine.plan, draws=positions.shape[1])
        chains, directory = self._chains, self._directory
        progress = keras.utils.Progbar(plan.total, verbose=int(self._verbose), interval=0.5)
        saved, saved_at = kept, time.monotonic()
        workers = min(plan.chains, len(os.sched_getaffinity(0)))
        # The chains fill the cores. With threads of its own too, NumPy is ten times slower.
        with (
            threadpoolctl.threadpool_limits(1, "blas"),
            concurrent.futures.ThreadPoolExecutor(workers) as pool,
        ):
            for end in _stops(self.engine, plan):
                if end <= chains[0].step:
                    continue
                list(pool.map(operator.methodcaller("advance", end), chains))
                if end > plan.warmup:
                    positions[:, kept] = [chain.position() for chain in chains]
                    kept += 1
                if directory and (end == plan.total or time.monotonic() > saved_at + _SAVE_SECONDS):
                    directory.append(positions[:, :kept], saved, self._state_now())
                    saved, saved_at = kept, time.monotonic()
                progress.update(end)

    def _diagnose(self, draws: Draws) -> Diagnostics:
        density, plan = self.engine.density, self.engine.plan
        traces = _diagnostics.output_traces(draws, list(draws.chunks(self._setup.probe[0], None)))
        if linear := is_linear(density):  # Its outputs can settle while its weights do not.
            traces |= _diagnostics.weight_traces(draws)
        steps = draws.shape[1] * plan.thin
        settings = _diagnostics.Settings(plan.warmup, steps, linear, density.prior.kind)
        return Diagnostics(traces, sum(chain.failures for chain in self._chains), settings)

    def _state_now(self) -> dict[str, Any]:
        chains = enumerate(self._chains)
        return {f"{c}.{i}": x for c, chain in chains for i, x in enumerate(chain.state())}


def _stops(engine: Engine, plan: Plan) -> list[int]:
    spacing = max(plan.warmup // _PARTS, 100)
    needed = {plan.climb, *engine.windows, *range(plan.warmup, plan.total + 1, plan.thin)}
    return sorted(needed | set(range(0, plan.warmup, spacing)))
