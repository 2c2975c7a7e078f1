"""Hands a backend's functions to the kernel.

The structures mirror cc/kernels/elementwise/backends.cc.
"""

import ctypes
import enum
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._regions.patterns import Pattern

# The limit for integers and pointers together, and separately for floating-point numbers.
MOST_ARGUMENTS = 8


class Kind(enum.IntEnum):
    OPERAND = 0
    SCALAR_OPERAND = 1
    OPERAND_LIST = 2
    OUT = 3
    LENGTH = 4
    INTEGER = 5
    REAL = 6


class Argument(NamedTuple):
    kind: Kind
    integer: int = 0
    real: float = 0


class Function(NamedTuple):
    pattern: Pattern
    dtype: tf.DType
    symbol: str
    address: int
    indirect: bool  # Whether the address holds a pointer to the function.
    returns_status: bool
    arguments: tuple[Argument, ...]

    @property
    def scalars(self) -> set[int]:
        """The variables that are passed by value."""
        return {x.integer for x in self.arguments if x.kind == Kind.SCALAR_OPERAND}

    @property
    def key(self) -> str:
        return self.pattern.key(self.scalars)


class _Argument(ctypes.Structure):
    _fields_ = ("kind", ctypes.c_int64), ("integer", ctypes.c_int64), ("real", ctypes.c_double)


class _Record(ctypes.Structure):
    _fields_ = (
        ("pattern", ctypes.c_char_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("is_double", "indirect", "returns_status", "arity")),
        ("argument_count", ctypes.c_int64),
        ("arguments", ctypes.POINTER(_Argument)),
    )


def _record(function: Function) -> _Record:
    count = len(function.arguments)
    return _Record(
        function.key.encode(),
        function.symbol.encode(),
        function.address,
        function.dtype == tf.float64,
        function.indirect,
        function.returns_status,
        len(function.pattern.variables),
        count,
        (_Argument * count)(*(_Argument(*argument) for argument in function.arguments)),
    )


def register(
    name: str, limits: Sequence[int], lock: int | None, functions: Sequence[Function]
) -> None:
    """Registers a backend. Calls of functions that have the same `lock` never overlap."""
    entry = _native.libraries.kernels.TfPluginRegisterBackend
    entry.restype = None
    entry(
        name.encode(),
        (ctypes.c_int64 * 3)(*limits),
        ctypes.c_void_p(lock),
        (_Record * len(functions))(*map(_record, functions)),
        ctypes.c_int64(len(functions)),
    )
