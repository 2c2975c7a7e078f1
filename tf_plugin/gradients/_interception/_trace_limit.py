"""Bounds how many interceptors a function keeps traces for."""

import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

MOST_KEPT = 16


def make_room(kept: dict[Hashable, Any], function_name: str) -> Hashable | None:
    """Drops the oldest entry if there are too many, and returns its key."""
    if len(kept) <= MOST_KEPT:
        return None
    warnings.warn(
        f"{function_name!r} has been traced for more than {MOST_KEPT} sets of gradient rules. "
        "That is slow, and only the latest are kept. Define each rule once, outside the loop, and "
        "keep what changes in a `tf.Variable`.",
        stacklevel=1,
    )
    oldest = next(iter(kept))
    del kept[oldest]
    return oldest


class ScopedContext(NamedTuple):
    """The context of a trace that is made under an interceptor."""

    stock: Any
    key: Hashable


def make_room_in_cache(cache: Any, key: Hashable, function_name: str) -> None:
    """Evicts old traces from a `tf.function`'s cache, which is about to get one for `key`."""
    contexts = [
        each for each in list(cache._dispatch_dict) if isinstance(each.context, ScopedContext)
    ]
    dropped = make_room(dict.fromkeys([*(x.context.key for x in contexts), key]), function_name)
    stale = {each for each in contexts if each.context.key == dropped}
    for context in stale:
        cache._dispatch_dict.pop(context, None)
    for entry in list(cache._primary):
        if entry[0] in stale:
            cache._primary.pop(entry, None)
