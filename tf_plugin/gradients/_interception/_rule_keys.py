"""Tells when two functions are the same rule, as a lambda that is written inside a loop is."""

import dis
import functools
import hashlib
import types
import weakref
from collections.abc import Hashable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_VALUES = bool, int, float, complex, str, bytes, types.NoneType, np.generic, tf.DType
# These compare by identity: either they cannot change, or a trace reads them on every run.
_LIVE = tf.Tensor, tf.Variable, keras.Variable
_LIBRARIES = {"builtins", "functools", "keras", "math", "numpy", "operator", "tensorflow"}
# Through these a function can read what its code does not name.
_OPAQUE = {"__import__", "eval", "exec", "globals", "input", "open"}
_MOST_PARTS = 500

_keys: weakref.WeakKeyDictionary[Any, Hashable] = weakref.WeakKeyDictionary()


class _ByIdentity:
    """Compares by identity, and keeps its object alive so that no other takes its address."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other._target is self._target


class _UnknownError(Exception):
    """The function reads something that may have changed unseen."""


def key_of(function: Any) -> Hashable:
    """Returns a key that is equal for functions with the same code that read the same values.

    If in doubt, the keys differ, which costs only another trace.
    """
    if not isinstance(function, types.FunctionType | functools.partial):
        return _ByIdentity(function)
    # As with `tf.function`, one object keeps the meaning that it had when it was first seen.
    if function not in _keys:
        try:
            _keys[function] = tuple(_describe(function))
        except _UnknownError:
            _keys[function] = object()
    return _keys[function]


def _describe(function: Any) -> Iterator[Any]:
    pending: list[Any] = [function]
    numbers: dict[int, int] = {}
    for value in pending:
        if len(pending) > _MOST_PARTS:
            raise _UnknownError
        if isinstance(value, _VALUES):
            yield type(value), repr(value)
        elif isinstance(value, _LIVE) or _is_from_a_library(value):
            yield _ByIdentity(value)
        elif id(value) in numbers:
            yield numbers[id(value)]
        else:
            numbers[id(value)] = len(numbers)
            head, parts = _take_apart(value)
            yield head, len(parts)
            pending += parts


def _is_from_a_library(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] in {*_LIBRARIES, "tf_plugin"}
    # A decorated function has the module of the user's, and a closure may hold anything.
    plain = isinstance(value, type | types.FunctionType | np.ufunc) or (
        isinstance(value, types.BuiltinFunctionType)
        and isinstance(value.__self__, types.ModuleType)
    )
    package = str(getattr(value, "__module__", "numpy")).partition(".")[0]
    return plain and (
        package in _LIBRARIES
        or (package == "tf_plugin" and not getattr(value, "__closure__", None))
    )


def _take_apart(value: Any) -> tuple[Hashable, list[Any]]:
    if isinstance(value, types.FunctionType):
        try:
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        except ValueError:  # A variable of the closure is not assigned yet.
            raise _UnknownError from None
        read = [value.__globals__.get(name) for name in _globals_of(value.__code__)]
        keywords = tuple((value.__kwdefaults__ or {}).items())
        attributes = tuple(vars(value).items())
        return value.__code__, [*enclosed, *read, value.__defaults__, keywords, attributes]
    if isinstance(value, functools.partial):
        return "partial", [value.func, value.args, tuple(value.keywords.items())]
    if type(value) in (tuple, frozenset):
        return type(value).__name__, list(value)
    # A rule may write to a container, so it must be the same object as well as equal.
    if type(value) in (list, set, dict):
        return _ByIdentity(value), list(value.items() if isinstance(value, dict) else value)
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return _ByIdentity(value), [value.shape, hashlib.sha256(value.tobytes()).digest()]
    raise _UnknownError


@functools.lru_cache(256)
def _globals_of(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    steps = list(dis.get_instructions(code))
    own = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    if _OPAQUE.intersection(own) or any(step.opname == "IMPORT_NAME" for step in steps):
        raise _UnknownError
    return [*own, *(name for each in inner for name in _globals_of(each))]
