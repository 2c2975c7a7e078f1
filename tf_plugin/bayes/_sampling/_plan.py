"""Chooses the batches and the length of a run from the sizes of the model and of the data.

Nothing here reads a clock, so that a seed gives the same draws on a busy machine.
"""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin.bayes._problem._density import Density
from tf_plugin.bayes._sampling import _metric

_CHEAP_STEP = 4e6  # Multiplications in the forward pass, or about a millisecond for a step.
_CHEAP_CHAIN = 6e10
_LEAST_BATCH = 64
_LEAST_STEPS, _MOST_STEPS, _LEAST_EPOCHS = 3_000, 60_000, 20
_TINY, _MOST_DENSE = 32, 700  # Sampled numbers.
_DRAW_BYTES = 2**28
_HEATING = 0.05  # The most by which the noise of gradients may raise the temperature.
_FRICTION = 0.01
_STABLE = 1.0


@dataclasses.dataclass(frozen=True)
class Plan:
    """Counts of steps and draws are for each chain."""

    chains: int
    batch_size: int
    warmup: int
    draws: int
    thin: int
    is_dense: bool
    compiles: bool

    @property
    def steps_per_call(self) -> int:
        """The most in one call of the graph, which is given the rows of all of them."""
        return min(max(2**19 // self.batch_size, 10), 100 if self.is_dense else 500)

    @property
    def metric(self) -> _metric.Metric:
        return _metric.Dense if self.is_dense else _metric.Diagonal

    @property
    def climb(self) -> int:
        """The steps of Adam that start the warm-up. With a dense factor, the chain needs none."""
        return 0 if self.is_dense else self.warmup // 3

    @property
    def total(self) -> int:
        return self.warmup + self.draws * self.thin

    def step_and_friction(self, size: int) -> tuple[float, float]:
        if self.is_dense:
            return 0.5, 0.4
        # Once tuned, no curvature exceeds the root of `size`, and noise heats by step^4/4 friction.
        return min(_STABLE * size**-0.25, (4 * _FRICTION * _HEATING) ** 0.25), _FRICTION

    def windows(self, size: int) -> dict[int, bool]:
        """The steps after which the factor is adjusted, and whether each is an early one."""
        length = self.warmup - self.climb
        if self.is_dense:
            early = np.linspace(0, length * 0.15, 31)[1:]
            count = int(np.clip(length * 0.85 / max(100, 2 * size), 1, 25))
            late = np.linspace(early[-1], length, count + 1)[1:]
        else:
            early = np.linspace(0, length * 0.1, 31)[1:]
            late = np.geomspace(early[-1], length, 11)[1:]
        ends = {self.climb + round(end): end in early for end in (*early, *late)}
        return {end: is_early for end, is_early in ends.items() if end > self.climb}


def choose(
    density: Density,
    graph: tf.Graph,
    chains: int,
    batch_size: int | None,
    warmup: int | None,
    steps: int | None,
    draws: int | None,
    jit_compile: bool | None,
) -> Plan:
    """`graph` is the model's sampled part, traced for one row."""
    rows, size = density.rows, density.size
    work = _work(graph, density)
    if batch_size is None:
        batch_size = max(int(_CHEAP_STEP / work), _LEAST_BATCH)
        batch_size = rows if batch_size >= rows else 2 ** int(math.log2(batch_size))
    batch_size = min(batch_size, rows)
    is_dense = size <= _TINY or (size <= _MOST_DENSE and is_linear(density))
    if is_dense:
        # A chain can start as many deviations from the mode as the root of the number of rows.
        usual_warmup = max(3_000, 20 * size, int(10 * math.sqrt(rows / density.temperature)))
        usual_warmup, usual_steps = min(usual_warmup, _MOST_STEPS), 5_000
    else:
        total = min(max(int(_CHEAP_CHAIN / (work * batch_size)), _LEAST_STEPS), _MOST_STEPS)
        usual_warmup = usual_steps = max(total, _LEAST_EPOCHS * rows // batch_size) // 2
    steps = steps or usual_steps
    if draws is None:
        fitting = _DRAW_BYTES // (chains * size * density.network.dtype.size)
        # With fewer than 500, chains that mix well would often fail the checks by chance.
        draws = min(500 if is_dense else 250, max(fitting, 10), steps)
    if jit_compile is None:
        jit_compile = _suits_xla(graph, density)
    thin = math.ceil(steps / draws)
    return Plan(chains, batch_size, warmup or usual_warmup, draws, thin, is_dense, jit_compile)


def is_linear(density: Density) -> bool:
    sampled = set(map(id, density.network.variables))
    layers = [
        layer
        for layer in density.network.head._flatten_layers()
        if any(id(weight) in sampled for weight in layer._trainable_variables)
    ]
    only_dense = all(isinstance(layer, keras.layers.Dense) for layer in layers)
    return only_dense and len(layers) <= len(density.heads.names)


def _work(graph: tf.Graph, density: Density) -> float:
    """Roughly the multiplications for one row."""
    work = 1.0
    lengths = [x.shape[1] for x in keras.tree.flatten(density.data[0]) if x.shape.rank > 1]
    # What the prior does to the weights is done once for a whole batch.
    from_row = {
        tensor.op for tensor in graph.inputs[1 : len(graph.inputs) - len(graph.internal_captures)]
    }
    for op in graph.get_operations():
        if not any(tensor.op in from_row for tensor in op.inputs):
            continue
        from_row.add(op)
        if op.type.endswith(("While", "PartitionedCall")):  # Such as a recurrent layer's loop.
            work += density.size * (max(lengths, default=1) if "While" in op.type else 1)
        elif op.outputs and op.type not in ("Cast", "Identity", "Reshape"):
            work += _elements(op.outputs[0]) * _terms(op)
    return work


def _terms(op: Any) -> float:
    if "MatMul" in op.type or op.type == "Einsum":
        return op.inputs[0].shape[-1] or 1
    if "Conv" in op.type and len(op.inputs) == 2:
        return _elements(op.inputs[1]) / (op.outputs[0].shape[-1] or 1)
    return 1


def _elements(tensor: tf.Tensor) -> int:
    return math.prod(size or 1 for size in tensor.shape) if tensor.shape.rank else 1


def _suits_xla(graph: tf.Graph, density: Density) -> bool:
    if not all(layer.supports_jit for layer in density.network.head._flatten_layers()):
        return False
    operations = graph.get_operations()
    if any(x.dtype == tf.string for op in operations for x in op.outputs):
        return False
    if any("PyFunc" in op.type for op in operations):
        return False
    # On a CPU, XLA's convolutions are slower than TensorFlow's.
    has_gpu = bool(tf.config.list_logical_devices("GPU"))
    return has_gpu or not any("Conv" in op.type for op in operations)
