"""Fused Keras optimizers, beside PyTorch's and the same ones under XLA."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import torch
from keras import ops

from benchmarks.harness import Builders, Peer, Workload
from tests.optimizers.papers import AdEMAMix, Prodigy
from tf_plugin import _native
from tf_plugin.optimizers import PSGLD, Sampler, fuse

Shapes = Sequence[tuple[int, ...]]
Step = Callable[[], Any]

_RULES = "SGD", "RMSprop", "Adam", "AdamW", "Adadelta", "Adagrad", "Adamax", "Nadam", "Ftrl", "Lion"
_EMA = 0.99


@functools.cache
def _resnet(scale: int) -> Shapes:
    weights = keras.applications.ResNet50(weights=None).trainable_weights
    return [(*x.shape[:-1], x.shape[-1] * scale) for x in weights]


def _arrays(shapes: Shapes, seed: int) -> list[Any]:
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


class _Problem:
    def __init__(self, shapes: Shapes) -> None:
        self.shapes, self.gradients = shapes, list(map(tf.constant, _arrays(shapes, 1)))

    def stepping(self, optimizer: Any, mode: str = "graph") -> tuple[Step, list[Any]]:
        variables = list(map(keras.Variable, _arrays(self.shapes, 0)))
        optimizer.build(variables)

        # The gradients are captured, as they come from the graph in training.
        def step() -> None:
            optimizer.apply(self.gradients, variables)

        return step if mode == "eager" else tf.function(step, jit_compile=mode == "xla"), variables


def _agree(ours: tuple[Step, Any], *others: tuple[Step, Any]) -> list[Step]:
    for step, _ in (ours, *others):
        step()
        step()
    for _, variables in others:
        for mine, theirs in zip(ours[1], variables, strict=True):
            np.testing.assert_allclose(mine.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-4)
    return [step for step, _ in (ours, *others)]


def _pytorch(shapes: Shapes, with_options: bool) -> tuple[Step, list[Any]]:
    weights, gradients = ([*map(torch.from_numpy, _arrays(shapes, seed))] for seed in (0, 1))
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    optimizer = torch.optim.AdamW(weights, 1e-3, eps=1e-12, weight_decay=0.004, fused=True)
    averages = [weight.clone() for weight in weights] if with_options else []

    def step() -> None:
        if with_options:
            torch.nn.utils.clip_grad_norm_(weights, 1000.0, foreach=True)
        optimizer.step()
        if with_options:
            torch._foreach_lerp_(averages, weights, 1 - _EMA)

    return step, weights


def _adamw(scale: int, with_options: bool) -> Workload:
    problem = _Problem(_resnet(scale))
    options = {"global_clipnorm": 1000.0, "use_ema": True, "ema_momentum": _EMA}
    # The two libraries add epsilon in different places, so it is made too small to matter.
    make = functools.partial(
        keras.optimizers.AdamW, epsilon=1e-16, **options if with_options else {}
    )
    ours, pytorch, plain = _agree(
        problem.stepping(fuse(make())),
        _pytorch(problem.shapes, with_options),
        problem.stepping(make()),
    )
    return Workload(
        ours, [Peer("PyTorch", pytorch, 1.25 if with_options else 1), Peer("Keras", plain)]
    )


def _within_a_function(scale: int, steps: int = 8) -> Workload:
    """As in training, where the function that holds the step is handed its variables anyway."""
    problem = _Problem(_resnet(scale))
    step, variables = problem.stepping(fuse(keras.optimizers.AdamW(epsilon=1e-16)), "eager")
    theirs, weights = _pytorch(problem.shapes, with_options=False)
    several = tf.function(lambda: [step() for _ in range(steps)], autograph=False)
    ours, pytorch = _agree(
        (several, variables), (lambda: [theirs() for _ in range(steps)], weights)
    )
    return Workload(ours, [Peer("PyTorch", pytorch, 1)], rounds=5)


def _against_xla(name: str, scale: int) -> Workload:
    problem = _Problem(_resnet(scale))
    make = functools.partial(
        getattr(keras.optimizers, name), **{"momentum": 0.9} if name == "SGD" else {}
    )
    ours, compiled = _agree(problem.stepping(fuse(make())), problem.stepping(make(), "xla"))
    return Workload(ours, [Peer("Keras under XLA", compiled, 1.5)])


def _from_a_paper(make: Callable[[], Any], scale: int) -> Workload:
    problem = _Problem(_resnet(scale))
    ours, plain = _agree(problem.stepping(fuse(make())), problem.stepping(make()))
    return Workload(ours, [Peer("Keras", plain, 2)])


def _eager(size: int) -> Workload:
    problem = _Problem([(size,)] * 200)
    ours, plain = _agree(
        problem.stepping(fuse("adamw"), "eager"),
        problem.stepping(keras.optimizers.AdamW(), "eager"),
    )
    return Workload(ours, [Peer("Keras", plain, 10)])


def _first_step(scale: int) -> Workload:
    problem = _Problem(_resnet(scale))
    variables = list(map(keras.Variable, _arrays(problem.shapes, 0)))

    def first(make: Callable[[], Any]) -> None:
        _native.libraries.kernels.TfPluginClearCodeCache()
        optimizer = make()
        optimizer.build(variables)
        tf.function(lambda: optimizer.apply(problem.gradients, variables))()

    plain = functools.partial(first, keras.optimizers.AdamW)
    return Workload(
        functools.partial(first, lambda: fuse("adamw")), [Peer("Keras", plain, 1)], rounds=2
    )


class WrittenPSGLD(Sampler):
    def build(self, variables: Any) -> None:
        super().build(variables)
        self.mean_squares = self.add_optimizer_variables(variables, "mean_square")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        mean_square = self.mean_squares[self._get_variable_index(variable)]
        rho = ops.where(self.iterations == 0, 0.0, 0.99)
        self.assign(mean_square, rho * mean_square + (1 - rho) * ops.square(gradient))
        step = learning_rate / (1e-5 + ops.sqrt(mean_square))
        spread = ops.sqrt(step * (2 * self.current_temperature / self.data_size))
        self.assign_add(variable, spread * self.noise(variable) - step * gradient)


def _written_psgld(size: int) -> Workload:
    problem = _Problem([(size,)])
    settings: dict[str, Any] = {"learning_rate": 1e-3, "data_size": 60_000, "seed": 0}
    samplers = WrittenPSGLD(**settings), PSGLD(**settings, rho=0.99)
    ours, native = _agree(*map(problem.stepping, samplers))
    return Workload(ours, [Peer("ApplyPSGLD", native, 0.8)])


def _transformer(width: int) -> Workload:
    rng, layers = np.random.default_rng(0), keras.layers
    batch = rng.integers(0, 5000, (8, 32)), rng.integers(0, 10, 8)
    batches = tf.data.Dataset.from_tensors(batch).repeat(10)

    def fitting(optimizer: Any) -> tuple[Step, Any]:
        keras.utils.set_random_seed(0)
        tokens = keras.Input([32], dtype="int64")
        x = layers.Embedding(5000, width)(tokens)
        for _ in range(4):
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, width // 4)(x, x))
            x = layers.LayerNormalization()(
                x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x))
            )
        model = keras.Model(tokens, layers.Dense(10, "softmax")(layers.GlobalAveragePooling1D()(x)))
        model.compile(optimizer, "sparse_categorical_crossentropy")
        run = functools.partial(model.fit, batches, shuffle=False, verbose=0)
        return run, run().history["loss"]

    (ours, loss), (plain, expected) = map(fitting, [fuse("adamw"), keras.optimizers.AdamW()])
    np.testing.assert_allclose(loss, expected, rtol=0.02)  # Keras mishandles repeated tokens.
    return Workload(ours, [Peer("Keras", plain, 1)])


def builders(scale: int) -> Builders:
    partial, width = functools.partial, 4 * round(32 * scale**0.5)
    return {
        "Fused AdamW, ResNet-50": partial(_adamw, scale, False),
        "Fused AdamW, 8 steps in one function, ResNet-50": partial(_within_a_function, scale),
        "Fused AdamW with clipping and EMA, ResNet-50": partial(_adamw, scale, True),
        **{
            f"Fused rule {x}, ResNet-50": partial(_against_xla, x, scale) for x in (*_RULES, "Lamb")
        },
        "Fused AdEMAMix, ResNet-50": partial(_from_a_paper, AdEMAMix, scale),
        # With the default estimate, two steps would be too small for the check to see.
        "Fused Prodigy, ResNet-50": partial(_from_a_paper, partial(Prodigy, first_d=1e-3), scale),
        f"Fused AdamW, eagerly, 200 variables of {5000 * scale:,}": partial(_eager, 5000 * scale),
        "Fused AdamW, first step, ResNet-50": partial(_first_step, scale),
        f"Fused pSGLD as a Sampler, {10 * scale}M": partial(_written_psgld, 10**7 * scale),
        f"Fused AdamW, 10 steps of fit, transformer of width {width}": partial(_transformer, width),
    }
