"""Trains a small convolutional network on digits, and draws what makes it choose each class.

    python examples/guided_backprop.py [mnist.npz]

Without a file it uses scikit-learn's digits, enlarged. It needs the `demo` extra.
"""

import argparse
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from sklearn import datasets

from tf_plugin import gradients


def load(path: Path | None) -> tuple[Any, Any]:
    if path is None:
        digits = datasets.load_digits()
        return tf.image.resize(digits.images[..., None] / 16, [28, 28]).numpy(), digits.target
    with np.load(path) as data:
        return np.float32(data["x_train"][..., None]) / 255, data["y_train"]


def train(images: Any, labels: Any, steps: int) -> keras.Model:
    layers = [
        keras.layers.Conv2D(n, 3, s, activation="relu") for n, s in [(16, 1), (32, 2), (32, 2)]
    ]
    head = [keras.layers.Flatten(), keras.layers.Dense(64, "relu"), keras.layers.Dense(10)]
    model = keras.Sequential([keras.Input(images.shape[1:]), *layers, *head])
    model.compile(
        "adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    batches = tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(2000).batch(32).repeat()
    model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=2)
    return model


def saliency(model: keras.Model, images: tf.Tensor) -> Any:
    """The gradient of each image's highest score."""
    with tf.GradientTape() as tape:
        tape.watch(images)
        scores = tf.reduce_max(model(images), axis=1)
    return tape.gradient(scores, images).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="as keras.datasets.mnist downloads it")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("guided_backprop.png"))
    arguments = parser.parse_args()
    try:
        images, labels = load(arguments.data)
    except (OSError, KeyError, ValueError, TypeError) as error:
        parser.error(f"{arguments.data} is not Keras's mnist.npz: {error}")

    keras.utils.set_random_seed(0)
    model = train(images, labels, arguments.steps)
    shown = tf.constant(images[np.unique(labels, return_index=True)[1]])
    rows = {
        "digit": shown.numpy(),
        "gradient": saliency(model, shown),
        "guided": saliency(gradients.guided_backprop(model), shown),
    }
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for row, (name, pictures) in zip(figure.subplots(3, len(shown)), rows.items(), strict=True):
        for axes, picture in zip(row, pictures[..., 0], strict=True):
            limit = np.abs(picture).max()
            colours = {"cmap": "gray_r"} if name == "digit" else {"cmap": "RdBu_r", "vmin": -limit}
            axes.imshow(picture, vmax=limit, **colours)
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(name)
    figure.savefig(arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
