"""JSON values of any depth, one at a time, that remember where they were read."""

import collections
import decimal
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import ijson

from tf_plugin.trees._formats._source import MARK, ParseError, Piece, Place, Source

# Each of these is one of the parser's events.
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[][{}]|[^][{}\s,:\ufeff]+')
# Python writes these numbers, and joining files leaves byte order marks. The parser takes neither.
# It also garbles a lone surrogate, so Python reads the strings that have escapes of surrogates.
_EXTENSIONS = "NaN", "Infinity", MARK, "\\ud", "\\uD"
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_STRING_OR_EXTENSION = re.compile(r'"(?:[^"\\\n]|\\.)*"?|(\ufeff|(?<![^\s:,[])(?:NaN|-?Infinity))')
_FEED = 1 << 16


class Object(dict[str, Any]):
    __slots__ = ("event",)
    event: int


class List(list[Any]):
    __slots__ = ("event",)
    event: int


class Misshapen(Exception):
    """Holds the object or list at fault, and the cause."""


_CONTAINERS: dict[str, type[Object | List]] = {"start_map": Object, "start_array": List}
_SHAPES = {Object: "an object", List: "a list of nodes"}


class Values:
    """Yields the trees of a text, which are objects or lists. They may be inside outer lists."""

    def __init__(self, source: Source, tree_type: type[Object | List]) -> None:
        self._source, self._tree_type = source, tree_type
        self._open_values: list[Any] = []
        # The text of the tree that is being read, and the first event of each piece of it.
        self._held: collections.deque[tuple[int, Piece]] = collections.deque()

    def error_at(self, event: int, cause: str) -> ParseError:
        """Points at a parser event of the latest tree, or at the text's end if it has none such."""
        for first, (text, line) in self._held:
            if first <= event:
                for token in itertools.islice(_TOKEN.finditer(text), event - first, None):
                    return self._source.error(*Place(line).after(text[: token.start()]), cause)
        return self._source.error(*Place(line).after(text.removesuffix("\n")), cause)

    def _events(self) -> Iterator[tuple[str, Any]]:
        events, count = ijson.sendable_list(), 0
        parser = ijson.basic_parse_coro(events, multiple_values=True)

        def feeds() -> Iterator[tuple[bytes, float | str | None]]:
            for piece in self._source.pieces:
                self._held.append((count, piece))
                needed = self._open_values[0].event if self._open_values else count
                while len(self._held) > 1 and self._held[1][0] <= needed:
                    self._held.popleft()
                for text, meant in _standard(piece.text):
                    for start in range(0, len(text), _FEED):
                        yield text[start : start + _FEED].encode(), meant
            yield b"", None

        for feed, meant in feeds():
            try:
                if feed:
                    parser.send(feed)
                else:
                    parser.close()
            except SystemError as error:  # The parser has added an event without its value.
                if not isinstance(error.__cause__, ValueError):
                    raise
                cause = "this integer has more digits than Python reads"
                raise self.error_at(count + len(events) - 1, cause) from None
            except (ijson.JSONError, ValueError, decimal.InvalidOperation) as error:
                told = error.args[0]
                message = told.decode(errors="replace") if isinstance(told, bytes) else str(error)
                cause = f"this is not valid JSON: {message.splitlines()[0]}"
                raise self.error_at(count + len(events), cause) from None
            if meant is not None:
                events[-1] = events[-1][0], meant
            count += len(events)
            yield from events
            events.clear()

    def __iter__(self) -> Iterator[Any]:
        open_values, key, in_outer_list = self._open_values, "", False
        for event, (kind, value) in enumerate(self._events()):
            if kind == "map_key":
                if (key := value) in open_values[-1]:
                    raise self.error_at(event, f"the key {key!r} appears twice in one object")
            elif kind in ("end_map", "end_array"):
                if len(open_values) == 1:
                    yield open_values[0]
                in_outer_list &= bool(open_values)
                del open_values[-1:]
            else:
                if kind in _CONTAINERS:
                    value = _CONTAINERS[kind]()
                    value.event = event
                if not open_values and type(value) is not self._tree_type:
                    if in_outer_list or kind != "start_array":
                        raise self.error_at(event, f"a tree must be {_SHAPES[self._tree_type]}")
                    in_outer_list = True
                    continue
                if kind == "start_array" and not in_outer_list and open_values == [[]]:
                    in_outer_list = True
                    open_values.clear()
                if open_values and isinstance(open_values[-1], List):
                    open_values[-1].append(value)
                elif open_values:
                    open_values[-1][key] = value
                if kind in _CONTAINERS:
                    open_values.append(value)


def _standard(text: str) -> Iterator[tuple[str, float | str | None]]:
    """Splits text into JSON that the parser reads well. A stand-in comes with the value meant."""
    done = 0
    if any(extension in text for extension in _EXTENSIONS):
        for found in _STRING_OR_EXTENSION.finditer(text):
            if found[1]:
                yield text[done : found.start()], None
                yield (" ", None) if found[1] == MARK else ("null ", float(found[1]))
                done = found.end()
            elif _SURROGATE.search(found[0]):
                try:
                    string = json.loads(found[0])
                except ValueError:
                    continue  # The parser will point at it.
                yield text[done : found.start()], None
                yield '"" ', string
                done = found.end()
    yield text[done:], None
