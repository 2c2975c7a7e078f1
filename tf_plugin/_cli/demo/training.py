"""Trains the same network with chains of pSGLD, and with RMSprop."""

import math
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import accelerate, image, optimizers
from tf_plugin._cli.demo.data import CLASSES, Array, Digits

Predictor = Callable[[Array], Array]

# `python -m benchmarks.demo_settings` chose these, on a part of the training digits.
_SAMPLER_RATE, _BASELINE_RATE = 3e-3, 1e-3
_TEMPERATURE, _CHAINS = 0.01, 3
_SEED_STRIDE = 1_000_003  # So that runs with nearby seeds share no chain.
_BATCH = 64
_PREDICT_BATCH = 1024
_SAMPLES = 20
_STEPS_PER_CALL = 10
_TURNS = 15
_MOST_TURN = math.radians(10)
_MOST_SHIFT = 1.0


def _network(digits: Digits, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    return keras.Sequential(
        [
            keras.Input(digits.x_train.shape[1:]),
            keras.layers.Conv2D(16, 5, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ]
    )


def _augment(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    count = tf.shape(x)[0]
    angles = tf.random.uniform([count], -_MOST_TURN, _MOST_TURN)
    shifts = tf.random.uniform([count, 2], -_MOST_SHIFT, _MOST_SHIFT)
    turn = image.angles_to_projective_transforms(angles, x.shape[1], x.shape[2])
    shift = image.translations_to_projective_transforms(shifts)
    return image.transform(x, image.compose_transforms([turn, shift]), "bilinear"), y


class _Progress(keras.callbacks.Callback):
    """Redraws one line on a terminal, and writes a few lines anywhere else."""

    def __init__(self, name: str, epochs: int) -> None:
        super().__init__()
        self._name, self._epochs, self._start = name, epochs, time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        done = epoch + 1
        line = (
            f"{self._name:<8} epoch {done:>3}/{self._epochs}  loss {logs['loss']:.4f}"
            f"  {time.monotonic() - self._start:3.0f} s"
        )
        if sys.stdout.isatty():
            print(f"\r{line}", end="\n" if done == self._epochs else "", flush=True)
        elif done == self._epochs or done % math.ceil(self._epochs / 6) == 0:
            print(line, flush=True)


def _steps_per_epoch(digits: Digits) -> int:
    return _STEPS_PER_CALL * math.ceil(len(digits.y_train) / (_BATCH * _STEPS_PER_CALL))


def _sampler(digits: Digits, rate: float, temperature: float) -> optimizers.PSGLD:
    size = len(digits.y_train)
    return optimizers.PSGLD(rate, data_size=size, temperature=temperature, prior_stddev=1.0)


def _compile(model: keras.Model, optimizer: Any) -> None:
    # With XLA on, a machine with a GPU would not use the native kernels.
    model.compile(
        optimizer,
        "sparse_categorical_crossentropy",
        jit_compile=False,
        steps_per_execution=_STEPS_PER_CALL,
    )


def gain_of_accelerating(digits: Digits) -> float:
    """The time of plain Keras's steps over that of accelerated ones. The two take turns."""
    batch = digits.x_train[:_BATCH], digits.y_train[:_BATCH]
    batches = iter(tf.data.Dataset.from_tensors(batch).repeat())
    models = [accelerate(_network(digits, 0), enabled) for enabled in (False, True)]
    for model in models:
        _compile(model, _sampler(digits, _SAMPLER_RATE, _TEMPERATURE))
        model.optimizer.build(model.trainable_weights)
        model.make_train_function()

    def seconds(model: keras.Model) -> float:
        return timeit.timeit(lambda: model.train_function(batches), number=1)

    return statistics.median(seconds(models[0]) / seconds(models[1]) for _ in range(_TURNS))


def _fit(
    name: str, model: keras.Model, optimizer: Any, digits: Digits, epochs: int, *callbacks: Any
) -> None:
    batches = tf.data.Dataset.from_tensor_slices((digits.x_train, digits.y_train))
    # The dataset repeats, so that the pipeline is not started anew for each epoch.
    batches = batches.shuffle(len(digits.y_train)).repeat().batch(_BATCH, drop_remainder=True)
    _compile(model, optimizer)
    model.fit(
        batches.map(_augment).prefetch(2),
        epochs=epochs,
        steps_per_epoch=_steps_per_epoch(digits),
        shuffle=False,
        verbose=0,
        callbacks=[_Progress(name, epochs), *callbacks],
    )


def sample_posterior(
    digits: Digits,
    epochs: int,
    seed: int,
    rate: float = _SAMPLER_RATE,
    temperature: float = _TEMPERATURE,
    chains: int = _CHAINS,
) -> Predictor:
    steps, kept = epochs * _steps_per_epoch(digits), []
    for chain in range(chains):
        model = accelerate(_network(digits, (seed + chain * _SEED_STRIDE) % 2**32))
        kept.append(optimizers.PosteriorSamples(steps // 2, thin=max(steps // 2 // _SAMPLES, 1)))
        sampler = _sampler(digits, rate, temperature)
        _fit(f"pSGLD {chain + 1}", model, sampler, digits, epochs, kept[-1])
    print(f"Kept {sum(map(len, kept))} posterior samples at temperature {temperature}")
    return lambda x: np.mean([each.predict(x, batch_size=_PREDICT_BATCH).mean for each in kept], 0)


def train_baseline(
    digits: Digits, epochs: int, seed: int, rate: float = _BASELINE_RATE
) -> Predictor:
    model = _network(digits, seed)
    _fit("RMSprop", model, keras.optimizers.RMSprop(rate), digits, epochs)
    return lambda x: model.predict(x, batch_size=_PREDICT_BATCH, verbose=0)
