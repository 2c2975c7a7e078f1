"""Who, if anyone, is to be shown the ops that the current thread runs."""

import collections
import contextlib
import threading
from collections.abc import Hashable, Iterator
from typing import Any, Protocol

import tensorflow as tf

from tf_plugin._compat.op_view import Op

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


def current() -> Interceptor | None:
    return getattr(threading.current_thread(), _ATTRIBUTE, None)


def hand_to(thread: threading.Thread, interceptor: Interceptor | None) -> None:
    setattr(thread, _ATTRIBUTE, interceptor)


@contextlib.contextmanager
def using(interceptor: Interceptor | None) -> Iterator[None]:
    thread, previous = threading.current_thread(), current()
    hand_to(thread, interceptor)
    try:
        yield
    finally:
        hand_to(thread, previous)


def suspended() -> contextlib.AbstractContextManager[None]:
    return using(None)
