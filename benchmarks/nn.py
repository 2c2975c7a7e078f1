"""Single products, attention and chains, beside TensorFlow and PyTorch."""

import functools
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
import torch

import tf_plugin
from benchmarks.harness import Builders, Peer, Workload
from tf_plugin import bayes, nn, raw_ops
from tf_plugin.bayes._problem import _network


def _normal(*shapes: tuple[int, ...]) -> list[Any]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def _product(rows: int, depth: int, columns: int) -> Workload:
    arrays = _normal((rows, depth), (depth, columns))
    (x, weights), absent = map(tf.constant, arrays), tf.constant([])
    ours = functools.partial(
        raw_ops.FastDense, x=x, weights=weights, scale=absent, bias=absent, residual=absent
    )
    np.testing.assert_allclose(ours(), arrays[0] @ arrays[1], atol=1e-3)
    pytorch = functools.partial(torch.mm, *map(torch.from_numpy, arrays))
    return Workload(ours, [Peer("tf.matmul", lambda: x @ weights), Peer("PyTorch", pytorch, 1)])


def _both_passes(attend: Callable[..., Any], arrays: list[Any]) -> Callable[[], Any]:
    @tf.function
    def run(inputs: list[tf.Tensor], upstream: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = attend(*inputs, is_causal=True)
        return tape.gradient(output, inputs, upstream)

    *inputs, upstream = map(tf.constant, arrays)
    return functools.partial(run, inputs, upstream)


def _attention(batch: int, length: int, with_keras: bool = True) -> Workload:
    arrays = _normal(*[(batch, length, 8, 64)] * 4)
    *inputs, upstream = (torch.from_numpy(x).transpose(1, 2).contiguous() for x in arrays)
    inputs = [x.requires_grad_() for x in inputs]

    def pytorch() -> Any:
        query, key, value = inputs
        output = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return torch.autograd.grad(output, inputs, upstream)

    ours = _both_passes(nn.attention, arrays)
    for own, theirs in zip(ours(), pytorch(), strict=True):
        np.testing.assert_allclose(own, theirs.transpose(1, 2), atol=1e-3)
    peers = [Peer("PyTorch", pytorch, 1.1)]
    if with_keras:
        peers.append(Peer("Keras", _both_passes(keras.ops.dot_product_attention, arrays), 2.5))
    return Workload(ours, peers, rounds=7 if with_keras else 1)


def _sampling() -> Workload:
    layers = keras.layers
    stages = [layers.Conv2D(8, 3, activation="relu"), layers.MaxPool2D()]
    stages += [layers.Conv2D(16, 3, activation="relu"), layers.MaxPool2D()]
    head = layers.Flatten(), layers.Dense(10, "softmax")
    model = keras.Sequential([keras.Input([28, 28, 1]), *stages, *head])
    x, y = _normal((512, 28, 28, 1))[0], np.arange(512) % 10

    def sample(accelerate: Callable[[Any], Any]) -> None:
        with mock.patch.object(_network, "accelerate", accelerate), warnings.catch_warnings():
            warnings.simplefilter("ignore", bayes.ConvergenceWarning)
            bayes.sample(
                model, x, y, "categorical", warmup=300, steps=300, draws=10, seed=0, verbose=False
            )

    plain = Peer("TensorFlow's ops", lambda: sample(lambda twin: twin))
    return Workload(lambda: sample(tf_plugin.accelerate), [plain], rounds=1)


def builders(scale: int) -> Builders:
    products = (1024, 256, 1024), (1024, 256, 16000), (256, 256, 256), (64, 3136, 512)
    return {
        **{
            f"product {m * scale}x{k}x{n}": functools.partial(_product, m * scale, k, n)
            for m, k, n in products
        },
        "bayes.sample on a small convolutional network": _sampling,
        "causal attention, length 1024": functools.partial(_attention, 2 * scale, 1024),
        **{
            f"causal attention, length {n}": functools.partial(_attention, 2, n, with_keras=False)
            for n in (2048, 4096, 8192)
        },
    }
