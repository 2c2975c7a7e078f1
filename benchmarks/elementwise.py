"""A chain of element-wise ops: fused, as a plain graph, and under XLA."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin.elementwise import fuse


def _chain(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.tanh(tf.nn.relu(a + b) * a - 0.5) * tf.sigmoid(b)


def _workload(
    shapes: list[tuple[int, ...]], backward: bool, targets: tuple[float | None, ...] = (None, None)
) -> Workload:
    rng = np.random.default_rng(0)
    a, b, upstream = (
        tf.constant(rng.standard_normal(shape, np.float32)) for shape in (*shapes, shapes[0])
    )

    def contender(function: Callable[..., Any], jit_compile: bool = False) -> Callable[[], Any]:
        def run(a: tf.Tensor, b: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch([a, b] if backward else [])
                result = function(a, b)
            return [result, *(tape.gradient(result, [a, b], upstream) if backward else [])]

        return functools.partial(tf.function(run, jit_compile=jit_compile), a, b, upstream)

    ours, graph, xla = contender(fuse(_chain)), contender(_chain), contender(_chain, True)
    for peer in (graph, xla):
        for mine, theirs in zip(ours(), peer(), strict=True):
            np.testing.assert_allclose(mine, theirs, atol=1e-4 * np.abs(mine).max())
    return Workload(ours, [Peer("plain graph", graph, targets[0]), Peer("XLA", xla, targets[1])])


def builders(scale: int) -> Builders:
    large, small, rows = (8_000_000 * scale,), (1000 * scale,), (8000 * scale, 1000)
    return {
        f"elementwise: {8 * scale}M, forward": lambda: _workload([large, large], False, (2.5, 1)),
        f"elementwise: {8 * scale}M, forward and backward": lambda: _workload([large, large], True),
        f"elementwise: {8 * scale}M with a row, forward and backward": lambda: _workload(
            [rows, rows[1:]], True
        ),
        f"elementwise: {1000 * scale:,}, forward": lambda: _workload([small, small], False),
    }
