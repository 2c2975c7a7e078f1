"""Orders a graph's ops, since taking a loop's gradient upsets the graph's own order."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def in_order(ops: Sequence[T], needs: Callable[[T], Iterable[T]]) -> list[T]:
    """`ops` and all that they need, each after what it needs."""
    ordered: dict[T, None] = {}
    pending, started = list(reversed(ops)), set()
    while pending:
        if (op := pending[-1]) in started:
            ordered.setdefault(pending.pop())
        else:
            started.add(op)
            pending += [other for other in needs(op) if other not in started]
    return list(ordered)
