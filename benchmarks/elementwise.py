"""Element-wise chains and Keras's own functions: fused, as a plain graph, and under XLA."""

import functools
from collections.abc import Callable
from typing import Any

import keras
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


def _layer_norm_then_gelu(width: int) -> tuple[Callable[..., Any], list[Any]]:
    norm = keras.layers.LayerNormalization()
    norm.build((None, width))
    return lambda x: keras.activations.gelu(norm(x)), [weight.value for weight in norm.weights]


def _focal_loss(x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return keras.losses.binary_focal_crossentropy(labels, x, from_logits=True)


def _keras_function(name: str, rows: int, dtype: tf.DType = tf.float32) -> Workload:
    """The sum of squares of the function's result, and its gradients."""
    rng = np.random.default_rng(0)
    inputs = [tf.cast(rng.standard_normal((rows, 512)), dtype)]
    weights: list[tf.Variable] = []
    if name == "focal loss":
        function = _focal_loss
        inputs.append(tf.cast(rng.random((rows, 512)) < 0.3, dtype))
    elif name == "layer norm and gelu":
        function, weights = _layer_norm_then_gelu(512)
    else:
        function = keras.activations.get(name)

    def loss(*inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(tf.cast(function(*inputs), tf.float32)))

    def contender(loss: Callable[..., Any], jit_compile: bool = False) -> Callable[[], Any]:
        def run(x: tf.Tensor, *rest: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(x)
                result = loss(x, *rest)
            return [result, *tape.gradient(result, [x, *weights])]

        return functools.partial(tf.function(run, jit_compile=jit_compile), *inputs)

    ours, graph, xla = contender(fuse(loss)), contender(loss), contender(loss, True)
    for peer in (graph, xla):
        for results in zip(ours(), peer(), strict=True):
            mine, theirs = (np.asarray(result, np.float32) for result in results)
            tolerance = 1e-3 if dtype == tf.float32 else 3e-2
            np.testing.assert_allclose(mine, theirs, atol=tolerance * np.abs(mine).max())
    return Workload(ours, [Peer("plain graph", graph), Peer("XLA", xla, 1)])


def builders(scale: int) -> Builders:
    large, small, rows = (8_000_000 * scale,), (1000 * scale,), (8000 * scale, 1000)
    functions = "gelu", "focal loss", "layer norm and gelu", "mish", "softmax"
    return {
        **{
            f"elementwise: {name}": functools.partial(_keras_function, name, 4096 * scale)
            for name in functions
        },
        "elementwise: gelu in bfloat16": lambda: _keras_function("gelu", 4096 * scale, tf.bfloat16),
        f"elementwise: {8 * scale}M, forward": lambda: _workload([large, large], False, (2.5, 1)),
        f"elementwise: {8 * scale}M, forward and backward": lambda: _workload([large, large], True),
        f"elementwise: {8 * scale}M with a row, forward and backward": lambda: _workload(
            [rows, rows[1:]], True
        ),
        f"elementwise: {1000 * scale:,}, forward": lambda: _workload([small, small], False),
    }
