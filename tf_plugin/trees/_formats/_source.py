"""Text that is read once, a piece at a time, and errors that point into it."""

import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from tf_plugin._text import escaped

PIECE = 1 << 20
MARK = "\ufeff"  # The byte order mark.
_BLANKS = re.compile(rf"[\s{MARK}]+")


class ParseError(ValueError):
    """The `ValueError` that is raised for text that cannot be read as trees.

    The arguments are kept as attributes.

    Args:
        file: The file's name, or `"<text>"` for a string.
        line: The line of the fault, counted from 1.
        column: The column of the fault, counted in characters from 1.
        cause: What is wrong there.

    Examples:
        >>> try:
        ...     tf_plugin.trees.parse("(NP (DT the)", "ptb")
        ... except tf_plugin.trees.ParseError as error:
        ...     print(error)
        <text>:1:1: this '(' is never closed
    """

    def __init__(self, file: str, line: int, column: int, cause: str) -> None:
        super().__init__(file, line, column, cause)
        self.file, self.line, self.column, self.cause = file, line, column, cause

    def __str__(self) -> str:
        return escaped(f"{self.file}:{self.line}:{self.column}: {self.cause}")


class Place(NamedTuple):
    line: int = 1
    column: int = 1

    def after(self, text: str) -> "Place":
        if (last_break := text.rfind("\n")) < 0:
            return Place(self.line, self.column + len(text))
        return Place(self.line + text.count("\n"), len(text) - last_break)


class Piece(NamedTuple):
    """Whole lines with normalised endings, and the number of the first."""

    text: str
    line: int


class _Borrowed(io.RawIOBase):
    """Lets the `io` classes wrap anything that has `read`, without closing it."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, size = b"", len(buffer)
        # A pipe may give fewer bytes than the four that show a compression or an encoding.
        while len(data) < min(4, size) and (more := self._file.read(size - len(data))):
            data += more
        buffer[: len(data)] = data
        return len(data)


def _as_text(file: IO[Any], encoding: str | None) -> IO[str]:
    if isinstance(file.read(0), str):
        return file
    binary = io.BufferedReader(_Borrowed(file))
    if binary.peek().startswith(b"\x1f\x8b"):
        binary = io.BufferedReader(_Borrowed(gzip.GzipFile(fileobj=binary)))
    found = json.detect_encoding(binary.peek())
    is_marked = found in ("utf-8-sig", "utf-16", "utf-32")
    return io.TextIOWrapper(binary, found if is_marked else encoding or found, "surrogateescape")


class Source:
    """One pass over an open text or binary file."""

    def __init__(self, name: str, file: IO[Any], encoding: str | None = None) -> None:
        self.name = name
        self.pieces = self._in_pieces(file, encoding)

    def _in_pieces(self, file: IO[Any], encoding: str | None) -> Iterator[Piece]:
        line, newlines = 1, io.IncrementalNewlineDecoder(None, translate=True)
        try:
            file = _as_text(file, encoding)
            while text := newlines.decode(file.read(PIECE) + file.readline(), final=True):
                text = text.removeprefix(MARK) if line == 1 else text
                # A byte that is not text has become a lone surrogate. No text has a NUL either.
                text.replace("\0", "\ud800").encode()
                yield Piece(text, line)
                line += text.count("\n")
        except UnicodeError as error:
            own = getattr(file, "encoding", None) or "plain"
            cause = f'not {own} text. If it has another encoding, name it, as in encoding="latin-1"'
            if isinstance(error, UnicodeEncodeError):
                place = Place(line).after(text[: error.start])
                raise self.error(*place, f"this is {cause}") from None
            raise self.error(line, 1, f"some of what follows is {cause}") from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.error(line, 1, f"the gzip data is damaged: {error}") from None

    def preview(self, size: int) -> tuple[Place, str]:
        """Returns where the leading blanks end and `size` characters from there, consuming none."""
        ahead, start, text = [], Place(), ""
        for piece in self.pieces:
            ahead.append(piece)
            blanks = found[0] if not text and (found := _BLANKS.match(piece.text)) else ""
            start, text = start.after(blanks), text + piece.text[len(blanks) :]
            if len(text) >= size:
                break
        self.pieces = itertools.chain(iter(ahead), self.pieces)
        return start, text[:size]

    def error(self, line: int, column: int, cause: str) -> ParseError:
        return ParseError(self.name, line, column, cause)
