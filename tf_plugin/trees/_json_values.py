"""JSON values of any depth, one at a time, that remember where they were read."""

import decimal
import itertools
import re
from collections.abc import Iterator
from typing import Any

import ijson

from tf_plugin.trees._source import ParseError, Source

# Each of these is one of the parser's events.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}]|[^][{}\s,:]+')
_FEED = 1 << 16


class Object(dict[str, Any]):
    __slots__ = ("event",)
    event: int


class List(list[Any]):
    __slots__ = ("event",)
    event: int


def error_at(source: Source, event: int, cause: str) -> ParseError:
    """Points at the token of that event, or if there is none at the end."""
    number, line = 1, ""
    for number, line in enumerate(source.lines(), 1):
        for token in _TOKEN.finditer(line):
            if event == 0:
                return source.error(number, token.start() + 1, cause)
            event -= 1
    return source.error(number, len(line) + 1, cause)


def _events(source: Source) -> Iterator[tuple[str, Any]]:
    events, count = ijson.sendable_list(), 0
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    feeds = (
        piece[start : start + _FEED].encode()
        for piece in source.pieces()
        for start in range(0, len(piece), _FEED)
    )
    for feed in itertools.chain(feeds, [b""]):
        try:
            if feed:
                parser.send(feed)
            elif count > 0 or next(source.pieces(), "").strip():
                parser.close()
        except (ijson.JSONError, ValueError, decimal.InvalidOperation) as error:
            message = error.args[0].decode(errors="replace") if _is_bytes(error) else str(error)
            cause = f"this is not valid JSON: {message.splitlines()[0]}"
            raise error_at(source, count + len(events), cause) from None
        count += len(events)
        yield from events
        events.clear()


def _is_bytes(error: Exception) -> bool:
    return bool(error.args) and isinstance(error.args[0], bytes)


def values(source: Source, unpack_lists: bool) -> Iterator[tuple[Any, int]]:
    """Each outermost value and its event; with `unpack_lists`, the items of an outermost list."""
    open_values: list[Any] = []
    key, unpacking = "", False
    for event, (kind, value) in enumerate(_events(source)):
        if kind == "map_key":
            if (key := value) in open_values[-1]:
                raise error_at(source, event, f"the key {key!r} appears twice in one object")
        elif kind == "end_array" and not open_values:
            unpacking = False
        elif kind in ("end_map", "end_array"):
            closed = open_values.pop()
            if not open_values:
                yield closed, closed.event
        elif kind == "start_array" and unpack_lists and not unpacking and not open_values:
            unpacking = True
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
