"""Writes a file as `open(path, "wb")` would, but whole or not at all."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# The file may be written, but a new one cannot have its owner or take its place, as in a mount.
_IRREPLACEABLE = errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.EBUSY


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`path` appears whole or not at all, even if the power fails or workers write it at once.

    Links are followed, and a file keeps its owner and permissions. Where a new file cannot stand
    in for the old one, the finished content is copied into that. A pipe or device is just written.
    """
    with contextlib.ExitStack() as stack:
        old = None
        with contextlib.suppress(FileNotFoundError):
            old = stack.enter_context(open(os.open(path, os.O_WRONLY), "wb"))
        if old is not None and not stat.S_ISREG(os.fstat(old.fileno()).st_mode):
            yield old
        elif old is not None and not _is_replaceable(path, old):
            finished = stack.enter_context(tempfile.TemporaryFile())
            yield finished
            _copy(finished, old)
        else:
            yield stack.enter_context(_renamed(path, old))


def _is_replaceable(path: Path, old: BinaryIO) -> bool:
    """Not with other hard links, in a read-only folder, or as a descriptor such as /dev/stdout."""
    while path.is_symlink():
        if (folder := path.parent.resolve()).is_relative_to("/proc"):
            return False
        path = folder / path.readlink()
    return os.fstat(old.fileno()).st_nlink <= 1 and os.access(path.parent, os.W_OK)


@contextlib.contextmanager
def _renamed(path: Path, old: BinaryIO | None) -> Iterator[BinaryIO]:
    target = path.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    # The old file may be private, so nobody else sees its successor early.
    mode = 0o666 if old is None else 0o600
    try:
        try:
            descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            try:
                if old is not None:
                    _copy_access(old, file)
                os.fsync(descriptor)
                partial.replace(target)
            except OSError as error:
                if old is None or error.errno not in _IRREPLACEABLE:
                    raise
                _copy(file, old)
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _copy_access(old: BinaryIO, new: BinaryIO) -> None:
    """The owner, the mode and extended attributes, which hold access lists."""
    wanted, given = os.fstat(old.fileno()), os.fstat(new.fileno())
    if (wanted.st_uid, wanted.st_gid) != (given.st_uid, given.st_gid):
        os.fchown(new.fileno(), wanted.st_uid, wanted.st_gid)
    shutil.copystat(old.fileno(), new.fileno())  # type: ignore[arg-type]
    os.utime(new.fileno())


def _copy(finished: BinaryIO, old: BinaryIO) -> None:
    finished.seek(0)
    shutil.copyfileobj(finished, old)
    old.truncate()
    os.fsync(old.fileno())


def _sync_folder(folder: Path) -> None:
    if os.access(folder, os.R_OK):  # A folder for dropping files into cannot be opened.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
