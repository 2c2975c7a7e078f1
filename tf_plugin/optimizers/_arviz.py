"""Hands chains to ArviZ."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tf_plugin.optimizers._posterior import PosteriorSamples
from tf_plugin.optimizers._store import Array


def to_arviz(
    chains: PosteriorSamples | Sequence[PosteriorSamples],
    x: Any = None,
    *,
    batch_size: int | None = None,
) -> Any:
    """Chains of one architecture, as `arviz.rhat`, `arviz.ess` and `arviz.plot_trace` take them.

    The posterior group holds the trainable weights, named as in the first chain's model with "."
    for "/". Given `x`, it holds the model's outputs on `x` instead, which suits neural networks:
    chains can agree on those while their weights differ by symmetry.

    A chain that went non-finite is left out, and longer chains lose their earliest samples, each
    with a warning.
    """
    try:
        import arviz
    except ImportError as error:
        raise ImportError("`to_arviz` needs ArviZ: pip install arviz") from error

    chains = _finite_chains([chains] if isinstance(chains, PosteriorSamples) else list(chains))
    draws = [_weights(chain) if x is None else _outputs(chain, x, batch_size) for chain in chains]
    shapes = [[value.shape for value in chain[0].values()] for chain in draws]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"The chains must come from one architecture; got shapes {shapes}")
    length = min(map(len, draws))
    if length < max(map(len, draws)):
        warnings.warn(f"The chains differ in length; using the last {length} of each", stacklevel=2)

    values = [[list(draw.values()) for draw in chain[-length:]] for chain in draws]
    posterior = {}
    for i, name in enumerate(draws[0][0]):
        stacked = np.array([[draw[i] for draw in chain] for chain in values])
        posterior[name] = stacked.astype(np.float32) if stacked.itemsize < 4 else stacked
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=posterior)
    return arviz.from_dict({"posterior": posterior})


def _finite_chains(chains: Sequence[PosteriorSamples]) -> list[PosteriorSamples]:
    for index, chain in enumerate(chains):
        if not isinstance(chain, PosteriorSamples):
            raise TypeError(f"`chains` must hold `PosteriorSamples`; got {chain!r}")
        if chain.non_finite_step is not None:
            warnings.warn(
                f"Chain {index} is left out: it was not finite at step {chain.non_finite_step}",
                RuntimeWarning,
                stacklevel=3,
            )
    finite = [chain for chain in chains if chain.non_finite_step is None]
    if not finite:
        raise ValueError("`chains` must hold at least one chain that stayed finite")
    return finite


def _weights(chain: PosteriorSamples) -> list[dict[str, Array]]:
    count = len(chain._usable_steps())
    names: dict[str, int] = {}
    for index, variable in enumerate(chain.model.weights):
        if variable.trainable:
            name = variable.path.replace("/", ".")
            names[f"{name}.{index}" if name in names else name] = index
    samples = map(chain.get_weights, range(count))
    return [{name: sample[index] for name, index in names.items()} for sample in samples]


def _outputs(chain: PosteriorSamples, x: Any, batch_size: int | None) -> list[dict[str, Array]]:
    with contextlib.closing(chain._outputs(x, batch_size)) as outputs:
        return [
            {
                ".".join(map(str, ("output", *path))): value
                for path, value in keras.tree.flatten_with_path(output)
            }
            for output in outputs
        ]
