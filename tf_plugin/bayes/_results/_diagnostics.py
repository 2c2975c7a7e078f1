"""Whether the chains agree, by ArviZ's R-hat and effective sample sizes, and what to do if not."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from tf_plugin._posterior.chains import weight_names
from tf_plugin.bayes._likelihoods import Array, Bernoulli, Categorical, Likelihood, is_classifier
from tf_plugin.bayes._results._draws import Chunk, Draws

MOST_R_HAT, LEAST_EFFECTIVE = 1.01, 100  # The second is for each chain.
WATCHED = 100  # The most numbers that are checked, of each output or weight.
_LEAST_DRAWS, _SHORT_RUN = 4, 3000
_NEAR = 1.1  # Chains within this R-hat have warmed up, and only need to go on.
_STUCK = 2  # The ratio of two chains' noise beyond which they hold different explanations.
_TINY = 1e-30
UNDEFINED = (
    "The model or the likelihood is not defined for some weights. Keep what must be positive so "
    "with a softplus or an exponential, or use `from_logits=True`."
)
_TRUST = (
    "Together the chains still predict as an ensemble does: the log likelihood, error and coverage "
    "that `evaluate` gives on held-out data hold for more data like that. The draws of weights, "
    "the `model` part of `uncertainty`, `arviz.loo` and intervals far from the data depend on the "
    "seed."
)


class ConvergenceWarning(UserWarning):
    """The chains of a posterior do not agree, or moved too little, so its intervals may be wrong.

    Examples:
        To stop a program that would otherwise use such a posterior:

        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", tf_plugin.bayes.ConvergenceWarning)
    """


class Settings(NamedTuple):
    """What the advice needs to know of a run of `sample`."""

    warmup: int
    steps: int
    is_linear: bool
    prior: str  # "auto", "flat" if it is so for any weight, or else "given".


class Measures(NamedTuple):
    """Of each number in a trace. The last two are effective sample sizes."""

    r_hat: Array
    bulk: Array
    tail: Array


@dataclasses.dataclass(frozen=True)
class Diagnostics:
    traces: Mapping[str, Array]  # Each is [chains, draws, numbers].
    failures: int  # How often a chain met numbers that were not finite, after its warm-up.
    settings: Settings | None  # Chains that were collected during `fit` have none.

    @functools.cached_property
    def measures(self) -> dict[str, Measures]:
        # It takes a second to import, and most programs never need it.
        from arviz_stats.base import array_stats

        found = {}
        for name, trace in self.traces.items():
            chains, draws, size = trace.shape
            found[name] = Measures(*np.full([3, size], np.nan))
            if draws >= _LEAST_DRAWS:
                numbers = np.moveaxis(trace, -1, 0).astype(np.float64)
                # ArviZ needs two chains, so a lone one is compared with its own other half.
                halves = numbers[:, 0, draws % 2 :].reshape(size, 2, -1) if chains == 1 else numbers
                with np.errstate(all="ignore"):
                    tail = array_stats.ess(numbers, method="tail", prob=0.05)
                    found[name] = Measures(array_stats.rhat(halves), array_stats.ess(numbers), tail)
        return found

    def problems(self) -> list[str]:
        if not self.traces:
            return ["nothing that was checked differs between the draws"]
        found, (r_hat, bulk, tail) = [], self._all()
        if np.isnan([r_hat, bulk, tail]).any():
            found.append("there are too few finite draws to tell")
        if r_hat.max() > MOST_R_HAT:
            found.append(f"R-hat is up to {r_hat.max():.3f}, and should be at most {MOST_R_HAT}")
        if min(bulk.min(), tail.min()) < (needed := LEAST_EFFECTIVE * self._shape()[0]):
            found.append(
                f"the effective sample size is down to {bulk.min():.0f} in the bulk and "
                f"{tail.min():.0f} in the tails, and should be at least {needed}"
            )
        if self.failures:
            found.append(f"{self.failures} runs of steps were not finite, and were taken again")
        return found

    def verdict(self) -> str:
        if problems := self.problems():
            return f"The chains have not converged: {'; '.join(problems)}. {self._advice()}"
        return "The chains have converged."

    def table(self) -> str:
        width = max(map(len, self.traces), default=0)
        columns = (
            "numbers",
            "median R-hat",
            "worst R-hat",
            "median ESS",
            "least ESS",
            "in the tails",
        )
        lines = [" " * width + "".join(f"{column:>14}" for column in columns)]
        for name, (r_hat, bulk, tail) in self.measures.items():
            lines.append(
                f"{name:<{width}}{len(r_hat):14}{np.median(r_hat):14.3f}{r_hat.max():14.3f}"
                f"{np.median(bulk):14.0f}{bulk.min():14.0f}{tail.min():14.0f}"
            )
        return "\n".join(lines)

    def _advice(self) -> str:
        if not self.traces:
            return "Check that the outputs depend on the trainable weights."
        if (run := self.settings) is None:
            return f"Train for longer, with a later `burn_in`, or use `bayes.sample`. {_TRUST}"
        if self.failures:
            return UNDEFINED
        warmup, steps = (max(4 * length, _SHORT_RUN) for length in (run.warmup, run.steps))
        longer = f"`warmup={warmup}, steps={steps}, draws=None`"
        if run.prior == "flat":
            return (
                "With a flat prior there may be no posterior, as when the classes can be separated "
                f'or two columns say the same. Use `prior_stddev="auto"`. Otherwise, try {longer}.'
            )
        if stuck := self._stuck():
            cure = '`prior_stddev="auto"`' if run.prior == "given" else longer
            return f"{stuck}, so the intervals mix different explanations of the data. Try {cure}."
        if self._all().r_hat.max() < _NEAR:
            advice = f"They nearly agree, so go on with `sample_more({3 * run.steps})`."
        elif run.is_linear or run.warmup < _SHORT_RUN:
            advice = f"They have moved too little. Try {longer}."
        else:
            advice = (
                "A network's chains often settle on different functions that fit equally well. "
                "For chains that agree, train the model and sample only its last layer."
            )
        return advice if run.is_linear else f"{advice} {_TRUST}"

    def _stuck(self) -> str | None:
        for name, trace in self.traces.items():
            if name.endswith("noise"):
                low, high = np.quantile(trace, [0.25, 0.75], axis=1)
                for unit in np.flatnonzero(low.max(axis=0) > _STUCK * high.min(axis=0)):
                    middle = np.median(trace[..., unit], axis=1)
                    return f"One finds {name} of {middle.min():.3g} and another {middle.max():.3g}"
        return None

    def _shape(self) -> tuple[int, ...]:
        return tuple(next(iter(self.traces.values())).shape[:2])

    def _all(self) -> Measures:
        return Measures(*map(np.concatenate, zip(*self.measures.values(), strict=True)))


def output_traces(draws: Draws, chunks: Sequence[Chunk]) -> dict[str, Array]:
    traces = {}
    for index, likelihood in enumerate(draws.heads.likelihoods):
        parts = [_unbounded(likelihood, x.values[index], x.logits[index]) for x in chunks]
        traces[draws.heads.names[index]] = draws.by_chain(np.concatenate(parts, axis=1))
    return _watched(traces | named_noises(draws))


def named_noises(draws: Draws) -> dict[str, Array]:
    found = {}
    for index, noise in draws.noises.items():
        likelihood = draws.heads.likelihoods[index]
        for name in likelihood._learned():
            key = draws.heads.key(index, "df" if name == "df" else "noise")
            found[key] = likelihood._values(noise)[name]
    return found


def _unbounded(likelihood: Likelihood, values: Array, logits: Array | None) -> Array:
    """A sigmoid or a softmax would hide a chain that runs off, since it flattens out."""
    if getattr(likelihood, "from_logits", False):
        logits = values
    if logits is None and is_classifier(likelihood):
        logits = np.log(np.maximum(values, _TINY))
        if isinstance(likelihood, Bernoulli):
            logits -= np.log(np.maximum(1 - values, _TINY))
    if logits is None:
        return values
    if not isinstance(likelihood, Categorical):
        return logits
    # Logits can drift together with no effect, so these are the log odds of the likeliest class.
    likeliest = np.arange(logits.shape[-1]) == logits.mean(axis=0).argmax(axis=-1)[..., None]
    others = special.logsumexp(np.where(likeliest, -np.inf, logits), axis=-1)
    return np.asarray(np.where(likeliest, logits, 0).sum(axis=-1) - others)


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
