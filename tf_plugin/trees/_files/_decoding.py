"""Turns an open file into a `Source`, whatever its compression and encoding."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterator
from typing import IO, Any

from tf_plugin.trees._files import _source
from tf_plugin.trees._files._source import Source, Unreadable

_GZIP_MAGIC = b"\x1f\x8b"
_WITH_BYTE_ORDER_MARK = "utf-8-sig", "utf-16", "utf-32"
_CHUNK = 1 << 16


class _Peeked:
    """A binary file and its first four bytes. On a pipe, `peek` may give fewer."""

    def __init__(self, file: Any) -> None:
        self._file, self.start = file, b""
        while len(self.start) < 4 and (more := file.read(4 - len(self.start))):
            self.start += more
        self._unread = self.start

    def read(self, size: int) -> bytes:
        if not self._unread:
            return self._file.read(size)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data


def _located(chunks: Iterator[str], encoding: str) -> Iterator[str]:
    """Gives the text up to a byte that cannot be decoded, so that the error has its place."""
    try:
        yield from chunks
    except UnicodeDecodeError as error:
        yield error.object[: error.start].decode(error.encoding, "replace")
        raise _source.not_text(encoding) from None


def _decoded(file: _Peeked, encoding: str | None) -> Iterator[str]:
    found = json.detect_encoding(file.start)
    if not encoding or found in _WITH_BYTE_ORDER_MARK:
        encoding = found
    text = codecs.iterdecode(iter(lambda: file.read(_CHUNK), b""), encoding)
    return _source.without_nul(_located(text, encoding), encoding)


def _chunks(binary: IO[bytes], encoding: str | None) -> Iterator[str]:
    file: Any = _Peeked(binary)
    if not file.start.startswith(_GZIP_MAGIC):
        yield from _decoded(file, encoding)
        return
    try:
        yield from _decoded(_Peeked(gzip.GzipFile(fileobj=file, mode="rb")), encoding)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Unreadable(f"the gzip data is damaged: {error}") from error


def of_binary_file(name: str, file: IO[bytes], encoding: str | None) -> Source:
    return Source(name, _chunks(file, encoding))


def of_text_file(name: str, file: IO[str]) -> Source:
    encoding = getattr(file, "encoding", None) or "plain"
    # The file is read by lines, because a larger read that fails loses the lines before the fault.
    return _source.of_strings(name, _located(iter(file.readline, ""), encoding), encoding)
