"""Chooses a classifier's temperature by a trial on held-out training rows.

With clean labels, a network's exact posterior is less sure than it should be, and a colder one
predicts better. With noisy labels the colder one is far too sure. No prior suited both.
"""

import dataclasses

import numpy as np

from tf_plugin.bayes._likelihoods import Array, is_classifier
from tf_plugin.bayes._problem import _auto_prior
from tf_plugin.bayes._problem._density import Density, gathered
from tf_plugin.bayes._results import _scores
from tf_plugin.bayes._sampling import _plan, _run
from tf_plugin.bayes._sampling._chain import Engine
from tf_plugin.bayes._sampling._setup import Setup

_COLD = 0.1
_LEAST_ROWS, _MOST_HELD_OUT, _LEAST_WARMUP = 100, 2048, 3000
_CHAINS, _DRAWS, _SHORTENING = 2, 40, 5


def choose(setup: Setup, plan: _plan.Plan, seed: int) -> float:
    """It is 1 unless the cold trial is better by more than its standard error."""
    density = setup.density
    rows = _auto_prior.counted_rows(density.data)
    # Weights that were trained, frozen or not, may have seen the rows that would be held out.
    is_untrained = setup.is_fresh and all(x.shape.rank < 2 for x in density.network.fixed.values())
    is_network = not plan.is_dense and not _plan.is_linear(density)
    can_tell = is_untrained and len(rows) >= _LEAST_ROWS and plan.warmup >= _LEAST_WARMUP
    if not (can_tell and is_network and all(map(is_classifier, density.heads.likelihoods))):
        return 1.0
    held_out, kept = np.split(rows, [min(len(rows) // 4, _MOST_HELD_OUT)])
    length = plan.warmup // _SHORTENING
    short = dataclasses.replace(
        plan,
        chains=_CHAINS,
        batch_size=min(plan.batch_size, len(kept)),
        warmup=length,
        draws=_DRAWS,
        thin=length // _DRAWS,
    )

    def trial(temperature: float) -> tuple[Array, Array]:
        data = gathered(density.data, kept)
        own = Density(density.network, density.heads, data, density.prior, temperature)
        draws, _ = _run.Run(setup, Engine(own, short, seed), None, False).extend(_DRAWS)
        table = setup.table
        chunks = draws.chunks(*gathered((table.features, table.y, table.weights), held_out))
        terms, weights = np.concatenate([_scores.of_rows(draws, x) for x in chunks], axis=1)
        return terms, weights / weights.sum()

    (exact, shares), (cold, _) = trial(1.0), trial(_COLD)
    gain = shares @ (cold - exact)
    return _COLD if gain > np.linalg.norm(shares * (cold - exact - gain)) else 1.0
