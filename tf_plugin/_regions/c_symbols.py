"""Binds a line of a table, such as `int npu_add(out, x, y, n)`, to a library's symbol."""

import ctypes
import re

import tensorflow as tf

from tf_plugin._regions.c_functions import MOST_ARGUMENTS, Argument, Function, Kind
from tf_plugin._regions.patterns import Pattern

_CALL = re.compile(r"\s*(?:(int|void)\s+)?([A-Za-z_]\w*)\s*\((.*)\)\s*;?\s*", re.ASCII)
_REAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", re.IGNORECASE)
_RESERVED = {"out": Kind.OUT, "n": Kind.LENGTH}
_RTLD_DL_SYMENT, _STT_OBJECT = 1, 1


def _is_variable(address: int) -> bool:
    """Whether the dynamic linker lists the symbol at that address as data."""
    info, entry = (ctypes.c_void_p * 4)(), ctypes.POINTER(ctypes.c_uint8)()
    ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), info, ctypes.byref(entry), _RTLD_DL_SYMENT)
    # The type is the low half of byte 4 of an Elf64_Sym.
    return bool(entry) and info[3] == address and entry[4] & 0xF == _STT_OBJECT


def _argument(word: str, variables: list[str]) -> Argument:
    if word in _RESERVED:
        return Argument(_RESERVED[word])
    if (name := word.removeprefix("*").strip()) in variables:
        return Argument(
            Kind.OPERAND if name == word else Kind.SCALAR_OPERAND, variables.index(name)
        )
    if _REAL.fullmatch(word):
        return Argument(Kind.REAL, real=float(word))
    if re.fullmatch(r"[-+]?(0|[1-9]\d{0,18}|0[xX][\da-fA-F]{1,16})", word) and int(
        word, 0
    ) in range(-(2**63), 2**64):
        return Argument(Kind.INTEGER, ctypes.c_int64(int(word, 0)).value)
    raise ValueError(f"the argument {word!r} is not `out`, `n`, a number or one of {variables}")


def bind(library: ctypes.CDLL, pattern: Pattern, call: str, dtype: tf.DType) -> Function:
    """Parses a call and looks up its symbol. Raises `ValueError` if either step fails."""
    if not isinstance(call, str) or not (parts := _CALL.fullmatch(call)):
        raise ValueError(f'{call!r} is not a call such as "npu_add(out, x, y, n)"')
    if clash := _RESERVED.keys() & set(pattern.variables):
        raise ValueError(f"a variable cannot be called {clash.pop()!r}")
    result, symbol, listed = parts.groups()
    words = [word.strip() for word in listed.split(",")]
    arguments = tuple(_argument(word, pattern.variables) for word in words)
    for needed in (*_RESERVED, *pattern.variables):
        if needed not in (word.lstrip("* ") for word in words):
            raise ValueError(f"{call!r} does not pass `{needed}`")
    reals = sum(argument.kind in (Kind.REAL, Kind.SCALAR_OPERAND) for argument in arguments)
    if max(reals, len(arguments) - reals) > MOST_ARGUMENTS:
        raise ValueError(f"a call has at most {MOST_ARGUMENTS} real arguments and as many others")
    try:
        address = ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
    except AttributeError:
        raise ValueError(f"{library._name} has no symbol {symbol!r}") from None
    indirect = _is_variable(address)
    if indirect and not ctypes.c_void_p.from_address(address).value:
        raise ValueError(f"{symbol!r} is a null pointer. Does the library need setting up first?")
    return Function(pattern, dtype, symbol, address, indirect, result == "int", arguments)
