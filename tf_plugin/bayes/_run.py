"""Runs the chains side by side, and collects their draws."""

import concurrent.futures
import operator
import os
import sys
import time
from collections.abc import Sequence

import numpy as np
import threadpoolctl

from tf_plugin.bayes._chain import Chain, Engine
from tf_plugin.bayes._directory import Directory
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._plan import Plan

_SAVE_SECONDS = 5
_PARTS = 50  # The warm-up stops this often, to show progress and to be saved.


def run(
    engine: Engine, chains: Sequence[Chain], directory: Directory | None, verbose: bool
) -> Array:
    """Gives the positions, as `[chains, draws, size]`."""
    plan, density = engine.plan, engine.density
    draws = np.empty([plan.chains, plan.draws, density.size], density.network.dtype.name)
    saved = kept = directory.resume(chains, draws) if directory else 0
    progress, saved_at = _Progress(plan, verbose), time.monotonic()
    workers = min(plan.chains, len(os.sched_getaffinity(0)))
    # The chains fill the cores. With threads of its own too, NumPy's algebra is ten times slower.
    with (
        threadpoolctl.threadpool_limits(1, "blas"),
        concurrent.futures.ThreadPoolExecutor(workers) as pool,
    ):
        for end in _stops(engine):
            if end <= chains[0].step:
                continue
            list(pool.map(operator.methodcaller("advance", end), chains))
            if end > plan.warmup:
                draws[:, kept] = [chain.position() for chain in chains]
                kept += 1
            if directory and (end == plan.total or time.monotonic() > saved_at + _SAVE_SECONDS):
                directory.save(chains, draws[:, saved:kept], saved)
                saved, saved_at = kept, time.monotonic()
            progress.show(end)
    return draws


def _stops(engine: Engine) -> list[int]:
    plan = engine.plan
    spacing = max(plan.warmup // _PARTS, 100)
    needed = {plan.climb, *engine.windows, *range(plan.warmup, plan.total + 1, plan.thin)}
    return sorted(needed | set(range(0, plan.warmup, spacing)))


class _Progress:
    """Redraws one line on a terminal or in a notebook, and writes a few lines anywhere else."""

    def __init__(self, plan: Plan, verbose: bool) -> None:
        self._plan, self._verbose, self._start = plan, verbose, time.monotonic()
        self._redraws = sys.stdout.isatty() or "ipykernel" in sys.modules
        self._shown = 0

    def show(self, step: int) -> None:
        plan = self._plan
        part = step * (100 if self._redraws else 5) // plan.total
        if self._verbose and part > self._shown:
            self._shown = part
            line = (
                f"{'Warming up' if step <= plan.warmup else 'Sampling':<10} {plan.chains} chains: "
                f"step {step:,} of {plan.total:,}, {time.monotonic() - self._start:.0f} s"
            )
            ending = "" if self._redraws and step < plan.total else "\n"
            print("\r" * self._redraws + line, end=ending, flush=True)
