"""What a directory holds of a run, and whether it is the same run."""

import dataclasses
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior import identity
from tf_plugin.bayes import _likelihoods
from tf_plugin.bayes._likelihoods import Array, Function
from tf_plugin.bayes._problem._density import Density
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._results._diagnostics import Diagnostics, Settings
from tf_plugin.bayes._results._draws import Draws
from tf_plugin.bayes._sampling._directory import Directory
from tf_plugin.bayes._sampling._plan import Plan

Arrays = dict[str, Any]
_WRITTEN_ONCE = "statistics", "prior", "functions"
# Outputs are moved by these, so that two functions are compared near the targets and far off.
_SHIFTS = 0, 0.01, 0.3, -1, 5, -100


@dataclasses.dataclass
class Record:
    """The contents of a directory, but for the results."""

    manifest: dict[str, Any]
    files: dict[str, Arrays]  # Those that are written once.
    positions: Array  # [chains, draws, numbers]
    state: Arrays


def manifest(density: Density, plan: Plan, seed: int, data: str) -> dict[str, Any]:
    """What defines a run, beside its model and its likelihood."""
    settings = dataclasses.asdict(plan)
    del settings["compiles"]  # It may differ on the machine that resumes.
    return {
        "data": data,
        "prior": density.prior.identity,
        "temperature": density.temperature,
        "seed": seed,
        **settings,
    }


def of_model(network: Network, likelihoods: Any, measured: Collection[int]) -> dict[str, Any]:
    """`measured` has the places of the weights that are stored as statistics."""
    return {
        "weights": [[dtype, *shape] for shape, dtype in identity.shapes_of(network.whole)],
        **identity.describe(network.whole),
        "sampled": network.varying,
        "frozen": _frozen(network, measured),
        "likelihood": list(map(_likelihoods.describe, likelihoods)),
    }


def function_values(likelihoods: Sequence[Any], outputs: Sequence[Any]) -> Arrays:
    """What each likelihood function gives on some numbers, by which it is known again.

    `outputs` has a pair of some targets and the model's outputs for each likelihood.
    """
    found: Arrays = {}
    for index, (likelihood, (y, value)) in enumerate(zip(likelihoods, outputs, strict=True)):
        if isinstance(likelihood, Function):
            terms = _terms(likelihood, y, value)
            found |= {f"y.{index}": y, f"output.{index}": value, f"terms.{index}": terms}
    return found


def default_prior(directory: Directory | None, prior_stddev: Any) -> Any:
    """The default was 1 when manifests had no `layers`."""
    found = directory and directory.manifest()
    is_default = isinstance(prior_stddev, str) and prior_stddev == "auto"
    return 1.0 if is_default and found and "layers" not in found else prior_stddev


def prior(directory: Directory | None) -> Arrays | None:
    return directory.read("prior") if directory and directory.has("prior") else None


def settings(directory: Directory | None, **given: float | None) -> list[Any]:
    """What a call leaves open stays as the stored run has it."""
    found = (directory and directory.manifest()) or {}
    if "thin" in found:
        found["steps"] = found["draws"] * found["thin"]
    return [found.get(name) if value is None else value for name, value in given.items()]


def write(directory: Directory, record: Record, network: Network, likelihoods: Any) -> int:
    """Adds what a claimed directory lacks, if it holds no other run. Gives its number of draws."""
    if directory.manifest() is None:
        directory.start(record.manifest)
    else:
        _check_model(directory, network.whole)
        _check(directory, record.manifest)
        _check_functions(directory, likelihoods)
    kept = int(directory.read("state")["kept"]) if directory.has("state") else 0
    for place, piece in directory.positions(min(kept, record.positions.shape[1])):
        if not np.array_equal(piece, record.positions[:, place], equal_nan=True):
            raise ValueError(f"{directory.path} holds a run that differs in its draws")
    for name, arrays in record.files.items():
        if not directory.has(name) and (arrays or name == "statistics"):
            directory.write(name, arrays)
    if kept < record.positions.shape[1]:
        directory.append(record.positions, kept, record.state)
    return max(kept, record.positions.shape[1])


def save(directory: Directory, record: Record, draws: Draws, diagnostics: Diagnostics) -> None:
    with directory.claimed():
        if (
            write(directory, record, draws.network, draws.heads.likelihoods)
            > record.positions.shape[1]
        ):
            raise ValueError(f"{directory.path} holds this run already, with more draws")
        finish(directory, draws, diagnostics)


def of_pooled(draws: Draws) -> Record:
    """Chains from `fit` have no state, and their frozen weights need not be the model's."""
    network, likelihoods = draws.network, draws.heads.likelihoods
    found = {**of_model(network, likelihoods, network.fixed), "columns": draws.columns}
    flat = [weights.reshape(*draws.shape, -1) for weights in draws.weights]
    positions = np.concatenate(flat, axis=-1, dtype=network.dtype.name)
    files = {"statistics": {str(place): value for place, value in network.fixed.items()}}
    return Record({**found, "draws": draws.shape[1]}, files, positions, {})


def finish(directory: Directory, draws: Draws, diagnostics: Diagnostics) -> None:
    arrays = {f"noise.{index}": noise for index, noise in draws.noises.items()}
    arrays |= {f"trace.{name}": trace for name, trace in diagnostics.traces.items()}
    arrays["settings"] = np.array(json.dumps(diagnostics.settings))
    directory.write(
        "results", {"draws": draws.shape[1], "failures": diagnostics.failures, **arrays}
    )


def load(
    directory: Directory, model: keras.Model, likelihood: Any
) -> tuple[Draws, Diagnostics, Record]:
    found = directory.manifest()
    if found is None:
        hint = ""
        if (directory.path / "posterior.json").exists():
            hint = ". It is from `PosteriorSamples`: load that, and use `Posterior.from_samples`."
        raise FileNotFoundError(f"{directory.path} holds no run of `bayes.sample`{hint}")
    if not directory.has("results"):
        raise ValueError(f"The run in {directory.path} is unfinished. Call `sample` to resume it.")
    _check_model(directory, model)
    files = {name: directory.read(name) for name in _WRITTEN_ONCE if directory.has(name)}
    network = Network(model, found["sampled"])
    measured = _by_place(directory.read("statistics"), network)
    network.fixed |= measured
    _check(directory, {"frozen": _frozen(network, measured)})

    results, state = directory.read("results"), directory.read("state")
    positions = read_positions(directory, int(state["kept"]))
    weights = weights_in(positions[:, : int(results.get("draws", found["draws"]))], network)
    noises = {int(index): noise for index, noise in _under("noise.", results).items()}
    if likelihood is None:
        likelihood = list(map(_likelihoods.from_description, found["likelihood"]))

    def check(likelihoods: Sequence[Any]) -> None:
        _check(directory, {"likelihood": list(map(_likelihoods.describe, likelihoods))})
        _check_functions(directory, likelihoods)

    draws = Draws(network, likelihood, weights, noises, found.get("columns", [[], []]))
    if not isinstance(likelihood, Mapping):
        several = keras.tree.is_nested(likelihood)
        each = (
            keras.tree.flatten(likelihood) if several else [likelihood] * len(found["likelihood"])
        )
        check(list(map(_likelihoods.get, each)))
    else:  # Only the model's outputs tell their order.
        draws.check_likelihoods = check
    if "settings" in results:
        run = json.loads(str(results["settings"]))
    else:
        run = found["warmup"], found["draws"] * found["thin"], found["is_dense"], "given"
    traces, failures = _under("trace.", results), int(results["failures"])
    diagnostics = Diagnostics(traces, failures, run and Settings(*run))
    return draws, diagnostics, Record(found, files, positions, state)


def statistics(directory: Directory | None, network: Network) -> dict[int, tf.Tensor]:
    """Those that a stored run measured, by place, once it is seen to be of this model."""
    if not directory or not directory.manifest() or not directory.has("statistics"):
        return {}
    _check_model(directory, network.whole)
    return _by_place(directory.read("statistics"), network)


def read_positions(directory: Directory, count: int) -> Array:
    positions = np.empty(0)
    for place, piece in directory.positions(count):
        if not place.start:
            positions = np.empty([len(piece), count, piece.shape[2]], piece.dtype)
        positions[:, place] = piece
    return positions


def weights_in(positions: Array, network: Network) -> list[Array]:
    """Views, so that the draws are held once."""
    pairs = zip(np.split(positions, np.cumsum(network.sizes), -1), network.variables, strict=False)
    return [x.reshape(*x.shape[:2], *variable.shape) for x, variable in pairs]


def _check_model(directory: Directory, model: keras.Model) -> None:
    found = directory.manifest() or {}
    shapes = [(tuple(shape), dtype) for dtype, *shape in found["weights"]]
    identity.check(directory.path, model, shapes, found.get("layers"), found.get("response"))


def _check(directory: Directory, expected: Mapping[str, Any]) -> None:
    found = directory.manifest() or {}
    for key, value in json.loads(json.dumps(expected)).items():
        if key not in ("layers", "response", "columns") and _set(found.get(key)) != _set(value):
            digested = key in ("data", "prior", "frozen")
            values = "" if digested else f" ({found.get(key)}, and not {value})"
            what = "frozen weights" if key == "frozen" else key
            raise ValueError(f"{directory.path} holds a run that differs in its {what}{values}")


def _set(value: Any) -> Any:
    """Without options that are off, as those of a later release are in an earlier file."""
    if isinstance(value, dict):
        return {key: x for key, x in value.items() if x is not None and x is not False}
    return list(map(_set, value)) if isinstance(value, list) else value


def _check_functions(directory: Directory, likelihoods: Sequence[Any]) -> None:
    stored = directory.read("functions") if directory.has("functions") else {}
    for index, expected in _under("terms.", stored).items():
        terms = _terms(likelihoods[int(index)], stored[f"y.{index}"], stored[f"output.{index}"])
        if terms.shape != expected.shape or not np.allclose(terms, expected, 1e-4, 1e-4, True):
            raise ValueError(
                f"{directory.path} holds a run that differs in its likelihood function, which "
                "gave other values"
            )


def _terms(likelihood: Function, y: Any, value: Any) -> Array:
    y, value = tf.constant(y), tf.constant(value)
    ramp = tf.reshape(tf.cast(tf.linspace(1.0, 0.5, tf.size(value)), value.dtype), value.shape)
    found = []
    for shift in _SHIFTS:
        try:
            found.append(np.ravel(likelihood.function(y, value + shift * ramp)))
        except (tf.errors.InvalidArgumentError, ValueError):  # It checks its range.
            continue
    return np.concatenate([[], *found])


def _by_place(stored: Arrays, network: Network) -> dict[int, tf.Tensor]:
    return {int(i): tf.cast(value, network.weights[int(i)].dtype) for i, value in stored.items()}


def _frozen(network: Network, measured: Collection[int]) -> str:
    return identity.digest(x for place, x in network.fixed.items() if place not in measured)


def _under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
