"""Changes to other packages' attributes that last only while some thread needs them."""

import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any


class Overlay:
    """A module with some of its names replaced."""

    def __init__(self, module: Any, **replacements: Any) -> None:
        vars(self).update(replacements, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class SharedPatches:
    """Each patch is (owner, attribute, a function from the stock value to its replacement).

    They reach every thread, so a replacement must act as the stock value does on the others. If an
    interrupt cuts `hold` or `release` short, the next call of either finishes its work.
    """

    def __init__(self, *patches: tuple[Any, str, Callable[[Any], Any]]) -> None:
        self._patches = patches
        self._lock = threading.RLock()
        self._holders: weakref.WeakSet[Any] = weakref.WeakSet()
        self._swaps: list[tuple[Any, str, Any, Any]] = []  # With the stock value and ours.
        self._complete = False

    def hold(self, holder: Any) -> None:
        with self._lock:
            self._holders.add(holder)
            if self._complete:
                return
            self._swaps = self._swaps or [
                (owner, name, inspect.getattr_static(owner, name), replace(getattr(owner, name)))
                for owner, name, replace in self._patches
            ]
            for owner, name, _, ours in self._swaps:
                setattr(owner, name, ours)
            self._complete = True

    def release(self, holder: Any) -> None:
        with self._lock:
            self._holders.discard(holder)
            if self._holders:
                return
            self._complete = False
            for owner, name, stock, _ in self._swaps:
                setattr(owner, name, stock)
            self._swaps = []
