"""Where a chain's samples are kept: in memory, or in a directory (see docs/posterior.md)."""

import contextlib
import fcntl
import os
import re
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tf_plugin import _files
from tf_plugin.optimizers._samples import _manifest
from tf_plugin.optimizers._samples._manifest import Manifest

Array = npt.NDArray[Any]

_SAMPLE = re.compile(r"sample-(\d{12})\.npz")


class Store:
    """Keeps samples in memory. One thread writes, while any number read."""

    def __init__(self) -> None:
        self.manifest: Manifest | None = None
        self._stored: list[int] = []  # Ascending. It may hold some that await removal.
        self._samples: dict[int, list[Array]] = {}
        self._readers = 0
        self._is_writer = False
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_readers": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def steps(self) -> list[int]:
        """The limit applies here too, since a run may be killed before it removes a sample."""
        limit = self.manifest and self.manifest.max_samples
        return self._stored[-limit:] if limit else self._stored[:]

    @contextlib.contextmanager
    def claiming(self) -> Iterator[bool]:
        """For checking and writing the manifest. Tells whether no other run is using the store."""
        yield True

    def describe(self, manifest: Manifest) -> None:
        self._is_writer = True
        self._prune()  # Or a higher limit would bring back samples beyond the old one.
        if manifest != self.manifest:
            self._write_manifest(manifest)
            self.manifest = manifest
            self._prune()

    def write(self, step: int, weights: Sequence[Array]) -> None:
        try:
            self._write(step, weights)
            self._stored.append(step)
            self._prune()
        except BaseException:  # An interrupt can fall between any two of those.
            self._stored = self._list()
            self._prune()
            raise

    def set_aside(self, steps: Sequence[int]) -> None:
        self._is_writer = True
        self._prune()  # Or samples beyond the limit would come back in their place.
        for step in steps:
            self._set_aside(step)
            self._stored.remove(step)

    @contextlib.contextmanager
    def reading(self) -> Iterator[list[int]]:
        """The steps kept now. Training removes none of them until the block ends."""
        with self._lock:
            self._readers += 1
        try:
            yield self.steps
        finally:
            with self._lock:
                self._readers -= 1
            self._prune()

    def read(self, step: int) -> list[Array]:
        return self._samples[step]

    def _prune(self) -> None:
        limit = self.manifest and self.manifest.max_samples
        with self._lock:
            while limit and self._is_writer and not self._readers and len(self._stored) > limit:
                self._remove(self._stored[0])
                del self._stored[0]

    def _list(self) -> list[int]:
        return sorted(self._samples)

    def _write_manifest(self, manifest: Manifest) -> None:
        pass

    def _write(self, step: int, weights: Sequence[Array]) -> None:
        self._samples[step] = list(weights)

    def _remove(self, step: int) -> None:
        self._samples.pop(step, None)

    def _set_aside(self, step: int) -> None:
        self._remove(step)


class DirectoryStore(Store):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory.absolute()
        if directory.exists() and not directory.is_dir():
            raise NotADirectoryError(f"`directory` must be a directory; {directory} is a file")
        self._release: Any = None
        self._refresh()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_release": None}

    def _refresh(self) -> None:
        # Samples first: a writer puts the manifest there before any of them.
        stored = self._list()
        manifest = _manifest.read(self._directory)
        if manifest is None and stored:
            raise ValueError(
                f"{self._directory} has samples but no {_manifest.NAME}, which describes them"
            )
        with self._lock:
            self.manifest, self._stored = manifest, stored

    @contextlib.contextmanager
    def claiming(self) -> Iterator[bool]:
        """A run holds a shared lock on the directory for as long as its store lives."""
        self._directory.mkdir(parents=True, exist_ok=True)
        if self._release:
            self._release()
        descriptor = os.open(self._directory, os.O_RDONLY)
        self._release = weakref.finalize(self, os.close, descriptor)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                alone = True
            except BlockingIOError:
                fcntl.flock(descriptor, fcntl.LOCK_SH)  # Waits for the first run's manifest.
                alone = False
            self._refresh()
            yield alone
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        except BaseException:
            self._is_writer = False
            self._release()
            raise

    def read(self, step: int) -> list[Array]:
        assert self.manifest is not None
        path, expected = self._path(step), self.manifest.weights
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                arrays = [archive[f"arr_{i}"] for i in range(len(expected))]
            for array, weight in zip(arrays, expected, strict=True):
                if array.shape != weight.shape:
                    raise ValueError(f"{weight.name} has shape {array.shape}, not {weight.shape}")
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{path} is gone, as happens while a run with `max_samples` goes on. Load again."
            ) from error
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} is damaged ({error}). Delete it and reload.") from error
        return arrays

    def _list(self) -> list[int]:
        names = os.listdir(self._directory) if self._directory.exists() else []
        return sorted(int(match[1]) for match in map(_SAMPLE.fullmatch, names) if match)

    def _write_manifest(self, manifest: Manifest) -> None:
        _manifest.write(self._directory, manifest)

    def _write(self, step: int, weights: Sequence[Array]) -> None:
        # A lock may not reach the other machines that share the directory.
        found, own = _manifest.read(self._directory), self.manifest
        assert own is not None
        if found is None or _owner(found) != _owner(own):
            raise ValueError(
                f"{self._directory} was emptied, or taken by another chain, during this run. Give "
                "each chain its own directory."
            )
        with _files.replacing(self._path(step)) as file:
            np.savez(file, *map(_storable, weights))

    def _remove(self, step: int) -> None:
        self._path(step).unlink(missing_ok=True)  # Another worker may have been first.

    def _set_aside(self, step: int) -> None:
        path = self._path(step)
        with contextlib.suppress(FileNotFoundError):  # Another worker may have been first.
            path.replace(path.with_name(f"diverged-{path.name}"))

    def _path(self, step: int) -> Path:
        return self._directory / f"sample-{step:012}.npz"


def _owner(manifest: Manifest) -> tuple[Any, ...]:
    return manifest.chain, manifest.optimizers, manifest.layers, manifest.start


def _storable(weight: Array) -> Array:
    weight = np.asarray(weight)
    if weight.dtype.hasobject:
        raise TypeError("Weights that are not numbers cannot be stored without pickle")
    # NumPy's files lack bfloat16 and its kin, which float32 holds exactly.
    return weight.astype(np.float32) if weight.dtype.isbuiltin == 2 else weight
