"""Text that is read once, a piece at a time, and errors that point into it."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tf_plugin._text import escaped

PIECE = 1 << 20
MARK = "\ufeff"  # The byte order mark.
_BLANKS = re.compile(rf"[\s{MARK}]+")
_SURROGATE = re.compile("[\ud800-\udfff]")


class ParseError(ValueError):
    """The `ValueError` that is raised for text that cannot be read as trees.

    The arguments are kept as attributes.

    Args:
        file: The file's name, or `"<text>"` for a string.
        line: The line of the fault, counted from 1.
        column: The column of the fault, counted in characters from 1.
        cause: What is wrong there.

    Example:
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


class Unreadable(Exception):
    """Says why the text cannot be read further. A `Source` adds the line and column."""


class Place(NamedTuple):
    line: int = 1
    column: int = 1

    def after(self, text: str) -> "Place":
        if (last_break := text.rfind("\n")) < 0:
            return Place(self.line, self.column + len(text))
        return Place(self.line + text.count("\n"), len(text) - last_break)


class Piece(NamedTuple):
    """Whole lines with normalised endings. The text starts at `line` and ends in `end_line`."""

    text: str
    line: int
    end_line: int


def _piece(text: str, line: int) -> Piece:
    return Piece(text, line, line + text.count("\n"))


class Source:
    """One pass over some text, which comes in chunks that may end anywhere."""

    def __init__(self, name: str, chunks: Iterable[str]) -> None:
        self.name = name
        self.pieces = self._in_pieces(chunks)

    def _in_pieces(self, chunks: Iterable[str]) -> Iterator[Piece]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        line, size = 1, 0
        held: list[str] = []
        try:
            for chunk in chunks:
                text = newlines.decode(chunk)
                size += len(text)
                if size >= PIECE and (end := text.rfind("\n") + 1):
                    piece = _piece("".join([*held, text[:end]]), line)
                    held, size, line = [text[end:]], len(text) - end, piece.end_line
                    yield piece
                else:
                    held.append(text)
        except Unreadable as error:
            place = Place(line).after("".join(held) + newlines.decode("", final=True))
            raise self.error(*place, str(error)) from None
        if last := "".join(held) + newlines.decode("", final=True):
            yield _piece(last, line)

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

    def lines(self) -> Iterator[str]:
        for piece in self.pieces:
            yield from piece.text.removesuffix("\n").split("\n")

    def error(self, line: int, column: int, cause: str) -> ParseError:
        return ParseError(self.name, line, column, cause)


def not_text(encoding: str) -> Unreadable:
    return Unreadable(
        f"this is not {encoding} text. If the file has another encoding, name it, as in "
        'encoding="latin-1"'
    )


def without_nul(chunks: Iterable[str], encoding: str) -> Iterator[str]:
    for chunk in chunks:
        if (nul := chunk.find("\0")) >= 0:
            yield chunk[:nul]
            raise not_text(encoding)
        yield chunk


def of_strings(name: str, chunks: Iterator[str], encoding: str = "plain") -> Source:
    """Makes a source of decoded text, which may have a byte order mark or lone surrogates."""

    def clean() -> Iterator[str]:
        for chunk in itertools.chain([next(chunks, "").removeprefix(MARK)], chunks):
            yield chunk if chunk.isascii() else _SURROGATE.sub("\0", chunk)

    return Source(name, without_nul(clean(), encoding))


def of_text(text: str) -> Source:
    return of_strings("<text>", (text[at : at + PIECE] for at in range(0, len(text), PIECE)))
