"""Changes to other packages' attributes that last only while some thread needs them."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Overlay:
    """A module with some of its names replaced."""

    def __init__(self, module: Any, **replacements: Any) -> None:
        vars(self).update(replacements, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class SharedPatches:
    """Each patch is (owner, attribute, a function from the stock value to its replacement).

    They reach every thread, so a replacement must act as the stock value does on the others.
    """

    def __init__(self, *patches: tuple[Any, str, Callable[[Any], Any]]) -> None:
        self._patches = patches
        self._lock = threading.Lock()
        self._users = 0
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                with contextlib.ExitStack() as undo:
                    for owner, name, replace in self._patches:
                        stock = inspect.getattr_static(owner, name)
                        setattr(owner, name, replace(getattr(owner, name)))
                        undo.callback(setattr, owner, name, stock)
                    self._undo = undo.pop_all()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._undo.close()
