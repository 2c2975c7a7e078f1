"""What an override costs in a train step."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin import gradients


def _relu_rule(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    """The stock gradient, so that only the mechanism is timed."""
    return gradients.original(op, upstream)


def _network(kind: str) -> keras.Model:
    keras.utils.set_random_seed(0)
    if kind == "dense":
        hidden = [keras.layers.Flatten(), *(keras.layers.Dense(400, "relu") for _ in range(2))]
    else:
        convolutions = [keras.layers.Conv2D(n, 3, 2, activation="relu") for n in (32, 64)]
        hidden = [*convolutions, keras.layers.Flatten()]
    return keras.Sequential([keras.Input([28, 28, 1]), *hidden, keras.layers.Dense(10, "softmax")])


def _train_step(kind: str, batch: int) -> Workload:
    rng = np.random.default_rng(0)
    data = (
        tf.constant(rng.random((batch, 28, 28, 1), np.float32)),
        tf.constant(rng.integers(0, 10, batch)),
    )

    def stepping(scope: Callable[[], Any]) -> tuple[Callable[[], object], keras.Model]:
        model, optimizer = _network(kind), keras.optimizers.SGD(1e-3)

        # The batch size is unknown, as in `fit`, so the rule's shapes are checked at run time.
        @tf.function(input_signature=[tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in data])
        def step(x: tf.Tensor, y: tf.Tensor) -> None:
            with tf.GradientTape() as tape, scope():
                loss = keras.losses.SparseCategoricalCrossentropy()(y, model(x))
            variables = model.trainable_variables
            optimizer.apply(tape.gradient(loss, variables), variables)

        step(*data)
        return functools.partial(step, *data), model

    ours, overridden = stepping(lambda: gradients.override({"Relu": _relu_rule}))
    plain, model = stepping(contextlib.nullcontext)
    for actual, expected in zip(overridden.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-7)
    return Workload(ours, [Peer("without the override", plain, 1 / 1.05)])


def builders(scale: int) -> Builders:
    return {
        f"override of Relu, train step of a {kind} network, batch {100 * scale}": functools.partial(
            _train_step, kind, 100 * scale
        )
        for kind in ("dense", "convolutional")
    }
