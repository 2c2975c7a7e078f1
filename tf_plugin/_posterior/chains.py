"""Puts chains side by side, and hands them to ArviZ."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf_plugin._posterior import identity
from tf_plugin._posterior.statistics import Array


def common_length(chains: Mapping[int, Any]) -> int:
    """Checks that these `PosteriorSamples`, by number, are independent chains of one model."""
    model = next(iter(chains.values())).model
    for number, chain in chains.items():
        chain._check_usable()
        if chain.model is not model:
            own = identity.describe(chain.model)
            shapes = identity.shapes_of(chain.model)
            identity.check(f"Chain {number}", model, shapes, own["layers"], own["response"])
    for (i, first), (j, second) in itertools.combinations(chains.items(), 2):
        if relation := _relation(first, second):
            raise ValueError(
                f"Chains {i} and {j} {relation}, so they would seem to agree better than they do. "
                "Leave one out, and give each chain's sampler its own `seed`."
            )
    lengths = list(map(len, chains.values()))
    if len(set(lengths)) > 1:
        warnings.warn(
            f"The chains differ in length; using the last {min(lengths)} of each", stacklevel=3
        )
    return min(lengths)


def weights(chains: Sequence[Any], length: int) -> list[Array]:
    """Each as `[chains, draws, ...]`. One that never changes is held once, with strides of 0."""
    first = chains[0].get_weights(-1)
    found = [np.broadcast_to(value, (len(chains), length, *value.shape)) for value in first]
    for number, index in np.ndindex(len(chains), length):
        for place, value in enumerate(chains[number].get_weights(index - length)):
            if not np.array_equal(value, first[place]):
                found[place] = np.require(found[place], requirements=["C", "W"])
                found[place][number, index] = value
    return found


def weight_names(variables: Sequence[Any]) -> list[str]:
    names = [variable.path.replace("/", ".") for variable in variables]
    return [name if names.index(name) == i else f"{name}.{i}" for i, name in enumerate(names)]


def import_arviz() -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError("`to_arviz` needs ArviZ: pip install arviz") from error
    return arviz


def to_arviz(groups: Mapping[str, Mapping[str, Array]]) -> Any:
    arviz = import_arviz()
    widened = {
        group: {
            name: np.array(x, np.float32 if x.itemsize < 4 else None) for name, x in own.items()
        }
        for group, own in groups.items()
    }
    is_old = arviz.__version__.startswith("0.")
    return arviz.from_dict(**widened) if is_old else arviz.from_dict(widened)


def _relation(first: Any, second: Any) -> str | None:
    if shared := set(first.steps) & set(second.steps):
        both = (chain.get_weights(chain.steps.index(max(shared))) for chain in (first, second))
        if all(map(np.array_equal, *both)):
            return "are identical"
    # The noise depends on the step too.
    overlap = first.steps[0] <= second.steps[-1] and second.steps[0] <= first.steps[-1]
    if overlap and first._seeds() & second._seeds():
        return "have the same seed, and drew identical noise"
    return None
