"""Hands chains to ArviZ."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tf_plugin.optimizers._samples import _chain
from tf_plugin.optimizers._samples._posterior import PosteriorSamples
from tf_plugin.optimizers._samples._store import Array


def to_arviz(
    chains: PosteriorSamples | Sequence[PosteriorSamples],
    x: Any = None,
    *,
    batch_size: int | None = None,
) -> Any:
    """Converts chains of samples to ArviZ's format, for diagnostics such as `arviz.rhat`.

    By default the result holds the trainable weights. They are named as in the first chain's
    model, with "." in place of "/". Given `x`, it holds the model's outputs on `x` instead. Prefer
    outputs for a neural network: its chains can agree on them while the weights differ by symmetry.

    A chain whose weights became NaN or infinite is left out, with a warning. Chains of unequal
    length are cut to their latest samples, also with a warning. Chains that are identical or share
    a seed get a warning too, because they make the diagnostics look better than they are.

    Args:
        chains: One `PosteriorSamples`, or a list of them from models of one architecture.
        x: Optional inputs for the model: anything that `model.predict` takes, or an iterator of
            batches. They are read once, and all held in memory.
        batch_size: The number of examples in a batch, if `x` is arrays. `None` chooses from 32
            to 65,536 to suit the model.

    Returns:
        What `arviz.from_dict` returns. Each variable in its `posterior` group has the dimensions
        `chain` and `draw`, followed by those of the weight or output.

    Raises:
        ImportError: If ArviZ is not installed.
        TypeError: If a chain is not a `PosteriorSamples`.
        ValueError: If a chain has no samples, no chain stayed finite, or their shapes differ.

    Example:
        >>> x = np.ones([8, 1], "float32")
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        >>> model.compile(tf_plugin.optimizers.SGLD(0.1, data_size=8), "mse")
        >>> samples = tf_plugin.optimizers.PosteriorSamples(burn_in=0, thin=2)
        >>> _ = model.fit(x, x, batch_size=1, callbacks=[samples], verbose=0)
        >>> data = tf_plugin.optimizers.to_arviz([samples], x[:3])
        >>> data.posterior["output"].shape  # Chains, draws, examples and units.
        (1, 4, 3, 1)
    """
    try:
        import arviz
    except ImportError as error:
        raise ImportError("`to_arviz` needs ArviZ: pip install arviz") from error

    numbered = _finite_chains([chains] if isinstance(chains, PosteriorSamples) else list(chains))
    chains = list(numbered.values())
    for chain in chains:
        chain._check_usable()
    if x is None:
        draws = list(map(_weights, chains))
    else:
        # Every chain must see the same examples in the same order.
        batches = list(chains[0]._runner().batches(x, batch_size))
        draws = [_outputs(chain, batches) for chain in chains]
    shapes = [[value.shape for value in chain[0].values()] for chain in draws]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"The chains must come from one architecture; got shapes {shapes}")
    _warn_of_dependence(numbered)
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


def _finite_chains(chains: Sequence[PosteriorSamples]) -> dict[int, PosteriorSamples]:
    for index, chain in enumerate(chains):
        if not isinstance(chain, PosteriorSamples):
            raise TypeError(f"`chains` must hold `PosteriorSamples`; got {chain!r}")
        if chain.non_finite_step is not None:
            warnings.warn(
                f"Chain {index} is left out: it was not finite at step {chain.non_finite_step}",
                RuntimeWarning,
                stacklevel=3,
            )
    finite = {i: chain for i, chain in enumerate(chains) if chain.non_finite_step is None}
    if not finite:
        raise ValueError("`chains` must hold at least one chain that stayed finite")
    return finite


def _warn_of_dependence(chains: dict[int, PosteriorSamples]) -> None:
    for (i, first), (j, second) in itertools.combinations(chains.items(), 2):
        if relation := _relation(first, second):
            warnings.warn(
                f"Chains {i} and {j} {relation}, so R-hat and the effective sample size look "
                "better than they are. Give each chain's sampler its own `seed`.",
                stacklevel=3,
            )
            return


def _relation(first: PosteriorSamples, second: PosteriorSamples) -> str | None:
    if shared := set(first.steps) & set(second.steps):
        weights = (chain._store.read(max(shared)) for chain in (first, second))
        if all(map(np.array_equal, *weights)):
            return "are identical"
    manifests = first._store.manifest, second._store.manifest
    # The noise depends on the step too.
    overlap = first.steps[0] <= second.steps[-1] and second.steps[0] <= first.steps[-1]
    if overlap and set.intersection(*(_chain.seeds(each) for each in manifests if each)):
        return "have the same seed, and drew identical noise"
    return None


def _weights(chain: PosteriorSamples) -> list[dict[str, Array]]:
    names: dict[str, int] = {}
    for index, variable in enumerate(chain.model.weights):
        if variable.trainable:
            name = variable.path.replace("/", ".")
            names[f"{name}.{index}" if name in names else name] = index
    samples = map(chain.get_weights, range(len(chain)))
    return [{name: sample[index] for name, index in names.items()} for sample in samples]


def _outputs(chain: PosteriorSamples, batches: list[Any]) -> list[dict[str, Array]]:
    with chain._store.reading() as steps:
        return [
            {
                ".".join(map(str, ("output", *path))): value
                for path, value in keras.tree.flatten_with_path(output)
            }
            for output in chain._runner().outputs(batches, map(chain._store.read, steps))
        ]
