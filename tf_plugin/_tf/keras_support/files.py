"""Stores the weights of a wrapper inside a model where those of its original would be.

Keras names each member of a list by its class, and numbers equal names. Under the wrappers' own
class, two models with wrappers in different places would exchange the wrong weights.
"""

import collections
import contextvars
import functools
from collections.abc import Iterable
from typing import Any

from tf_plugin._tf import patches, private
from tf_plugin._tf.keras_support.proxy import CLASSED_AS_ORIGINAL, ProxyModel, has_path, innermost


@functools.cache
def store_wrappers_as_originals() -> None:
    def walk(as_originals: bool, stock: Any, *arguments: Any, **keywords: Any) -> None:
        context = contextvars.copy_context()
        context.run(CLASSED_AS_ORIGINAL.set, as_originals)
        context.run(stock, *arguments, **keywords)

    def load(stock: Any, container: Any, store: Any, *others: Any, **keywords: Any) -> None:
        members = list(container.values() if isinstance(container, dict) else container)
        is_old = False
        if store is not None and any(isinstance(member, ProxyModel) for member in members):
            # Up to version 0.2.0, files had the names of the wrappers' own classes.
            found = functools.partial(_count_stored, store, keywords["inner_path"])
            unread = [id(x) not in (keywords["visited_saveables"] or ()) for x in members]
            is_old = found(members, unread) > found(map(innermost, members), unread)
        walk(not is_old, stock, container, store, *others, **keywords)

    patches.wrap_for_good("saving_lib._save_container_state", functools.partial(walk, True))
    patches.wrap_for_good("saving_lib._load_container_state", load)


def _count_stored(store: Any, folder: str, members: Iterable[Any], unread: list[bool]) -> int:
    count, earlier = 0, collections.Counter[str]()
    for member, is_wanted in zip(members, unread, strict=True):
        name = private.to_snake_case(type(member).__name__)
        suffix = f"_{earlier[name]}" if earlier[name] else ""
        count += is_wanted and has_path(store, f"{folder}/{name}{suffix}")
        earlier[name] += 1
    return count
