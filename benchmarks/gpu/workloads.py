"""The inputs that every contender gets, and that the portable forms are exported for."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from tests.image import reference

EXPORTED = Path(__file__).with_name("exported")
BATCHES, SIDE, CHANNELS = (32, 320), 224, 3
SAMPLER_SETTINGS: dict[str, Any] = {
    "learning_rate": 2.0**-10,
    "data_size": 1e6,
    "prior_stddev": 1.0,
    "seed": 5,
}


def exported_path(name: str) -> Path:
    return EXPORTED / f"{name}.mlir.xz"


def rotations(batch: int) -> Any:
    """Flat transforms that turn by up to half a radian."""
    angles = np.random.default_rng(0).uniform(-0.5, 0.5, batch)
    return np.array([reference.rotation(angle, SIDE, SIDE) for angle in angles], np.float32)


def resnet50_sizes() -> list[int]:
    """The number of weights in each of its 161 trainable tensors."""
    sizes, inputs = [7 * 7 * 3 * 64, 64, 64], 64
    for blocks, width in [(3, 64), (4, 128), (6, 256), (3, 512)]:
        for block in range(blocks):
            convolutions = [(1, inputs, width), (9, width, width), (1, width, 4 * width)]
            if block == 0:
                convolutions.append((1, inputs, 4 * width))
            for shape in convolutions:
                sizes += [math.prod(shape), shape[-1], shape[-1]]  # With batch normalisation.
            inputs = 4 * width
    return [*sizes, 2048 * 1000, 1000]
