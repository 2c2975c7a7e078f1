"""`bayes.sample` beside a sampler through `fit`, and its accuracy on public problems.

Usage: python -m benchmarks.bayes FOLDER [PART ...] [--splits N ...]. The folder has `uci/*.npz` and
`posteriordb/*.npz` as docs/benchmarks.md describes. The parts are those of `main`, and all run by
default. Effective draws are compared with BlackJAX's if that is installed.
"""

import argparse
import importlib.util
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from arviz_stats.base import array_stats
from sklearn import datasets, exceptions, neural_network, preprocessing

from tf_plugin import bayes, optimizers

_CHAINS = 4


def _network(width: int, seed: int, units: int = 1, activation: str | None = None) -> keras.Model:
    keras.utils.set_random_seed(seed)
    layers = [keras.layers.Dense(50, "relu"), keras.layers.Dense(units, activation)]
    return keras.Sequential([keras.Input([width]), *layers])


def speed(data: Any) -> None:
    rows = np.column_stack([data["x"], data["y"]])
    rows = np.delete(rows, data["test_rows"][0], axis=0)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    x, y = rows[:, :-1], rows[:, -1]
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


def held_out(name: str, data: Any, changes_units: bool, splits: Sequence[int]) -> None:
    """The scores are in the target's first units, whichever the sampler was given."""
    found = []
    for split in splits:
        rows, random = np.column_stack([data["x"], data["y"]]), np.random.default_rng(split)
        scales = np.ones(rows.shape[1])
        if changes_units:
            scales = 1000 ** random.uniform(-1, 1, len(scales))
            rows = (rows + rows.std(axis=0) * random.uniform(-100, 100, len(scales))) * scales
        test = np.isin(np.arange(len(rows)), data["test_rows"][split])
        x, y, model = rows[:, :-1], rows[:, -1], _network(rows.shape[1] - 1, split)
        posterior = bayes.sample(model, x[~test], y[~test], seed=0, verbose=False)
        scores = posterior.evaluate(x[test], y[test])
        own = scores["log_likelihood"] + np.log(scales[-1]), scores["rmse"] / scales[-1]
        found.append([*own, scores["coverage"], posterior.converged])
    label = f"{name}, in {'other' if changes_units else 'its own'} units"
    print(f"{label}: log likelihood, RMSE, coverage, converged: {np.mean(found, axis=0).round(3)}")
    print(f"  log likelihood of each split: {np.round(found, 2)[:, 0]}", flush=True)


def growing_noise() -> None:
    random = np.random.default_rng(2024)
    x = random.uniform(0, 30, (6600, 1))
    y = 200 + 4 * x + 30 * np.sin(x / 4) + (2 + 0.6 * x) * random.normal(size=x.shape)
    model = _network(1, 0, units=2)
    posterior = bayes.sample(model, x[:600], y[:600], "heteroscedastic", seed=0, verbose=False)
    low, high = posterior.interval(x[600:])
    is_inside = (low <= y[600:]) & (y[600:] <= high)
    thirds = [is_inside[x[600:] // 10 == third].mean() for third in range(3)]
    print(f"noise that grows tenfold: coverage in each third: {np.round(thirds, 3)}", flush=True)


def against_an_ensemble(name: str, x: Any, y: Any, splits: Sequence[int]) -> None:
    """The ensemble has five of scikit-learn's networks of the same shape, on standardised data."""
    found, classes = [], y.max() + 1
    last, likelihood = ((1, "sigmoid"), "bernoulli")
    if classes > 2:
        last, likelihood = (int(classes), "softmax"), "categorical"
    for split in splits:
        test, train = np.split(np.random.default_rng(split).permutation(len(x)), [len(x) // 5])
        model = _network(x.shape[1], split, *last)
        posterior = bayes.sample(model, x[train], y[train], likelihood, seed=0, verbose=False)
        scores = posterior.evaluate(x[test], y[test])
        standard = preprocessing.StandardScaler().fit(x[train]).transform(x)
        members = [neural_network.MLPClassifier([50], random_state=seed) for seed in range(5)]
        each = [m.fit(standard[train], y[train]).predict_proba(standard[test]) for m in members]
        mean = np.mean(each, axis=0)
        theirs = np.log(mean[np.arange(len(test)), y[test]]), mean.argmax(axis=1) != y[test]
        found.append([scores["log_likelihood"], scores["error"], *np.mean(theirs, axis=1)])
    print(
        f"{name}: log likelihood and error, then the ensemble's: {np.mean(found, axis=0).round(4)}"
    )
    print(f"  log likelihoods of each split: {np.round(found, 3)[:, ::2].T.tolist()}", flush=True)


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


def main(folder: Path, parts: Sequence[str], splits: Sequence[int]) -> None:
    warnings.simplefilter("ignore", bayes.ConvergenceWarning)
    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)

    def stan() -> None:
        for path in sorted(folder.glob("posteriordb/*.npz")):
            against_stan(path.stem, np.load(path))

    def uci(name: str, changes_units: bool) -> None:
        held_out(name, np.load(folder / f"uci/{name}.npz"), changes_units, splits)

    def classes(name: str, data: Any) -> None:
        against_an_ensemble(name, data.data, data.target, splits)

    runs: dict[str, Callable[[], None]] = {
        "stan": stan,
        "speed": lambda: speed(np.load(folder / "uci/yacht.npz")),
        "yacht": lambda: uci("yacht", False),
        "yacht-units": lambda: uci("yacht", True),
        "concrete": lambda: uci("concrete", False),
        "concrete-units": lambda: uci("concrete", True),
        "noise": growing_noise,
        "digits": lambda: classes("digits", datasets.load_digits()),
        "cancer": lambda: classes("breast cancer", datasets.load_breast_cancer()),
    }
    for run in [runs[part] for part in parts or runs]:
        run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--splits", nargs="+", type=int, default=range(5))
    main(**vars(parser.parse_args()))
