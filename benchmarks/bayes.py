"""`bayes.sample` beside a sampler through `fit`, and its accuracy on public problems.

Usage: python -m benchmarks.bayes FOLDER, which has `uci/*.npz` and `posteriordb/*.npz` as
docs/benchmarks.md describes. Effective draws are compared with BlackJAX's if that is installed.
"""

import importlib.util
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np
from arviz_stats.base import array_stats

from tf_plugin import bayes, optimizers

_CHAINS, _SPLITS = 4, 5


def _network(width: int, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    layers = [keras.layers.Dense(50, "relu"), keras.layers.Dense(1)]
    return keras.Sequential([keras.Input([width]), *layers])


def _standardised(data: Any, split: int) -> tuple[Any, Any, float]:
    """The training pair, the test pair and the deviation of the targets."""
    x, y = data["x"], data["y"].ravel()
    test = np.isin(np.arange(len(y)), data["test_rows"][split])
    scale = y[~test].std()
    x, y = (x - x[~test].mean(axis=0)) / x[~test].std(axis=0), (y - y[~test].mean()) / scale
    return (x[~test], y[~test]), (x[test], y[test]), scale


def speed(data: Any) -> None:
    (x, y), _, _ = _standardised(data, 0)
    steps = 30_000
    start = time.perf_counter()
    bayes.sample(_network(x.shape[1], 0), x, y, warmup=steps, steps=steps, seed=0, verbose=False)
    ours = _CHAINS * 2 * steps / (time.perf_counter() - start)
    print(f"bayes.sample, all {len(y)} rows a step, with compiling: {ours:,.0f} steps a second")
    # The peer is not charged for its tracing, and its epochs are long so that they cost nothing.
    repeats = 200
    for batch_size, per_call in [(32, 1), (len(y), 1), (32, 100)]:
        model = _network(x.shape[1], 0)
        sampler = optimizers.PSGLD(1e-3, data_size=len(y), prior_stddev=1.0)
        model.compile(sampler, "mse", steps_per_execution=per_call)
        long = np.tile(x, (repeats * batch_size // 32, 1)), np.tile(y, repeats * batch_size // 32)
        model.fit(*long, batch_size, verbose=0)
        start, before = time.perf_counter(), int(sampler.iterations)
        model.fit(*long, batch_size, verbose=0)
        theirs = (int(sampler.iterations) - before) / (time.perf_counter() - start)
        label = f"PSGLD through fit, {batch_size} rows, steps_per_execution={per_call}"
        print(f"  {label:<56}{theirs:8,.0f}{ours / theirs:8.1f}x", flush=True)


def held_out(name: str, data: Any) -> None:
    rows = []
    for split in range(_SPLITS):
        train, test, scale = _standardised(data, split)
        posterior = bayes.sample(_network(train[0].shape[1], split), *train, seed=0, verbose=False)
        scores = posterior.evaluate(*test)
        own = scores["log_likelihood"] - np.log(scale), scores["rmse"] * scale, scores["coverage"]
        rows.append([*own, posterior.converged])
    print(f"{name}: log likelihood, RMSE, coverage, converged: {np.mean(rows, axis=0).round(3)}")
    print(f"  log likelihood of each split: {np.round(rows, 2)[:, 0]}", flush=True)


def _report(label: str, draws: Any, seconds: float, data: Any) -> None:
    errors = abs(draws.mean(axis=(0, 1)) - data["mean"]) / data["stddev"]
    spreads = abs(draws.std(axis=(0, 1)) / data["stddev"] - 1)
    effective = array_stats.ess(np.moveaxis(draws, -1, 0)).min()
    print(
        f"  {label:<16} worst mean {errors.max():.2f}, worst deviation {spreads.max():5.1%}, "
        f"{effective / seconds:5.0f} effective draws a second",
        flush=True,
    )


def against_stan(name: str, data: Any) -> None:
    print(name)
    x, y, prior = data["x"], data["y"], float(data["prior_stddev"])
    for batch_size in (None, 64):
        model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Dense(1, use_bias=False)])
        start = time.perf_counter()
        posterior = bayes.sample(
            model, x, y, prior_stddev=prior, batch_size=batch_size, seed=0, verbose=False
        )
        seconds = time.perf_counter() - start
        draws = np.concatenate([posterior.weight_draws()[0][..., 0], posterior.noise_draws()], -1)
        _report(f"batches of {batch_size or 'all'}", np.float64(draws), seconds, data)
    if importlib.util.find_spec("blackjax"):
        start = time.perf_counter()
        draws = _nuts(x, y, prior)
        _report("BlackJAX's NUTS", draws, time.perf_counter() - start, data)


def _nuts(x: Any, y: Any, prior: float) -> Any:
    """Stan's lengths of 1,000 and 1,000, with a dense mass matrix, on the same posterior."""
    import blackjax
    import jax

    jax.config.update("jax_enable_x64", True)

    def log_density(position: Any) -> Any:
        weights, noise = position[:-1], jax.numpy.exp(position[-1])
        priors = position[-1] - jax.numpy.log1p((noise / y.std()) ** 2)
        priors -= ((weights / prior) ** 2).sum() / 2
        return jax.scipy.stats.norm.logpdf(y, x @ weights, noise).sum() + priors

    def chain(key: Any) -> Any:
        keys = jax.random.split(key, 1001)
        tuning = blackjax.window_adaptation(
            blackjax.nuts, log_density, is_mass_matrix_diagonal=False
        )
        (state, settings), _ = tuning.run(keys[0], np.zeros(x.shape[1] + 1), 1000)
        step = blackjax.nuts(log_density, **settings).step
        return jax.lax.scan(lambda old, own: (step(own, old)[0], old.position), state, keys[1:])[1]

    compiled = jax.jit(chain)
    draws = np.array([compiled(jax.random.key(number)) for number in range(_CHAINS)])
    draws[..., -1] = np.exp(draws[..., -1])
    return draws


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", bayes.ConvergenceWarning)
    for path in sorted(folder.glob("posteriordb/*.npz")):
        against_stan(path.stem, np.load(path))
    speed(np.load(folder / "uci/yacht.npz"))
    for name in ("yacht", "concrete"):
        held_out(name, np.load(folder / f"uci/{name}.npz"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
