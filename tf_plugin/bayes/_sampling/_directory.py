"""A run on disk, from which it resumes and is loaded. docs/posterior.md gives the format."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from tf_plugin._posterior import directory as files
from tf_plugin._posterior.statistics import Array

_MANIFEST = "bayes.json"
_PIECE_BYTES = 2**24


class Directory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = files.local_path(path).absolute()

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        lock = files.Lock(self.path)
        try:
            if not lock.is_alone:
                raise ValueError(f"Another run is sampling into {self.path}")
            yield
        finally:
            lock.release()

    def manifest(self) -> dict[str, Any] | None:
        found = files.read_manifest(self.path / _MANIFEST)
        if found and (missing := {"weights", "sampled", "likelihood", "draws"} - set(found)):
            raise files.damaged_manifest(self.path / _MANIFEST, KeyError(*sorted(missing)))
        return found

    def start(self, manifest: Mapping[str, Any]) -> None:
        if any(self.path.glob("*.npz")) or (self.path / "posterior.json").exists():
            raise ValueError(f"{self.path} holds other samples. Choose another directory.")
        files.write_manifest(self.path / _MANIFEST, manifest)

    def append(self, positions: Array, first: int, state: Mapping[str, Any]) -> None:
        """Adds the draws from `first` on, and then the state that counts them."""
        for piece in pieces(positions, first):
            self.write(f"draws-{piece.start:09}", {"positions": positions[:, piece]})
        self.write("state", {**state, "kept": positions.shape[1]})

    def positions(self, count: int) -> Iterator[tuple[slice, Array]]:
        first = 0
        while first < count:
            piece = self.read(f"draws-{first:09}")["positions"][:, : count - first]
            yield slice(first, first + piece.shape[1]), piece
            first += piece.shape[1]

    def has(self, name: str) -> bool:
        return (self.path / f"{name}.npz").exists()

    def write(self, name: str, arrays: Mapping[str, Any]) -> None:
        files.write_arrays(self.path / f"{name}.npz", arrays)

    def read(self, name: str) -> dict[str, Array]:
        return files.read_arrays(self.path / f"{name}.npz")


def pieces(positions: Array, first: int = 0) -> list[slice]:
    """Runs of draws that are small enough to copy."""
    size = max(_PIECE_BYTES // max(positions[:, :1].nbytes, 1), 1)
    return [slice(start, start + size) for start in range(first, positions.shape[1], size)]
