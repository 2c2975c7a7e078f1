"""Element-wise chains and Keras's own functions: fused, as a plain graph, and under XLA."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin import _native
from tf_plugin.elementwise import fuse

_FUNCTIONS = "gelu", "focal loss", "layer norm and gelu", "mish", "softmax"


class _Case(NamedTuple):
    function: Callable[..., tf.Tensor]
    inputs: Sequence[tf.Tensor]
    differentiated: int = 0  # How many of the first inputs get a gradient.
    weights: Sequence[tf.Variable] = ()
    upstream: tf.Tensor | None = None
    tolerance: float = 1e-4

    def contender(self, fused: bool = False, jit_compile: bool = False) -> Callable[[], Any]:
        function = fuse(self.function) if fused else self.function

        def run(inputs: Sequence[tf.Tensor], upstream: tf.Tensor | None) -> list[tf.Tensor]:
            sources = [*inputs[: self.differentiated], *self.weights]
            with tf.GradientTape() as tape:
                tape.watch(sources)
                result = function(*inputs)
            return [result, *(tape.gradient(result, sources, upstream) if sources else [])]

        traced = tf.function(run, jit_compile=jit_compile)
        return functools.partial(traced, self.inputs, self.upstream)

    def checked(self, ours: Callable[[], Any], *peers: Peer) -> Workload:
        for peer in peers:
            for results in zip(ours(), peer.run(), strict=True):
                mine, theirs = (np.asarray(tf.cast(result, tf.float32)) for result in results)
                np.testing.assert_allclose(mine, theirs, atol=self.tolerance * np.abs(mine).max())
        return Workload(ours, peers)


def _normal(*shapes: tuple[int, ...]) -> list[tf.Tensor]:
    rng = np.random.default_rng(0)
    return [tf.constant(rng.standard_normal(shape, np.float32)) for shape in shapes]


def _chain(first: tuple[int, ...], second: tuple[int, ...], backward: bool) -> _Case:
    def chain(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.tanh(tf.nn.relu(a + b) * a - 0.5) * tf.sigmoid(b)

    *inputs, upstream = _normal(first, second, first)
    return _Case(chain, inputs, 2 * backward, upstream=upstream)


def _keras_function(name: str, rows: int, dtype: tf.DType = tf.float32) -> _Case:
    """The sum of squares of the function's result, and its gradients."""
    x, other = (tf.cast(tensor, dtype) for tensor in _normal((rows, 512), (rows, 512)))
    norm = keras.layers.LayerNormalization()
    norm.build(x.shape)

    def loss(x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if name == "focal loss":
            y = keras.losses.binary_focal_crossentropy(labels, x, from_logits=True)
        elif name == "layer norm and gelu":
            y = keras.activations.gelu(norm(x))
        else:
            y = keras.activations.get(name)(x)
        return tf.reduce_sum(tf.square(tf.cast(y, tf.float32)))

    weights = [weight.value for weight in norm.weights] if "norm" in name else []
    tolerance = 1e-3 if dtype == tf.float32 else 3e-2
    return _Case(loss, [x, tf.cast(other > 0.5, dtype)], 1, weights, tolerance=tolerance)


def _steady(make: Callable[[], _Case], graph: float | None, xla: float | None) -> Workload:
    case = make()
    return case.checked(
        case.contender(fused=True),
        Peer("plain graph", case.contender(), graph),
        Peer("XLA", case.contender(jit_compile=True), xla),
    )


def _first_call(make: Callable[[], _Case]) -> Workload:
    case = make()

    def ours() -> Any:
        _native.libraries.kernels.TfPluginClearCodeCache()
        return case.contender(fused=True)()

    return case.checked(ours, Peer("XLA", lambda: case.contender(jit_compile=True)(), 1))


def _convolution(batch: int) -> Workload:
    layer, (x,) = keras.layers.Conv2D(64, 3, activation="relu"), _normal((batch, 56, 56, 16))
    layer.build(x.shape)
    case = _Case(lambda x: layer(x), [x])
    return case.checked(case.contender(fused=True), Peer("plain graph", case.contender(), 1))


def builders(scale: int) -> Builders:
    large, small, rows = (8_000_000 * scale,), (1000 * scale,), (8000 * scale, 1000)
    partial, millions = functools.partial, f"{8 * scale}M"
    against_xla = {name: partial(_keras_function, name, 4096 * scale) for name in _FUNCTIONS}
    against_xla["gelu in bfloat16"] = partial(_keras_function, "gelu", 4096 * scale, tf.bfloat16)
    against_xla[f"{millions}, forward"] = partial(_chain, large, large, False)
    others = {
        f"{millions}, forward and backward": partial(_chain, large, large, True),
        f"{millions} with a row, forward and backward": partial(_chain, rows, rows[1:], True),
        f"{1000 * scale:,}, forward": partial(_chain, small, small, False),
    }
    workloads = {
        **{
            name: partial(_steady, make, 2.5 if name.endswith("forward") else None, 1)
            for name, make in against_xla.items()
        },
        **{name: partial(_steady, make, None, None) for name, make in others.items()},
        **{
            f"first call of {name}": partial(_first_call, make)
            for name, make in against_xla.items()
        },
        "Conv2D with ReLU, inference": partial(_convolution, 16 * scale),
    }
    return {f"elementwise: {name}": build for name, build in workloads.items()}
