"""Describes a run for its directory, and reads a finished one back."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._density import Density
from tf_plugin.bayes._diagnostics import Diagnostics
from tf_plugin.bayes._directory import Directory, digest
from tf_plugin.bayes._draws import Draws
from tf_plugin.bayes._network import Network
from tf_plugin.bayes._plan import Plan


def manifest(
    density: Density, plan: Plan, seed: int, data: str, measured: Collection[int]
) -> dict[str, Any]:
    """`measured` has the places of the weights that are stored as statistics."""
    settings = dataclasses.asdict(plan)
    del settings["compiles"]  # It may differ on the machine that resumes.
    return {
        **_of_model(density.network.model),
        "sampled": density.network.varying,
        "frozen": _frozen(density.network, measured),
        "likelihood": list(map(_likelihoods.describe, density.heads.likelihoods)),
        "data": data,
        "prior": digest([density.prior.mean, density.prior.stddev]),
        "temperature": density.temperature,
        "seed": seed,
        **settings,
    }


def finish(directory: Directory, draws: Draws, diagnostics: Diagnostics) -> None:
    arrays = {f"noise.{index}": noise for index, noise in draws.noises.items()}
    arrays |= {f"trace.{name}": trace for name, trace in diagnostics.traces.items()}
    directory.write("results", {"failures": diagnostics.failures, **arrays})


def load(directory: Directory, model: keras.Model, likelihood: Any) -> tuple[Draws, Diagnostics]:
    found = directory.manifest()
    if found is None:
        hint = ""
        if (directory.path / "posterior.json").exists():
            hint = ". It is from `PosteriorSamples`: load that, and use `Posterior.from_samples`."
        raise FileNotFoundError(f"{directory.path} holds no run of `bayes.sample`{hint}")
    if not (directory.path / "results.npz").exists():
        raise ValueError(f"The run in {directory.path} is unfinished. Call `sample` to resume it.")
    directory.check(_of_model(model))
    network, statistics = Network(model, found["sampled"]), directory.statistics()
    directory.check({"frozen": _frozen(network, statistics)})
    network.fixed |= {place: tf.constant(value) for place, value in statistics.items()}
    if likelihood is None:
        likelihood = list(map(_likelihoods.from_description, found["likelihood"]))

    positions, results = directory.draws(found["draws"]), directory.read("results")
    shapes = [tuple(variable.shape) for variable in network.variables]
    *pieces, _ = np.split(positions, np.cumsum(list(map(math.prod, shapes))), axis=-1)
    weights = [x.reshape(*x.shape[:2], *shape) for x, shape in zip(pieces, shapes, strict=True)]
    noises = {int(index): noise for index, noise in _under("noise.", results).items()}
    advice = longer_run(found["warmup"], found["draws"], found["thin"], found["chains"])
    diagnostics = Diagnostics(_under("trace.", results), int(results["failures"]), advice)
    return Draws(network, likelihood, weights, noises), diagnostics


def longer_run(warmup: int, draws: int, thin: int, chains: int) -> str:
    more_draws = f", draws={math.ceil(400 / chains)}" if draws * chains < 400 else ""
    return (
        f"Standardise the data, and try `warmup={4 * warmup}, steps={4 * draws * thin}"
        f"{more_draws}`; or sample fewer weights, such as only the last layer's."
    )


def _of_model(model: keras.Model) -> dict[str, Any]:
    return {"weights": [[weight.dtype, *weight.shape] for weight in model.weights]}


def _frozen(network: Network, measured: Collection[int]) -> str:
    return digest(value for place, value in network.fixed.items() if place not in measured)


def _under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
