"""Whether the chains agree, by ArviZ's R-hat and effective sample size."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from tf_plugin.bayes._draws import Chunk, Draws
from tf_plugin.bayes._likelihoods import Array, Categorical
from tf_plugin.bayes._network import weight_names

MOST_R_HAT, LEAST_EFFECTIVE = 1.05, 100
WATCHED = 100  # The most numbers that are checked, of each output or weight.
_LEAST_DRAWS = 4


class ConvergenceWarning(UserWarning):
    """The chains of a posterior do not agree, or moved too little, so its intervals may be wrong.

    Example:
        To stop a program that would otherwise use such a posterior:

        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", tf_plugin.bayes.ConvergenceWarning)
    """


@dataclasses.dataclass(frozen=True)
class Diagnostics:
    traces: Mapping[str, Array]  # Each is [chains, draws, numbers].
    failures: int  # How often a chain met numbers that were not finite, after its warm-up.
    advice: str  # How to run the chains for longer.

    @functools.cached_property
    def measures(self) -> dict[str, tuple[Array, Array]]:
        """The R-hat and the effective sample size of each number."""
        # It takes a second to import, and most programs never need it.
        from arviz_stats.base import array_stats

        found = {}
        for name, trace in self.traces.items():
            chains, draws, size = trace.shape
            r_hat, effective = np.full([2, size], np.nan)
            if draws >= _LEAST_DRAWS:
                numbers = np.moveaxis(trace, -1, 0).astype(np.float64)
                # ArviZ needs two chains, so a lone one is compared with its own other half.
                halves = numbers[:, 0, draws % 2 :].reshape(size, 2, -1) if chains == 1 else numbers
                with np.errstate(all="ignore"):
                    r_hat, effective = array_stats.rhat(halves), array_stats.ess(numbers)
            found[name] = r_hat, effective
        return found

    def problems(self) -> list[str]:
        if not self.traces:
            return ["nothing that was checked differs between the draws"]
        r_hat, effective = map(np.concatenate, zip(*self.measures.values(), strict=True))
        found = []
        if np.isnan(r_hat).any() or np.isnan(effective).any():
            found.append("there are too few finite draws to tell")
        if r_hat.max() > MOST_R_HAT:
            found.append(f"R-hat is up to {r_hat.max():.2f}, and should be at most {MOST_R_HAT}")
        if effective.min() < LEAST_EFFECTIVE:
            found.append(
                f"the effective sample size is down to {effective.min():.0f}, and should be at "
                f"least {LEAST_EFFECTIVE}"
            )
        if self.failures:
            found.append(f"{self.failures} runs of steps were not finite, and were taken again")
        return found

    def verdict(self) -> str:
        if problems := self.problems():
            return (
                f"The chains have not converged: {'; '.join(problems)}. {self.advice} Until they "
                "do, judge the posterior only by `evaluate` on data that it has not seen."
            )
        return "The chains have converged."

    def table(self) -> str:
        width = max(map(len, self.traces), default=0)
        columns = "numbers", "median R-hat", "worst R-hat", "median ESS", "least ESS"
        lines = [" " * width + "".join(f"{column:>14}" for column in columns)]
        for name, (r_hat, effective) in self.measures.items():
            lines.append(
                f"{name:<{width}}{len(r_hat):14}{np.median(r_hat):14.3f}{r_hat.max():14.3f}"
                f"{np.median(effective):14.0f}{effective.min():14.0f}"
            )
        return "\n".join(lines)


def output_traces(draws: Draws, chunks: Sequence[Chunk]) -> dict[str, Array]:
    traces = {}
    for index, likelihood in enumerate(draws.heads.likelihoods):
        values = np.concatenate([chunk.values[index] for chunk in chunks], axis=1)
        if isinstance(likelihood, Categorical):  # Logits drift together, with no effect.
            values = np.asarray(likelihood._mean(values))
            likeliest = values.mean(axis=0).argmax(axis=-1)[None, ..., None]
            values = np.take_along_axis(values, likeliest, axis=-1)
        traces[draws.heads.names[index]] = draws.by_chain(values)
    noises = {draws.heads.key(i, "noise"): noise for i, noise in draws.noises.items()}
    return _watched(traces | noises)


def weight_traces(draws: Draws) -> dict[str, Array]:
    return _watched(dict(zip(weight_names(draws.network.variables), draws.weights, strict=True)))


def _watched(traces: Mapping[str, Array]) -> dict[str, Array]:
    found = {}
    for name, trace in traces.items():
        trace = trace.reshape(*trace.shape[:2], -1)
        moving = np.flatnonzero((trace != trace[0, 0]).any(axis=(0, 1)))
        if len(moving):
            chosen = np.random.default_rng(0).permutation(moving)[:WATCHED]
            found[name] = trace[..., np.sort(chosen)]
    return found
