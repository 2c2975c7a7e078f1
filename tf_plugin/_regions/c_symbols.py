"""Binds a line of a table, such as `int npu_add(out, x, y, n)`, to a library's symbol."""

import ctypes
import os
import re
from collections.abc import Sequence

import tensorflow as tf

from tf_plugin._regions import c_libraries
from tf_plugin._regions.c_functions import MOST_ARGUMENTS, Argument, Call, Function, Kind
from tf_plugin._regions.patterns import Pattern

Library = str | os.PathLike[str] | ctypes.CDLL

DTYPES = {"float32": tf.float32, "float64": tf.float64}
_CALL = re.compile(r"\s*(?:(int|void)\s+)?([A-Za-z_]\w*)\s*\((.*)\)\s*;?\s*", re.ASCII)
_REAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", re.IGNORECASE)
RESERVED = {"out": Kind.OUT, "n": Kind.LENGTH}
_RTLD_DL_SYMENT, _STT_OBJECT = 1, 1


def _is_variable(address: int) -> bool:
    """Whether the dynamic linker lists the symbol at that address as data."""
    info, entry = (ctypes.c_void_p * 4)(), ctypes.POINTER(ctypes.c_uint8)()
    ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), info, ctypes.byref(entry), _RTLD_DL_SYMENT)
    # The type is the low half of byte 4 of an Elf64_Sym.
    return bool(entry) and info[3] == address and entry[4] & 0xF == _STT_OBJECT


def open_library(library: Library) -> ctypes.CDLL:
    """Raises `OSError` if it cannot be loaded, and `ValueError` if an older build of it is."""
    if not isinstance(library, ctypes.CDLL):
        name = os.fspath(library)
        with c_libraries.keeping_arithmetic():
            # The linker does not look for a bare name in the working directory.
            library = ctypes.CDLL(os.path.abspath(name) if os.path.exists(name) else name or "?")
    c_libraries.refuse_stale(library)
    return library


def split(call: str) -> tuple[str | None, str, list[str]]:
    """Returns the type of the result if the call gives it, the symbol, and the arguments."""
    if not isinstance(call, str) or not (parts := _CALL.fullmatch(call)):
        raise ValueError(f'{call!r} is not a call such as "npu_add(out, x, y, n)"')
    result, symbol, listed = parts.groups()
    return result, symbol, [word.strip() for word in listed.split(",")]


def literal(word: str) -> Argument | None:
    if _REAL.fullmatch(word):
        return Argument(Kind.REAL, real=float(word))
    is_integer = re.fullmatch(r"[-+]?(0|[1-9]\d{0,18}|0[xX][\da-fA-F]{1,16})", word)
    if is_integer and int(word, 0) in range(-(2**63), 2**64):
        return Argument(Kind.INTEGER, ctypes.c_int64(int(word, 0)).value)
    return None


def check_counts(arguments: int, reals: int) -> None:
    if max(reals, arguments - reals) > MOST_ARGUMENTS:
        raise ValueError(f"a call has at most {MOST_ARGUMENTS} real arguments and as many others")


def look_up(
    library: ctypes.CDLL, symbol: str, returns_status: bool, arguments: Sequence[Argument]
) -> Call:
    try:
        address = ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
    except AttributeError:
        raise ValueError(f"{library._name} has no symbol {symbol!r}") from None
    indirect = _is_variable(address)
    if indirect and not ctypes.c_void_p.from_address(address).value:
        raise ValueError(f"{symbol!r} is a null pointer. Does the library need setting up first?")
    return Call(symbol, address, indirect, returns_status, tuple(arguments))


def _argument(word: str, variables: list[str]) -> Argument:
    if word in RESERVED:
        return Argument(RESERVED[word])
    if (name := word.removeprefix("*").strip()) in variables:
        return Argument(
            Kind.OPERAND if name == word else Kind.SCALAR_OPERAND, variables.index(name)
        )
    if number := literal(word):
        return number
    raise ValueError(f"the argument {word!r} is not `out`, `n`, a number or one of {variables}")


def bind(library: ctypes.CDLL, pattern: Pattern, call: str, dtype: tf.DType) -> Function:
    """Parses a call and looks up its symbol. Raises `ValueError` if either step fails."""
    result, symbol, words = split(call)
    if clash := RESERVED.keys() & set(pattern.variables):
        raise ValueError(f"a variable cannot be called {clash.pop()!r}")
    arguments = [_argument(word, pattern.variables) for word in words]
    for needed in (*RESERVED, *pattern.variables):
        if needed not in (word.lstrip("* ") for word in words):
            raise ValueError(f"{call!r} does not pass `{needed}`")
    check_counts(len(arguments), sum(x.kind in (Kind.REAL, Kind.SCALAR_OPERAND) for x in arguments))
    return Function(pattern, dtype, look_up(library, symbol, result == "int", arguments))
