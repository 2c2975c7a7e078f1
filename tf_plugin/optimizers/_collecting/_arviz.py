"""Hands chains to ArviZ."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tf_plugin._posterior import chains as pooling
from tf_plugin.optimizers._collecting._posterior_samples import PosteriorSamples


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
    length are cut to their latest samples, also with a warning.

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
        ValueError: If a chain has no samples, no chain stayed finite, their models differ, or
            two are identical or share a seed, which would flatter the diagnostics.

    Examples:
        >>> x = np.ones([8, 1], "float32")
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        >>> model.compile(tf_plugin.optimizers.SGLD(0.1, data_size=8), "mse")
        >>> samples = tf_plugin.optimizers.PosteriorSamples(burn_in=0, thin=2)
        >>> _ = model.fit(x, x, batch_size=1, callbacks=[samples], verbose=0)
        >>> data = tf_plugin.optimizers.to_arviz([samples], x[:3])
        >>> data.posterior["output"].shape  # Chains, draws, examples and units.
        (1, 4, 3, 1)
    """
    pooling.import_arviz()
    numbered = _finite_chains([chains] if isinstance(chains, PosteriorSamples) else list(chains))
    length, chains = pooling.common_length(numbered), list(numbered.values())
    if x is None:
        variables = chains[0].model.weights
        named = zip(pooling.weight_names(variables), pooling.weights(chains, length), strict=True)
        posterior = {k: v for (k, v), w in zip(named, variables, strict=True) if w.trainable}
    else:
        # Every chain must see the same examples in the same order.
        batches = list(chains[0]._batches(x, batch_size))
        outputs = [_outputs(chain, batches, length) for chain in chains]
        stacked = keras.tree.map_structure(lambda *parts: np.stack(parts), *outputs)
        posterior = {
            ".".join(map(str, ("output", *path))): value
            for path, value in keras.tree.flatten_with_path(stacked)
        }
    return pooling.to_arviz({"posterior": posterior})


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


def _outputs(chain: PosteriorSamples, batches: list[Any], length: int) -> Any:
    with chain._store.reading() as steps:
        groups = chain._results(batches, steps[-length:])
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *groups)
