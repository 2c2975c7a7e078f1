"""Text to read trees from, however it was saved, and errors that point into it."""

import codecs
import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

PIECE = 1 << 20
_UNDECODED = re.compile("[\ud800-\udfff\0]")


class ParseError(ValueError):
    """Text that is not a tree. `line` and `column` count characters from 1."""

    def __init__(self, file: str, line: int, column: int, cause: str) -> None:
        super().__init__(file, line, column, cause)
        self.file, self.line, self.column, self.cause = file, line, column, cause

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.cause}"


def _mark_undecodable(error: UnicodeError) -> tuple[str, int]:
    """Leaves a mark where decoding fails, since only the reader knows its line and column."""
    assert isinstance(error, UnicodeDecodeError)
    return "\0", error.end


codecs.register_error("tf_plugin.mark", _mark_undecodable)


class Source(NamedTuple):
    name: str
    open: Callable[[], contextlib.AbstractContextManager[TextIO]]

    def pieces(self) -> Iterator[str]:
        """The text in runs of whole lines, with every line ending as a line feed."""
        seen = 0
        with self.open() as file:
            while True:
                try:
                    piece = file.read(PIECE) + file.readline()
                except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                    raise self.error_at(seen, f"the gzip data is damaged: {error}") from error
                if not piece:
                    return
                if "\0" in piece:
                    raise self.error_at(
                        seen + piece.index("\0"),
                        f"this is not {file.encoding or 'plain'} text. If the file has another "
                        'encoding, name it, as in encoding="latin-1"',
                    )
                seen += len(piece)
                yield piece

    def lines(self) -> Iterator[str]:
        for piece in self.pieces():
            yield from piece.removesuffix("\n").split("\n")

    def error(self, line: int, column: int, cause: str) -> ParseError:
        return ParseError(self.name, line, column, cause)

    def error_at(self, characters: int, cause: str) -> ParseError:
        """Reads the text again, so that reading it the first time need not count lines."""
        line = column = 1
        with self.open() as file:
            while characters > 0 and (text := file.read(min(characters, PIECE))):
                characters -= len(text)
                line += text.count("\n")
                column = len(text) - text.rfind("\n") if "\n" in text else column + len(text)
        return self.error(line, column, cause)


def of_text(text: str) -> Source:
    # A lone surrogate is no text, just as a byte that cannot be decoded is none.
    clean = _UNDECODED.sub("\0", text.removeprefix("\ufeff"))
    return Source("<text>", lambda: io.StringIO(clean, newline=None))


def of_file(path: Path, encoding: str | None) -> Source:
    @contextlib.contextmanager
    def open_text() -> Iterator[TextIO]:
        with path.open("rb") as raw:
            binary: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            try:
                start = binary.peek(4)[:4]
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ParseError(str(path), 1, 1, f"the gzip data is damaged: {error}") from error
            # By its byte order mark, or by where the zeros of its first ASCII character lie.
            found = json.detect_encoding(start)
            marked = found in ("utf-8-sig", "utf-16", "utf-32")
            yield io.TextIOWrapper(binary, found if marked else encoding or found, "tf_plugin.mark")

    return Source(str(path), open_text)
