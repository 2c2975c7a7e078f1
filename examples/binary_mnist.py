"""Trains a network whose hidden activations are 0 or 1, saves it, and resumes in a new process.

    python examples/binary_mnist.py mnist.npz

The activation is an ordinary compare and cast. Its gradient comes from an override.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import gradients


@keras.saving.register_keras_serializable("binary_mnist")
def step(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x > 0, x.dtype)


@keras.saving.register_keras_serializable("binary_mnist")
def straight_through(op: Any, upstream: tf.Tensor) -> list[Any]:
    x, threshold = op.inputs
    return [tf.where(tf.abs(x - threshold) <= 1, upstream, 0), None]


def new_network() -> keras.Model:
    layers = [keras.Input([784])]
    for name in ("first", "second"):
        layers += [
            keras.layers.Dense(512, use_bias=False, name=name),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.Activation(step),
        ]
    return keras.Sequential([*layers, keras.layers.Dense(10, "softmax", name="output")])


def gradient_norms(model: keras.Model, x: Any, y: Any) -> str:
    kernels = [weight for weight in model.trainable_weights if weight.name == "kernel"]
    with tf.GradientTape() as tape:
        loss = keras.losses.SparseCategoricalCrossentropy()(y, model(x))
    norms = ("none" if g is None else f"{tf.norm(g):.3f}" for g in tape.gradient(loss, kernels))
    names = (kernel.path.split("/")[-2] for kernel in kernels)
    return ", ".join(f"{name} {norm}" for name, norm in zip(names, norms, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the file that keras.datasets.mnist downloads")
    parser.add_argument("--epochs", type=int, default=3, help="in each process")
    parser.add_argument("--model", type=Path, default=Path("binary_mnist.keras"))
    parser.add_argument("--resume", action="store_true", help="go on training the saved model")
    arguments = parser.parse_args()
    try:
        with np.load(arguments.data) as data:
            x, x_test = (np.float32(data[k]).reshape(-1, 784) / 255 for k in ("x_train", "x_test"))
            y, y_test = data["y_train"], data["y_test"]
    except (OSError, KeyError, ValueError, TypeError) as error:
        parser.error(f"{arguments.data} is not Keras's mnist.npz: {error}")

    keras.utils.set_random_seed(int(arguments.resume))
    if arguments.resume:
        model = keras.saving.load_model(arguments.model)
    else:
        network = new_network()
        model = gradients.with_overrides(network, {"Greater": straight_through})
        print("gradient norms without the override:", gradient_norms(network, x[:100], y[:100]))
        print("gradient norms with the override:   ", gradient_norms(model, x[:100], y[:100]))
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x, y, batch_size=100, epochs=arguments.epochs, verbose=2)
    accuracy = model.evaluate(x_test, y_test, batch_size=1000, verbose=0)[1]
    print(
        f"test accuracy after {model.optimizer.iterations.numpy()} steps: {accuracy:.2%}",
        flush=True,
    )
    model.save(arguments.model)
    if not arguments.resume:
        subprocess.run([sys.executable, *sys.argv, "--resume"], check=True)


if __name__ == "__main__":
    main()
