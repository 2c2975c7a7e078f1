"""The files, pipes and open files that a `path` argument stands for."""

import codecs
import contextlib
import errno
import glob
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from tf_plugin.trees._formats._source import Source

File = str | os.PathLike[str] | IO[Any]
Files = File | Iterable[File]


class Input:
    """A path or an open file. Only the path of a regular file can be read more than once."""

    def __init__(self, file: Path | IO[Any], encoding: str | None) -> None:
        self._file, self._encoding, self._opened = file, encoding, False
        self.repeatable = isinstance(file, Path) and file.is_file()
        name = file if isinstance(file, Path) else getattr(file, "name", None)
        self._name = os.fsdecode(name) if name and isinstance(name, str | os.PathLike) else "<file>"
        own = getattr(file, "encoding", None)
        if encoding and own and codecs.lookup(own).name != codecs.lookup(encoding).name:
            raise ValueError(
                f"{self._name!r} is open as {own} text, so `encoding={encoding!r}` cannot apply. "
                "Open it in binary mode"
            )

    def check_readable(self) -> None:
        if self._opened and not self.repeatable:
            raise io.UnsupportedOperation(
                f"{self._name!r} is a pipe or an open file, so a stream can pass over it only "
                "once. Give the path of a regular file, or keep the trees with trees.read"
            )

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        """Opens the input. A file that is already open is read from its position, and left open."""
        self.check_readable()
        self._opened = True
        file = self._file
        with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as opened:
            yield Source(self._name, opened, self._encoding)


def _matches(path: Any) -> list[Any]:
    if hasattr(path, "read") and not isinstance(path, os.PathLike):
        return [path]
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"`path` must be a path, an open file or a list of them; got {type(path).__name__}"
        )
    name = os.path.expanduser(path)
    found = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    if not found:
        raise FileNotFoundError(errno.ENOENT, "No file has this name or pattern", name)
    if os.path.isdir(name):
        raise IsADirectoryError(errno.EISDIR, "Give a pattern for the files in it", name)
    return [Path(match) for match in found if not os.path.isdir(match)]


def inputs_of(path: Any, encoding: str | None) -> list[Input]:
    if encoding:  # Refuse an unknown encoding now, before any of a pipe has been consumed.
        encoding = io.TextIOWrapper(io.BytesIO(), encoding).encoding
    single = isinstance(path, str | bytes | os.PathLike) or hasattr(path, "read")
    given = [path] if single or not isinstance(path, Iterable) else path
    inputs = [Input(file, encoding) for each in given for file in _matches(each)]
    if not inputs:
        raise ValueError(f"`path` names no file; got {path!r}")
    return inputs
