"""Finds the Python values that an optimizer's code can read, since a trace freezes them.

The search follows, from the optimizer, every name that the code found so far mentions. So it may
find too much, which costs only time.
"""

import dataclasses
import dis
import functools
import inspect
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_LIBRARIES = {"tensorflow", "keras", "numpy", "tf_plugin", *sys.stdlib_module_names} - {"__main__"}
# The code of optimizers in those libraries is read as a user's is.
_OPTIMIZERS = (
    "keras.src.optimizers",
    "keras.src.backend.tensorflow.optimizer",
    "tf_plugin.optimizers._addons",
)
# A trace gets these as inputs, or through stand-ins.
_NOT_FOLLOWED = {"learning_rate", "_var_key", "_get_variable_index"}
# With these, code can tell one variable from another that has the same attributes.
_IDENTIFYING = {"id", "is", "ref", "hash", "str", "repr", "format", "vars"}
_MAKING_VARIABLES = {"add_variable", "add_variable_from_reference", "add_optimizer_variables"}
_CLOCKS_AND_DICE = {"time", "datetime", "random", "secrets", "uuid"}
_STATEFUL = Iterator, random.Random, np.random.Generator, np.random.RandomState
_PLAIN = bool, int, float, complex, str, bytes, type(None), np.generic
VARIABLES = keras.Variable, tf.Variable
_MISSING = object()


def _is_library(module: str | None) -> bool:
    module = module or ""
    return module.partition(".")[0] in _LIBRARIES and not module.startswith(_OPTIMIZERS)


def _is_tally(following: list[dis.Instruction]) -> bool:
    """Whether what was just loaded is only counted up or appended to, as in `calls += 1`."""
    if following and following[0].argval == "append":
        return True
    if len(following) < 2 or following[0].opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return False
    return following[1].opname == "INPLACE_ADD" or following[1].argrepr == "+="


@functools.lru_cache(maxsize=1024)
def _names_read(code: types.CodeType) -> frozenset[str]:
    names: set[str] = set()
    steps = list(dis.get_instructions(code))
    for place, step in enumerate(steps):
        if isinstance(step.argval, types.CodeType):
            names |= _names_read(step.argval)
        elif step.opname == "IS_OP" and steps[place - 1].opname != "LOAD_CONST":
            names.add("is")
        elif "FAST" in step.opname or not step.opname.startswith(("LOAD_", "IMPORT_")):
            continue
        elif isinstance(step.argval, str) and not _is_tally(steps[place + 1 : place + 3]):
            names.add(step.argval)  # Strings count too, for `getattr`.
    return frozenset(names)


def same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _PLAIN) and bool(a == b))


@dataclasses.dataclass
class _Watch:
    name: str
    changed: Callable[[], bool]
    restore: Callable[[], Any]


class PythonState:
    """What the code behind `names` could read when this was made."""

    def __init__(self, optimizer: Any, names: Iterable[str], functions: Iterable[Any]) -> None:
        self.names = set(names)
        self.variables: set[int] = set()  # The ids of variables that the code can name directly.
        self.volatile: str | None = None  # Why two runs of the code may differ, if they may.
        self._reaches_layers = self._reaches_numpy = False
        self._watches: list[_Watch] = []
        self._seen: dict[int, Any] = {}
        self._scopes: list[tuple[MutableMapping[str, Any] | Any, set[str]]] = []
        self._optimizer = optimizer
        self._reach("", optimizer)
        for function in functions:
            self._reach_function(function)
        while any([self._look_in(*scope) for scope in list(self._scopes)]):  # noqa: C419
            pass
        if self._reaches_numpy and "random" in self.names:
            self.volatile = "it uses NumPy's random numbers"

    @property
    def identifies_variables(self) -> bool:
        return self._reaches_layers or not _IDENTIFYING.isdisjoint(self.names)

    @property
    def makes_variables(self) -> bool:
        return not _MAKING_VARIABLES.isdisjoint(self.names)

    def first_change(self) -> str | None:
        return next((watch.name for watch in self._watches if watch.changed()), None)

    def stop_watching(self) -> None:
        self._watches = []

    def restore(self) -> None:
        for watch in self._watches:
            if watch.changed():
                watch.restore()

    def _look_in(self, scope: Any, done: set[str]) -> bool:
        """Follows the names that are new to a class or a dictionary of attributes."""
        fresh = self.names - done - _NOT_FOLLOWED
        done |= fresh
        entries = vars(scope) if isinstance(scope, type) else scope
        for name in fresh:
            # An attribute that the optimizer gains later would hide one of its class.
            if name in entries or entries is vars(self._optimizer):
                self._watch_entry(scope, entries, name)
        return bool(fresh)

    def _watch_entry(self, scope: Any, entries: Any, name: str) -> None:
        value = entries.get(name, _MISSING)

        def restore() -> None:
            if isinstance(scope, type):
                setattr(scope, name, value)
            elif value is _MISSING:
                del entries[name]
            else:
                entries[name] = value

        self._watch(name, lambda: not same(entries.get(name, _MISSING), value), restore)
        if value is not _MISSING:
            self._reach(name, value, in_optimizer=entries is vars(self._optimizer))

    def _watch(self, name: str, changed: Callable[[], bool], restore: Callable[[], Any]) -> None:
        self._watches.append(_Watch(name, changed, restore))

    def _reach(self, name: str, value: Any, in_optimizer: bool = False) -> None:
        if isinstance(value, VARIABLES):
            self.variables.add(id(getattr(value, "_value", value)))
        if isinstance(value, (*_PLAIN, *VARIABLES, tf.Tensor)) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, list | tuple | set | frozenset | dict):
            self._reach_container(name, value, in_optimizer)
        elif isinstance(value, np.ndarray):
            copy = value.copy()
            changed = lambda: value.tobytes() != copy.tobytes()  # noqa: E731
            self._watch(name, changed, lambda: np.copyto(value, copy))
        elif isinstance(value, types.ModuleType):
            self._reach_module(name, value)
        elif isinstance(value, _STATEFUL) or isinstance(getattr(value, "__self__", 0), _STATEFUL):
            self.volatile = f"it draws from `{name}`"
        elif isinstance(value, types.FunctionType):
            if not _is_library(value.__globals__.get("__name__")):
                self._reach_function(value)
            self._reach(name, getattr(value, "__wrapped__", None))
        elif isinstance(value, type):
            if value is not object and not _is_library(value.__module__):
                self._scopes.append((value, set()))
            for base in value.__bases__:
                self._reach(name, base)
        else:
            self._reach_object(name, value)

    def _reach_container(self, name: str, container: Any, in_optimizer: bool) -> None:
        def items() -> list[Any]:
            return (
                [*container, *container.values()] if isinstance(container, dict) else [*container]
            )

        def changed() -> bool:
            now = items()
            if len(now) != len(before):
                return True
            return not (all(map(operator.is_, now, before)) or all(map(same, now, before)))

        def restore() -> None:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(copy)

        before, copy = items(), dict(container) if isinstance(container, dict) else [*container]
        if not isinstance(container, tuple | frozenset):
            self._watch(name, changed, restore)
        # The slots in a table are looked up by variable, which is seen when it happens.
        is_table = in_optimizer and self._optimizer._is_by_variable(container)
        named = set(self.variables)
        for item in before:
            self._reach(name, item)
        if is_table:
            self.variables = named

    def _reach_module(self, name: str, module: types.ModuleType) -> None:
        self._reaches_numpy |= module is np
        if module.__name__ in _CLOCKS_AND_DICE or module is np.random:
            self.volatile = f"it uses `{name}`"
        elif not _is_library(module.__name__):
            self._scopes.append((vars(module), set()))

    def _reach_function(self, function: types.FunctionType) -> None:
        names = _names_read(function.__code__)
        self.names |= names
        for name in names & function.__globals__.keys():
            self._watch_entry(function.__globals__, function.__globals__, name)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name in names:
                self._watch_cell(name, cell)
        self._reach(function.__name__, (function.__defaults__, function.__kwdefaults__))

    def _watch_cell(self, name: str, cell: types.CellType) -> None:
        if cell == types.CellType():  # Its variable has no value yet.
            return
        value = cell.cell_contents
        restore = functools.partial(setattr, cell, "cell_contents", value)
        self._watch(name, lambda: not same(cell.cell_contents, value), restore)
        self._reach(name, value)

    def _reach_object(self, name: str, value: Any) -> None:
        module = type(value).__module__
        if inspect.isbuiltin(value) and value.__module__ in _CLOCKS_AND_DICE:
            self.volatile = f"it calls `{name}`"
        # What methods, properties, partial functions and `tf.function`s hold.
        for part in ("__func__", "__self__", "fget", "func", "args", "keywords", "python_function"):
            if _is_library(module) and not inspect.isbuiltin(value) and hasattr(type(value), part):
                self._reach(name, getattr(value, part))
        self._reaches_layers |= isinstance(value, keras.Layer | tf.Module)
        if callable(value):
            self.names.add("__call__")
        self._reach(name, type(value))
        is_plumbing = module.startswith(("tensorflow", "tf_plugin.optimizers._fusion._state"))
        if not is_plumbing and isinstance(getattr(value, "__dict__", None), dict):
            self._scopes.append((vars(value), set()))
