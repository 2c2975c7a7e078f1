"""Aligns two photographs by gradient descent on a homography, and draws the result.

    python examples/register_photos.py FIXED MOVING

Without files it uses scikit-learn's sample photograph (by Daniel Buechele, CC BY 2.0) and a tilted,
darker, noisy view of it made by Pillow. It needs the `demo` extra.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from sklearn import datasets

from tf_plugin import image

SAMPLE_VIEW = (0.86, 0.13, 25, -0.1, 0.92, 45, -1.2e-4, 1e-4)
LEVEL_WIDTHS = (32, 64, 128, 256, 512)


def read(path: Path) -> tf.Tensor:
    with Image.open(path) as photo:
        return tf.constant(
            np.asarray(ImageOps.exif_transpose(photo).convert("RGB")) / 255, tf.float32
        )


def sample_pair() -> tuple[tf.Tensor, tf.Tensor]:
    photo = Image.fromarray(datasets.load_sample_image("china.jpg"))
    view = photo.transform(
        photo.size, Image.Transform.PERSPECTIVE, SAMPLE_VIEW, Image.Resampling.BICUBIC
    )
    noise = np.random.default_rng(0).normal(0, 5, (photo.height, photo.width, 3))
    moving = np.clip(0.8 * np.asarray(view) + noise, 0, 255)
    return tf.constant(np.asarray(photo) / 255, tf.float32), tf.constant(moving / 255, tf.float32)


def in_pixels(change: tf.Tensor, fixed: tf.Tensor, moving: tf.Tensor) -> tf.Tensor:
    """The transform for a change to the identity, made where each image spans -1 to 1."""

    def from_unit(photo: tf.Tensor) -> list[float]:
        height, width = photo.shape[:2]
        return [width / 2, 0, (width - 1) / 2, 0, height / 2, (height - 1) / 2, 0, 0]

    unit = change + tf.constant([1.0, 0, 0, 0, 1, 0, 0, 0])
    return image.compose_transforms(
        [from_unit(moving), unit, image.invert_transforms(from_unit(fixed))]
    )


def mismatch(change: tf.Tensor, fixed: tf.Tensor, moving: tf.Tensor) -> tf.Tensor:
    """One less the correlation where the two overlap, which ignores exposure."""
    transform = in_pixels(change, fixed, moving)
    warped = image.transform(moving, transform, "bilinear", "nearest", fixed.shape[:2])
    overlap = image.transform(tf.ones_like(moving), transform, output_shape=fixed.shape[:2])
    a, b = (
        overlap * (x - tf.reduce_sum(x * overlap) / tf.reduce_sum(overlap)) for x in (fixed, warped)
    )
    return 1 - tf.reduce_sum(a * b) / (tf.norm(a) * tf.norm(b))


def descend(change: tf.Variable, fixed: tf.Tensor, moving: tf.Tensor, steps: int) -> float:
    # About half a pixel a step at first.
    optimizer = keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(1 / fixed.shape[1], steps)
    )

    @tf.function
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = mismatch(change, fixed, moving)
        optimizer.apply([tape.gradient(loss, change)], [change])
        return loss

    return [float(step()) for _ in range(steps)][-1]


def register(fixed: tf.Tensor, moving: tf.Tensor, steps: int) -> tf.Tensor:
    """Goes from coarse to fine, since gradients see only a pixel or so."""
    change = tf.Variable(tf.zeros(8))
    for width in LEVEL_WIDTHS:
        size = max(width * fixed.shape[0] // fixed.shape[1], 2), width
        small_fixed, small_moving = (
            tf.image.resize(x, size, antialias=True) for x in (fixed, moving)
        )
        loss = descend(change, small_fixed, small_moving, steps)
        print(f"{width:4} pixels wide: mismatch {loss:.4f}")
    return in_pixels(change, fixed, moving)


def draw(fixed: tf.Tensor, moving: tf.Tensor, transform: tf.Tensor, path: Path) -> None:
    def overlay(other: tf.Tensor) -> tf.Tensor:
        a, b = (tf.reduce_mean(x, axis=2) / tf.reduce_max(x) for x in (fixed, other))
        return tf.stack([a, b, a], axis=2)

    panels = {
        "fixed": fixed,
        "moving": moving,
        "before (fixed in magenta, moving in green)": overlay(
            tf.image.resize(moving, fixed.shape[:2])
        ),
        "after": overlay(
            image.transform(moving, transform, "bilinear", output_shape=fixed.shape[:2])
        ),
    }
    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        axes.imshow(np.clip(picture, 0, 1))
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, help="the fixed one, then the moving one")
    parser.add_argument("--steps", type=int, default=150, help="for each of the five sizes")
    parser.add_argument("--output", type=Path, default=Path("registration.png"))
    arguments = parser.parse_args()
    if len(arguments.photos) not in (0, 2) or arguments.steps < 1:
        parser.error("give two photographs or none, and at least one step")
    try:
        fixed, moving = map(read, arguments.photos) if arguments.photos else sample_pair()
    except OSError as error:
        parser.error(str(error))

    transform = register(fixed, moving, arguments.steps)
    print("transform:", " ".join(f"{entry:.5g}" for entry in transform[0]))
    if not arguments.photos:
        height, width = fixed.shape[:2]
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], np.float32)
        # Pillow puts pixel centres at halves.
        truth = image.transform_points(corners + 0.5, image.invert_transforms(SAMPLE_VIEW)) - 0.5
        errors = np.linalg.norm(image.transform_points(corners, transform) - truth, axis=1)
        print(f"largest error at a corner: {errors.max():.2f} pixels")
    draw(fixed, moving, transform, arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
