"""Where a chain's samples are kept: in memory, or in a directory (see docs/posterior.md)."""

import dataclasses
import json
import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tf_plugin import _files

Array = npt.NDArray[Any]

FORMAT, VERSION = "tf_plugin posterior samples", 1
MANIFEST = "posterior.json"
_SAMPLE = re.compile(r"sample-(\d{12})\.npz")


@dataclasses.dataclass(frozen=True)
class Weight:
    name: str = dataclasses.field(compare=False)  # Keras numbers layers anew for each model.
    shape: tuple[int, ...]
    dtype: str


@dataclasses.dataclass(frozen=True)
class Manifest:
    burn_in: int
    thin: int
    weights: tuple[Weight, ...]
    chain: int | None  # The sampler's noise key.
    non_finite_step: int | None = None


class MemoryStore:
    def __init__(self) -> None:
        self.manifest: Manifest | None = None
        self.steps: list[int] = []  # Ascending.
        self._samples: dict[int, list[Array]] = {}

    def describe(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def write(self, step: int, weights: Sequence[Array]) -> None:
        self._samples[step] = list(weights)
        self.steps.append(step)

    def read(self, step: int) -> list[Array]:
        return self._samples[step]

    def remove_oldest(self) -> None:
        del self._samples[self.steps.pop(0)]


class DirectoryStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        if directory.exists() and not directory.is_dir():
            raise NotADirectoryError(f"`directory` must be a directory; {directory} is a file")
        self.manifest = _read_manifest(directory / MANIFEST)
        names = os.listdir(directory) if directory.exists() else []
        self.steps = sorted(int(match[1]) for match in map(_SAMPLE.fullmatch, names) if match)
        if self.manifest is None and self.steps:
            raise ValueError(f"{directory} has samples but no {MANIFEST}, which describes them")

    def describe(self, manifest: Manifest) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        record = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(manifest)}
        with _files.replacing(self._directory / MANIFEST) as file:
            file.write(json.dumps(record, indent=1).encode())
        self.manifest = manifest

    def write(self, step: int, weights: Sequence[Array]) -> None:
        with _files.replacing(self._path(step)) as file:
            np.savez(file, *map(_storable, weights))
        self.steps.append(step)

    def read(self, step: int) -> list[Array]:
        assert self.manifest is not None
        path, expected = self._path(step), self.manifest.weights
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                arrays = [archive[f"arr_{i}"] for i in range(len(expected))]
            for array, weight in zip(arrays, expected, strict=True):
                if array.shape != weight.shape:
                    raise ValueError(f"{weight.name} has shape {array.shape}, not {weight.shape}")
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} is damaged ({error}). Delete it and reload.") from error
        return arrays

    def remove_oldest(self) -> None:
        self._path(self.steps.pop(0)).unlink(missing_ok=True)  # Another worker may have been first.

    def _path(self, step: int) -> Path:
        return self._directory / f"sample-{step:012}.npz"


def _storable(weight: Array) -> Array:
    weight = np.asarray(weight)
    if weight.dtype.hasobject:
        raise TypeError("Weights that are not numbers cannot be stored without pickle")
    # NumPy's files lack bfloat16 and its kin, which float32 holds exactly.
    return weight.astype(np.float32) if weight.dtype.isbuiltin == 2 else weight


def _read_manifest(path: Path) -> Manifest | None:
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}")
        if record["version"] == VERSION:
            weights = (Weight(w["name"], tuple(w["shape"]), w["dtype"]) for w in record["weights"])
            return Manifest(
                record["burn_in"],
                record["thin"],
                tuple(weights),
                record["chain"],
                record["non_finite_step"],
            )
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} does not describe posterior samples: {error!r}") from error
    raise ValueError(
        f"{path} has format version {record['version']!r}, and this tf_plugin reads version "
        f"{VERSION}. Upgrade tf_plugin."
    )
