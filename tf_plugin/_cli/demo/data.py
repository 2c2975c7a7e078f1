"""The demo's digits."""

import dataclasses
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from sklearn import datasets

from tf_plugin import image

Array = npt.NDArray[Any]
CLASSES = 10
_LEAST_SIDE = 8


class DemoError(Exception):
    """A problem with what the user asked for, reported without a traceback."""


@dataclasses.dataclass(frozen=True)
class Digits:
    name: str
    x_train: Array  # [count, side, side, 1], from 0 to 1.
    y_train: Array
    x_test: Array
    y_test: Array
    default_epochs: int


def load_digits() -> Digits:
    bundle = datasets.load_digits()
    # The images are doubled in size, since 8x8 pixels do not survive a rotation.
    enlarge = [0.5, 0, -0.25, 0, 0.5, -0.25, 0, 0]
    pixels = (bundle.images[..., None] / 16).astype(np.float32)
    x = image.transform(pixels, enlarge, "bilinear", output_shape=[16, 16]).numpy()
    # The set is ordered by writer, so its last third tests on mostly unseen hands.
    split = 2 * len(x) // 3
    y = bundle.target
    return Digits("scikit-learn's digits", x[:split], y[:split], x[split:], y[split:], 40)


def load_mnist(path: Path) -> Digits:
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not an .npz file" if path.exists() else "no such file")
        with np.load(path) as archive:
            train, test = (_read_part(archive, part) for part in ("train", "test"))
        if train[0].shape[1:] != test[0].shape[1:]:
            raise ValueError("x_train and x_test differ in image size")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DemoError(f"cannot read {path}: {error}") from error
    return Digits(path.name, *train, *test, 3)


def _read_part(archive: Any, part: str) -> tuple[Array, Array]:
    for key in (f"x_{part}", f"y_{part}"):
        if key not in archive:
            raise ValueError(f"it has no array {key}, only: {', '.join(archive)}")
    x, y = archive[f"x_{part}"], archive[f"y_{part}"]
    if x.dtype != np.uint8 or x.ndim != 3 or len(x) == 0 or min(x.shape[1:]) < _LEAST_SIDE:
        raise ValueError(
            f"x_{part} must be uint8 of shape [count, height, width], at least {_LEAST_SIDE} "
            f"pixels a side; got {x.dtype} of shape {list(x.shape)}"
        )
    if y.shape != x.shape[:1] or not np.isin(y, range(CLASSES)).all():
        raise ValueError(f"y_{part} must hold a digit from 0 to 9 for each of the {len(x)} images")
    return x[..., None].astype(np.float32) / 255, y.astype(np.int64)
