"""Hands the C functions of a backend, or of a `c_op`, to the kernels.

The structures mirror cc/kernels/elementwise/backends.cc.
"""

import ctypes
import enum
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_plugin import _native

STATUS, MESSAGE = "int", "const char*"
# The integer fields of a record, in their order.
NUMBERS = "is_double", "indirect", "returns_status", "returns_message", "arity", "argument_count"


class Kind(enum.IntEnum):
    OPERAND = 0
    SCALAR_OPERAND = 1
    OPERAND_LIST = 2
    OUT = 3
    LENGTH = 4
    INTEGER = 5
    REAL = 6
    DATA = 7
    AXIS_SIZE = 8
    RANK = 9
    SIZE = 10


class Argument(NamedTuple):
    kind: Kind
    integer: int = 0
    real: float = 0  # For an operand of a `c_op`, 1 if the function might write to it.
    axis: int = 0
    largest: int = 2**63 - 1  # The largest size that the parameter holds.


class BoundCall(NamedTuple):
    symbol: str
    address: int
    indirect: bool  # Whether the address holds a pointer to the function.
    result: str | None  # STATUS or MESSAGE, if the function can fail.
    arguments: tuple[Argument, ...]


class Entry(NamedTuple):
    """A call, under the key and dtype by which a kernel asks for it."""

    key: str
    dtype: tf.DType
    arity: int
    call: BoundCall


class _Argument(ctypes.Structure):
    _fields_ = tuple(
        (x, ctypes.c_double if x == "real" else ctypes.c_int64) for x in Argument._fields
    )


class _Record(ctypes.Structure):
    _fields_ = (
        ("pattern", ctypes.c_char_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in NUMBERS),
        ("arguments", ctypes.POINTER(_Argument)),
    )


def record_of(entry: Entry) -> _Record:
    call, count = entry.call, len(entry.call.arguments)
    return _Record(
        entry.key.encode(),
        call.symbol.encode(),
        call.address,
        entry.dtype == tf.float64,
        call.indirect,
        call.result == STATUS,
        call.result == MESSAGE,
        entry.arity,
        count,
        (_Argument * count)(*(_Argument(*argument) for argument in call.arguments)),
    )


def register(
    name: str,
    lock: int | None,
    entries: Sequence[Entry],
    limits: Sequence[int] = (1, 2**62, 1),
    device: int | None = None,
) -> None:
    """Registers a backend. Calls of functions that have the same `lock` never overlap."""
    function = _native.libraries.kernels.TfPluginRegisterBackend
    function.restype = None
    function(
        name.encode(),
        (ctypes.c_int64 * 3)(*limits),
        ctypes.c_void_p(lock),
        (_Record * len(entries))(*map(record_of, entries)),
        ctypes.c_int64(len(entries)),
        ctypes.c_void_p(device),
    )
