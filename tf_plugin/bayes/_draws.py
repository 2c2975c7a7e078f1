"""The weights of every draw, and the model's results with each of them."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes import _data
from tf_plugin.bayes._heads import Heads
from tf_plugin.bayes._likelihoods import Array
from tf_plugin.bayes._network import TRACING, Network, traced

_CHUNK_ELEMENTS = 2**23  # Bounds the memory of all draws' outputs on one run of rows.


class Chunk(NamedTuple):
    """Results on a run of rows. Lists have an entry for each output."""

    values: list[Array]  # [chains * draws, rows, ...]
    masks: list[Array | None]
    targets: list[Array] | None
    log_likelihoods: Array | None  # [chains * draws, rows]


@dataclasses.dataclass
class Draws:
    """Each array is `[chains, draws, ...]`."""

    network: Network
    likelihood: Any
    weights: list[Array]
    noises: dict[int, Array]
    input_specs: Any = None  # Those of the first inputs that it met.

    def __post_init__(self) -> None:
        self.shape: tuple[int, int] = self.weights[0].shape[:2]
        self.count = math.prod(self.shape)
        self._pooled = keras.tree.map_structure(
            lambda x: tf.constant(self.pooled(x)), (self.weights, self.noises)
        )
        self._heads: Heads | None = None
        variables = zip(self.network.varying, self.network.variables, strict=True)
        self._trained = [place for place, variable in variables if variable.trainable]
        self._run = traced(self._for_each_draw)

    def trained(self) -> dict[int, Array]:
        """By place in the model's weights. Pooled chains also vary in statistics, left out here."""
        weights = dict(zip(self.network.varying, self.weights, strict=True))
        return {place: weights[place] for place in self._trained or weights}

    def pooled(self, values: Array) -> Array:
        return values.reshape(self.count, *values.shape[2:])

    def by_chain(self, values: Array) -> Array:
        return values.reshape(*self.shape, *values.shape[1:])

    def noise(self, index: int, rank: int) -> Array | None:
        """A Gaussian output's deviations, shaped to go with its `[draws, rows, ...]` values."""
        noises = {key: self.pooled(value) for key, value in self.noises.items()}
        if (noise := self.heads.noise(index, noises)) is None:
            return None
        noise = np.asarray(noise, np.float64)
        return noise.reshape(len(noise), *[1] * (rank - 2), -1) if noise.ndim else noise

    @property
    def heads(self) -> Heads:
        if self._heads is None:
            self.meet(_example_of(self.inputs()))
        assert self._heads is not None
        return self._heads

    def inputs(self) -> Any:
        """The shapes and types that the model takes."""
        if self.input_specs is not None:
            return self.input_specs
        model = self.network.model
        if not getattr(model, "inputs", None):
            raise ValueError("The model's inputs are not known yet. Call `predict` first.")
        symbolic = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return keras.tree.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), symbolic)

    def meet(self, inputs: Any) -> None:
        """A subclassed model shows its outputs only when it is called."""
        if self._heads is None:
            if not getattr(self.network.model, "inputs", None):
                self.input_specs = keras.tree.map_structure(
                    lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), inputs
                )
            features = self.network.features(_data.rows_of(inputs, slice(2)))
            with TRACING:
                structure = self.network.call(self._first_weights(), features)
            self._heads = Heads(self.network.model, structure, self.likelihood)

    def read(self, x: Any, y: Any = None, *, scores: bool = False) -> Iterator[Chunk]:
        for inputs, targets in _data.batches(x, y):
            if scores and targets is None:
                raise ValueError("`y` is missing. A `tf.data` set must hold pairs of `x` and `y`.")
            self.meet(inputs)
            yield from self.chunks(self.network.features(inputs), targets if scores else None)

    def chunks(self, features: Any, y: Any) -> Iterator[Chunk]:
        with TRACING:
            first = self.network.outputs(self._first_weights(), _data.rows_of(features, slice(2)))
        self.heads.check_outputs(first)
        targets = None if y is None else self.heads.targets(y, first)
        width = sum(math.prod(output.value.shape[1:]) for output in first)
        size = max(_CHUNK_ELEMENTS // (self.count * width), 1)
        for start in range(0, _data.count(features), size):
            own = _data.rows_of((features, targets), slice(start, start + size))
            results = self._run(self._pooled, *own)
            values, masks, own_targets, terms = keras.tree.map_structure(
                lambda x: None if x is None else x.numpy(), (*results[:2], own[1], results[2])
            )
            yield Chunk(list(values), list(masks), own_targets, terms)

    def _first_weights(self) -> list[Array]:
        return [weight[0, 0] for weight in self.weights]

    def _for_each_draw(self, pooled: Any, features: Any, targets: Any) -> tuple[Any, ...]:
        def results(draw: Any) -> list[tf.Tensor]:
            outputs = self.network.outputs(draw[0], features)
            values = [output.value for output in outputs]
            if targets is None:
                return values
            return [*values, self.heads.log_likelihood(targets, outputs, draw[1])]

        # No mask depends on a weight, and unused outputs are not computed.
        masks = [x.mask for x in self.network.outputs([w[0] for w in pooled[0]], features)]
        signature = [self.network.dtype] * (len(masks) + (targets is not None))
        found = tf.map_fn(
            lambda i: results(keras.tree.map_structure(lambda x: x[i], pooled)),
            tf.range(self.count),
            fn_output_signature=signature,
            parallel_iterations=1,
        )
        return found[: len(masks)], masks, None if targets is None else found[-1]


def _example_of(specs: Any) -> Any:
    return keras.tree.map_structure(
        lambda spec: tf.zeros([size or 1 for size in spec.shape], spec.dtype), specs
    )
