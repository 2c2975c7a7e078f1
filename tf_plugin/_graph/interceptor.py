"""Who, if anyone, is to be shown the ops that the current thread runs."""

import collections
import threading
from collections.abc import Hashable
from typing import Any, Protocol

import tensorflow as tf

from tf_plugin._graph.op_view import Op

# On the thread object, so that a strategy's replica threads can be given their parent's.
_ATTRIBUTE = "_tf_plugin_interceptor"


class Interceptor(Protocol):
    key: Hashable  # Equal for interceptors that treat every op alike, so can share traces.

    def has_rule(self, op_type: str) -> bool: ...

    def wants(self, op_type: str) -> bool:
        """Asked of each op that runs: whether `on_op` is to be called for it."""

    def on_op(self, op: Op) -> list[tf.Tensor] | None:
        """Returns the outputs that stand for the op's, if it has recorded their gradient."""

    def tally(self) -> collections.Counter[Any]:
        """What it has counted so far."""

    def credit(self, counts: dict[Any, int]) -> None:
        """Adds to the tally; counts may be negative."""


class Period:
    """While it is open, the thread that opened it has this interceptor, or none.

    To close it takes one step that no interrupt can split: adding anything to `ended`. Periods may
    close in any order, as those of generators do.
    """

    def __init__(self, interceptor: Interceptor | None, ended: list[Any] | None = None) -> None:
        self.interceptor, self.ended = interceptor, [] if ended is None else ended
        self.outer: Period | None = None

    def __enter__(self) -> None:
        thread = threading.current_thread()
        self.outer = _innermost(thread)
        setattr(thread, _ATTRIBUTE, self)

    def __exit__(self, *exception: Any) -> None:
        self.ended.append(True)
        thread = threading.current_thread()
        setattr(thread, _ATTRIBUTE, _innermost(thread))


def _innermost(thread: threading.Thread) -> Period | None:
    period: Period | None = getattr(thread, _ATTRIBUTE, None)
    while period is not None and period.ended:
        period = period.outer
    return period


def current() -> Interceptor | None:
    period = _innermost(threading.current_thread())
    return None if period is None else period.interceptor


def hand_to(thread: threading.Thread, interceptor: Interceptor) -> None:
    setattr(thread, _ATTRIBUTE, Period(interceptor))


def suspended() -> Period:
    return Period(None)
