"""The weights of every draw, and the model's results with each of them."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior import identity
from tf_plugin._posterior import inputs as reader
from tf_plugin._posterior.runner import TRACING
from tf_plugin._tf.keras_support.proxy import innermost
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._problem import _data
from tf_plugin.bayes._problem._heads import Heads
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._problem._targets import Target

_CHUNK_ELEMENTS = 2**23  # Bounds the memory of all draws' outputs on one run of rows.
_EXAMPLE_ROWS = 8


class Chunk(NamedTuple):
    """Results on a run of rows. Lists have an entry for each output."""

    values: list[Array]  # [chains * draws, rows, ...]
    logits: list[Array | None]
    targets: list[Target] | None
    log_likelihoods: Array | None  # [chains * draws, rows]


@dataclasses.dataclass
class Draws:
    """Each array is `[chains, draws, ...]`."""

    network: Network
    likelihood: Any
    weights: list[Array]
    noises: dict[int, Array]
    columns: Sequence[reader.Columns] = ([], [])  # Those of `x` and `y` in training.
    is_checked: bool = True  # Whether the model is known to suit its likelihood.

    def __post_init__(self) -> None:
        self.shape: tuple[int, int] = self.weights[0].shape[:2]
        self.count = math.prod(self.shape)
        self.check_likelihoods: Callable[[Sequence[Any]], None] = lambda _: None
        self._heads: Heads | None = None
        self._example: Any = None  # A few rows of the first inputs that it met.
        variables = zip(self.network.varying, self.network.variables, strict=True)
        self._trained = [place for place, variable in variables if variable.trainable]
        self._runner = self.network.runner(self._step)

    def take(self, chosen: Any) -> tuple[list[Array], dict[int, Array]]:
        """The weights and the noise of some of the pooled draws."""
        places = np.unravel_index(np.arange(self.count)[chosen], self.shape)
        return keras.tree.map_structure(lambda x: x[places], (self.weights, self.noises))

    def subset(self, chosen: Array) -> "Draws":
        weights, noises = keras.tree.map_structure(lambda x: x[None], self.take(chosen))
        return dataclasses.replace(self, weights=weights, noises=noises)

    def trained(self) -> dict[int, Array]:
        """By place in the model's weights. Pooled chains also vary in statistics, left out here."""
        weights = dict(zip(self.network.varying, self.weights, strict=True))
        return {place: weights[place] for place in self._trained or weights}

    def pooled(self, values: Array) -> Array:
        return values.reshape(self.count, *values.shape[2:])

    def by_chain(self, values: Array) -> Array:
        return values.reshape(*self.shape, *values.shape[1:])

    def noise(self, index: int, rank: int) -> Array | None:
        """An output's learned parameters, shaped to go with its `[draws, rows, ...]` values."""
        if index not in self.noises:
            return None
        return self.noises[index].astype(np.float64).reshape(self.count, *[1] * (rank - 2), -1)

    @property
    def heads(self) -> Heads:
        if self._heads is None:
            self._find_heads(self.example())
        assert self._heads is not None
        return self._heads

    def example(self) -> Any:
        """A batch that the model takes."""
        if self._example is not None:
            return self._example
        if getattr(innermost(self.network.whole), "inputs", None):
            made_up = identity.example_for(self.network.whole)
            with contextlib.suppress(tf.errors.InvalidArgumentError):  # Such as parents in a cycle.
                self.network.call(self._weights_of(0), self.network.features(made_up))
                return made_up
        raise ValueError("This needs an example of the model's inputs. Call `predict` first.")

    def meet(self, inputs: Any) -> None:
        """A subclassed model shows its outputs only when it is called."""
        few = _data.rows_of(inputs, slice(_EXAMPLE_ROWS))
        if self._heads is None:
            self._find_heads(few)
        if not self.is_checked:
            self.network.check_rows_stand_alone(self._weights_of(0), inputs)
            features = self.network.features(few)
            # Two draws, since the logits of one may sum to 1 by chance.
            ends = [self.network.outputs(self._weights_of(end), features) for end in (0, -1)]
            self.heads.check_outputs(_data.joined(ends))
            self.is_checked = _data.count(inputs) >= _EXAMPLE_ROWS
        if self._example is None:
            self._example = few

    def read(
        self, x: Any, y: Any = None, sample_weight: Any = None, *, scores: bool = False
    ) -> Iterator[Chunk]:
        x, y = map(reader.in_order, (x, y), self.columns)
        for batch in _data.batches(x, y, sample_weight, needs_y=scores):
            self.meet(batch.inputs)
            observed = (batch.y, batch.weights) if scores else (None, None)
            yield from self.chunks(self.network.features(batch.inputs), *observed)

    def chunks(self, features: Any, y: Any, weights: Any = None) -> Iterator[Chunk]:
        with TRACING:
            first = self.network.outputs(self._weights_of(0), _data.rows_of(features, slice(2)))
        targets = None
        if y is not None:
            masks = self.network.masks(self._weights_of(0), features, first)
            targets = self.heads.targets(y, first, weights, masks)
        width = sum(math.prod(output.value.shape[1:]) for output in first)
        size = max(_CHUNK_ELEMENTS // (self.count * width), 1)
        for start in range(0, _data.count(features), size):
            batch = _data.rows_of((features, targets), slice(start, start + size))
            groups = self._runner.results([batch], self.count, self.take)
            outputs, terms = keras.tree.map_structure(_concatenated, *groups)
            yield Chunk(
                [output.value for output in outputs],
                [output.logits for output in outputs],
                keras.tree.map_structure(_concatenated, batch[1]),
                terms,
            )

    def _find_heads(self, inputs: Any) -> None:
        with TRACING:
            structure = self.network.call(self._weights_of(0), self.network.features(inputs))
        heads = Heads(self.network.whole, structure, self.likelihood)
        self.check_likelihoods(heads.likelihoods)
        self._heads = heads

    def _weights_of(self, end: int) -> list[Array]:
        return [weight[end, end] for weight in self.weights]

    def _step(self, head: keras.Model, batch: Any, noises: Any) -> tuple[Any, Any]:
        features, targets = batch
        outputs = self.network.noted(head(features, training=False))
        if targets is None:
            return outputs, None
        return outputs, self.heads.log_likelihood(targets, outputs, noises)


def _concatenated(*parts: Any) -> Array | None:
    return None if parts[0] is None else np.concatenate(parts)
