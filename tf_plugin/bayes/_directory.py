"""A run on disk, from which it resumes and is loaded. docs/bayes.md gives the format."""

import contextlib
import fcntl
import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_plugin import _files
from tf_plugin.bayes._chain import Chain
from tf_plugin.bayes._likelihoods import Array

_VERSION = 1
_MANIFEST = "bayes.json"


class Directory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(path):
            raise ValueError(f"`directory` must be on a mounted file system; got {path!r}")
        self.path = Path(path).expanduser().absolute()
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"`directory` must be a directory; {self.path} is a file")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"Another run is sampling into {self.path}") from None
            yield
        finally:
            os.close(descriptor)

    def manifest(self) -> dict[str, Any] | None:
        path = self.path / _MANIFEST
        if not path.exists():
            return None
        try:
            manifest = json.loads(path.read_bytes())
            version = manifest["version"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged ({error})") from error
        if version != _VERSION:
            raise ValueError(f"{path} has version {version!r}, which needs a later tf_plugin")
        return manifest

    def start(self, manifest: Mapping[str, Any], statistics: Mapping[int, Any]) -> None:
        """Begins a run, or checks that the one which is there is the same."""
        found = self.manifest()
        if found is None:
            if any(self.path.glob("*.npz")):
                raise ValueError(f"{self.path} holds other samples. Choose another directory.")
            with _files.replacing(self.path / _MANIFEST) as file:
                file.write(json.dumps({"version": _VERSION, **manifest}, indent=1).encode())
        else:
            self.check(json.loads(json.dumps(manifest)))
        if not (self.path / "statistics.npz").exists():
            self.write("statistics", {str(place): x for place, x in statistics.items()})

    def check(self, expected: Mapping[str, Any]) -> None:
        found = self.manifest() or {}
        for key, value in expected.items():
            if found.get(key) != value:
                digested = key in ("data", "prior", "frozen")
                values = "" if digested else f" ({found.get(key)}, and not {value})"
                what = {"frozen": "frozen weights", "prior": "prior"}.get(key, key)
                raise ValueError(f"{self.path} holds a run that differs in its {what}{values}")

    def statistics(self) -> dict[int, Array]:
        return {int(place): value for place, value in self.read("statistics").items()}

    def save(self, chains: Sequence[Chain], draws: Array, first: int) -> None:
        # Draws first, so that the state never counts some that are missing.
        if draws.shape[1]:
            self.write(f"draws-{first:09}", {"positions": draws})
        parts = {f"{c}.{i}": x for c, each in enumerate(chains) for i, x in enumerate(each.state())}
        self.write("state", {"kept": first + draws.shape[1], **parts})

    def resume(self, chains: Sequence[Chain], draws: Array) -> int:
        """Fills in the draws so far, and gives their number."""
        if not (self.path / "state.npz").exists():
            return 0
        state = self.read("state")
        for number, chain in enumerate(chains):
            chain.restore([x for key, x in state.items() if key.startswith(f"{number}.")])
        kept = int(state["kept"])
        if kept:
            draws[:, :kept] = self.draws(kept)
        return kept

    def draws(self, count: int) -> Array:
        parts, first = [], 0
        while first < count:
            parts.append(self.read(f"draws-{first:09}")["positions"])
            first += parts[-1].shape[1]
        return np.concatenate(parts, axis=1)

    def write(self, name: str, arrays: Mapping[str, Any]) -> None:
        with _files.replacing(self.path / f"{name}.npz") as file:
            np.savez(file, **arrays)

    def read(self, name: str) -> dict[str, Array]:
        path = self.path / f"{name}.npz"
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return dict(archive)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is damaged ({error})") from error


def digest(arrays: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.asarray(array).tobytes())
    return total.hexdigest()
