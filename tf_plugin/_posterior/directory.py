"""A directory of draws, in either format: its lock, its description and its arrays."""

import fcntl
import json
import os
import weakref
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_plugin import _files
from tf_plugin._posterior.statistics import Array

VERSION = 1


def local_path(directory: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(directory):
        raise ValueError(f"`directory` must be on a mounted file system; got {directory!r}")
    path = Path(directory).expanduser()
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"`directory` must be a directory; {path} is a file")
    return path


class Lock:
    """Takes a directory for itself if it can. It lets go on `release`, or when it is collected."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(directory, os.O_RDONLY)
        self.release = weakref.finalize(self, os.close, self._descriptor)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.is_alone = True
        except BlockingIOError:
            self.is_alone = False

    def share(self) -> None:
        """Waits until no other run has the directory for itself."""
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)


def write_manifest(path: Path, record: Mapping[str, Any]) -> None:
    with _files.replacing(path) as file:
        file.write(json.dumps({"version": VERSION, **record}, indent=1).encode())


def read_manifest(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        version = record["version"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged_manifest(path, error) from error
    if version != VERSION:
        raise ValueError(f"{path} has version {version!r}, from a later tf_plugin. Upgrade it.")
    return record


def damaged_manifest(path: Path, error: Exception) -> ValueError:
    return ValueError(f"{path} is damaged, and does not describe a posterior: {error!r}")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with _files.replacing(path) as file:
        np.savez(file, **{name: _storable(array) for name, array in arrays.items()})


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error})") from error


def _storable(given: Any) -> Any:
    array = np.asarray(given)
    if array.dtype.hasobject:
        raise TypeError("Weights that are not numbers cannot be stored without pickle")
    # NumPy's files lack bfloat16 and its kin, which float32 holds exactly.
    return array.astype(np.float32) if array.dtype.isbuiltin == 2 else array
