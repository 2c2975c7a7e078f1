"""Reads a call of a C function, such as `int f(x, int32 index.data, *scale, 0.5, out)`."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._native.c_calls.registry import MESSAGE, Argument, Kind

DTYPES = {"float32": tf.float32, "float64": tf.float64}
LENGTH = Argument(Kind.LENGTH)
_MOST_REALS, _MOST_OTHERS = 8, 32  # As in cc/core/elementwise/foreign.cc.
_CALL = re.compile(
    r"\s*(?:(int|void)\s+|(const\s+char\s*\*)\s*)?([A-Za-z_]\w*)\s*\((.*)\)\s*;?\s*",
    re.ASCII | re.DOTALL,
)
_REAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,18}|0[xX][\da-fA-F]{1,16})")
_VARIABLE = re.compile(r"(?:(\w+)(?:\s+|(?=\*)))?(\*?)\s*([^\W\d]\w*(?:\[\d+\])?)(\..*)?")
_AXIS = re.compile(r"\.shape\[(-?\d{1,3})\]")
_MEMBERS = {".data": Kind.DATA, ".ndim": Kind.RANK, ".size": Kind.SIZE}
_TENSOR_DTYPES = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


class Variable(NamedTuple):
    name: str
    by_value: bool = False
    dtype: tf.DType | None = None  # None stands for the dtype of the function.


class Member(NamedTuple):
    """An array's plain pointer, or one of its sizes."""

    of: Variable
    kind: Kind
    axis: int = 0


Word = Variable | Member | Argument


class ParsedCall(NamedTuple):
    text: str
    result: str | None  # STATUS, MESSAGE or "void", if the call says which.
    symbol: str
    words: list[Word]


def by_dtype(calls: Any, default: str) -> dict[tf.DType, ParsedCall]:
    """Parses one call, or a dict with a call for each dtype. Raises `ValueError` if it cannot."""
    given = calls if isinstance(calls, Mapping) and calls else {default: calls}
    return {DTYPES[_checks.choice("dtype", key, DTYPES)]: _parse(x) for key, x in given.items()}


def variable_of(word: Word) -> Variable | None:
    return word.of if isinstance(word, Member) else word if isinstance(word, Variable) else None


def is_real(word: Word) -> bool:
    """Whether it is passed in a floating-point register."""
    if isinstance(word, Variable):
        return word.by_value and word.dtype is None
    return word.kind == Kind.REAL


def check_counts(words: Sequence[Word]) -> None:
    reals = sum(map(is_real, words))
    if reals > _MOST_REALS or len(words) - reals > _MOST_OTHERS:
        raise ValueError(
            f"a call has at most {_MOST_REALS} real arguments and {_MOST_OTHERS} others"
        )


def _parse(text: Any) -> ParsedCall:
    if not isinstance(text, str) or not (parts := _CALL.fullmatch(text)):
        raise ValueError(f'{text!r} is not a call such as "npu_add(out, x, y, n)"')
    result, message, symbol, listed = parts.groups()
    words = [_word(each.strip()) for each in listed.split(",")]
    return ParsedCall(text, MESSAGE if message else result, symbol, words)


def _word(text: str) -> Word:
    if text == "n":
        return LENGTH
    if _REAL.fullmatch(text):
        return Argument(Kind.REAL, real=float(text))
    if _INTEGER.fullmatch(text) and int(text, 0) in range(-(2**63), 2**64):
        return Argument(Kind.INTEGER, ctypes.c_int64(int(text, 0)).value)
    if not (parts := _VARIABLE.fullmatch(text)):
        raise ValueError(f"the argument {text!r} is not a name or a number")
    declared, star, name, member = parts.groups()
    dtype = declared and tf.as_dtype(
        _checks.choice(f"the dtype of {name}", declared, _TENSOR_DTYPES)
    )
    if star and dtype and not dtype.is_integer:
        raise ValueError(f"{text!r} is passed by value, so it can only name an integer dtype")
    variable = Variable(name, bool(star), dtype)
    if member is None:
        return variable
    if axis := _AXIS.fullmatch(member):
        return Member(variable, Kind.AXIS_SIZE, int(axis[1]))
    if member not in _MEMBERS:
        raise ValueError(
            f"{text!r} must end in `.data`, `.shape[0]` or the like, `.ndim` or `.size`"
        )
    return Member(variable, _MEMBERS[member])
