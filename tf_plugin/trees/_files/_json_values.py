"""JSON values of any depth, one at a time, that remember where they were read."""

import collections
import decimal
import itertools
import re
from collections.abc import Iterator
from typing import Any

import ijson

from tf_plugin.trees._files._source import MARK, ParseError, Piece, Place, Source

# Each of these is one of the parser's events.
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[][{}]|[^][{}\s,:\ufeff]+')
# Python writes these numbers, and joining files leaves byte order marks. The parser takes neither.
_EXTENSIONS = "NaN", "Infinity", MARK
_STRING_OR_EXTENSION = re.compile(r'"(?:[^"\\\n]|\\.)*"?|(\ufeff|(?<![^\s:,[])(?:NaN|-?Infinity))')
_FEED = 1 << 16


class Object(dict[str, Any]):
    __slots__ = ("event",)
    event: int


class List(list[Any]):
    __slots__ = ("event",)
    event: int


class Values:
    """Yields each outermost JSON value, with the number of the parser event that began it.

    With `unpack_lists`, it yields the items of an outermost list instead of the list. Without, it
    does so only for a list that starts with another list.
    """

    def __init__(self, source: Source, unpack_lists: bool) -> None:
        self._source, self._unpack_lists = source, unpack_lists
        self._open_values: list[Any] = []
        # The text of the value that is being read, and the first event of each piece of it.
        self._held: collections.deque[tuple[int, Piece]] = collections.deque()
        self._start: Place | None = None

    def error_at(self, event: int, cause: str) -> ParseError:
        """Makes an error that points at a parser event.

        The event must be the first of the text, or belong to the latest value. If the text has no
        such event, the error points at its end.
        """
        return self._source.error(*((event == 0 and self._start) or self._place(event)), cause)

    def _place(self, event: int) -> Place:
        for first, piece in self._held:
            if first <= event:
                for token in itertools.islice(_TOKEN.finditer(piece.text), event - first, None):
                    return Place(piece.line).after(piece.text[: token.start()])
        last = self._held[-1][1]
        return Place(last.line).after(last.text.removesuffix("\n"))

    def _hold(self, piece: Piece, first_event: int) -> None:
        self._held.append((first_event, piece))
        needed = self._open_values[0].event if self._open_values else first_event
        while len(self._held) > 1 and self._held[1][0] <= needed:
            self._held.popleft()
        if self._start is None and _TOKEN.search(piece.text):
            self._start = self._place(0)

    def _events(self) -> Iterator[tuple[str, Any]]:
        events, count = ijson.sendable_list(), 0
        parser = ijson.basic_parse_coro(events, multiple_values=True)

        def feeds() -> Iterator[tuple[bytes, float | None]]:
            for piece in self._source.pieces:
                self._hold(piece, count)
                for text, number in _standard(piece.text):
                    for start in range(0, len(text), _FEED):
                        yield text[start : start + _FEED].encode(), number
            yield b"", None

        for feed, number in feeds():
            try:
                if feed:
                    parser.send(feed)
                elif self._start:
                    parser.close()
            except (ijson.JSONError, ValueError, decimal.InvalidOperation) as error:
                message = error.args[0].decode(errors="replace") if _is_bytes(error) else str(error)
                cause = f"this is not valid JSON: {message.splitlines()[0]}"
                raise self.error_at(count + len(events), cause) from None
            if number is not None:
                events[-1] = "number", number
            count += len(events)
            yield from events
            events.clear()

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        open_values, unpack_lists = self._open_values, self._unpack_lists
        key, unpacking = "", False
        for event, (kind, value) in enumerate(self._events()):
            if kind == "map_key":
                if (key := value) in open_values[-1]:
                    raise self.error_at(event, f"the key {key!r} appears twice in one object")
            elif kind == "end_array" and not open_values:
                unpacking = False
            elif kind in ("end_map", "end_array"):
                closed = open_values.pop()
                if not open_values:
                    yield closed, closed.event
            elif kind == "start_array" and unpack_lists and not unpacking and not open_values:
                unpacking = True
            elif (
                kind == "start_array"
                and not unpacking
                and not unpack_lists
                and (len(open_values) == 1 and open_values[0] == [])
            ):
                unpacking, open_values[0].event = True, event
            else:
                opens = kind in ("start_map", "start_array")
                if opens:
                    value = Object() if kind == "start_map" else List()
                    value.event = event
                if not open_values:
                    if not opens:
                        yield value, event
                elif isinstance(open_values[-1], List):
                    open_values[-1].append(value)
                else:
                    open_values[-1][key] = value
                if opens:
                    open_values.append(value)


def _standard(text: str) -> Iterator[tuple[str, float | None]]:
    """Splits text into standard JSON. A null that stands in for a number comes with that number."""
    done = 0
    if any(extension in text for extension in _EXTENSIONS):
        for found in _STRING_OR_EXTENSION.finditer(text):
            if found[1]:
                yield text[done : found.start()], None
                yield (" ", None) if found[1] == MARK else ("null ", float(found[1]))
                done = found.end()
    yield text[done:], None


def _is_bytes(error: Exception) -> bool:
    return bool(error.args) and isinstance(error.args[0], bytes)
