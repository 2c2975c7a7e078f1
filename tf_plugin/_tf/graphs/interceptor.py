"""Tracks each thread's interceptor: the object, if any, that is shown the ops that it runs."""

import collections
import threading
from collections.abc import Hashable
from typing import Any, Protocol

import tensorflow as tf

from tf_plugin._tf.graphs.op_view import Op

# The state is kept on the thread object, so that replica threads can be given their parent's.
_ATTRIBUTE = "_tf_plugin_interceptor"


class Interceptor(Protocol):
    key: Hashable  # Interceptors with equal keys treat every op alike, and share traces.

    def has_rule(self, op_type: str) -> bool: ...

    def wants(self, op_type: str) -> bool:
        """Whether to call `on_op` for an op of this type. It is asked for every op that runs."""

    def on_op(self, op: Op) -> list[tf.Tensor] | None:
        """Returns the outputs that stand for the op's, if it has recorded their gradient."""

    def tally(self) -> collections.Counter[Any]:
        """Returns the counts of ops that the interceptor has kept so far."""

    def credit(self, counts: dict[Any, int]) -> None:
        """Adds to the tally; counts may be negative."""


class Period:
    """A span of time in which the thread that opened it has a given interceptor, or none.

    Periods may close in any order, as they do in generators.
    """

    def __init__(self, interceptor: Interceptor | None) -> None:
        self.interceptor, self.ended = interceptor, False
        self.outer: Period | None = None

    def __enter__(self) -> None:
        thread = threading.current_thread()
        self.outer = _innermost(thread)
        setattr(thread, _ATTRIBUTE, self)

    def __exit__(self, *exception: Any) -> None:
        self.ended = True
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
