"""Where a chain's samples are kept: in memory, or in a directory (see docs/posterior.md)."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_plugin._posterior import directory as files
from tf_plugin._posterior.statistics import Array
from tf_plugin.optimizers._collecting import _manifest
from tf_plugin.optimizers._collecting._manifest import Manifest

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
        self._claim: files.Lock | None = None
        self._refresh()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_claim": None}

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
        if self._claim:
            self._claim.release()
        self._claim = claim = files.Lock(self._directory)
        try:
            if not claim.is_alone:
                claim.share()  # Waits for the first run's manifest.
            self._refresh()
            yield claim.is_alone
            claim.share()
        except BaseException:
            self._is_writer = False
            claim.release()
            raise

    def read(self, step: int) -> list[Array]:
        assert self.manifest is not None
        path, expected = self._path(step), [weight.shape for weight in self.manifest.weights]
        try:
            arrays = files.read_arrays(path)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{path} is gone, as happens while a run with `max_samples` goes on. Load again."
            ) from error
        found = [arrays[name] for i in range(len(expected)) if (name := f"arr_{i}") in arrays]
        if (shapes := [array.shape for array in found]) != expected:
            raise ValueError(f"{path} is damaged (it has shapes {shapes}). Delete it and reload.")
        return found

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
        files.write_arrays(self._path(step), {f"arr_{i}": x for i, x in enumerate(weights)})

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
