"""Compares a call with its function's types, as the compiler recorded them for a debugger."""

import collections
import dataclasses
import json
import re
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tf_plugin._native.c_calls.parsing import Member, Variable, Word, is_real, variable_of
from tf_plugin._native.c_calls.registry import MESSAGE, STATUS, Argument, Kind
from tf_plugin.extend import _build
from tf_plugin.extend._cache import cached
from tf_plugin.extend._interface import OpCall, is_result

# What `readelf` prints for an entry of DWARF, and for each of the entry's attributes.
_ENTRY = re.compile(r"^ <(\d+)><(\w+)>: .*\(DW_TAG_(\w+)\)\n((?:    <.*\n)*)", re.MULTILINE)
_ATTRIBUTE = re.compile(r"DW_AT_(\w+) *: (?:\(.*\): )?(.*)")
_TRANSPARENT = "typedef", "volatile_type", "restrict_type", "atomic_type", "array_type"
_REALS = {32: "float", 64: "double"}
_POINTEES = {
    "float": [tf.float32, tf.complex64],
    "double": [tf.float64, tf.complex128],
    "another type": [tf.complex64, tf.complex128, tf.float16, tf.bfloat16],
}
_AS_INTEGERS = (
    *(tf.as_dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(tf.bool, tf.float16, tf.bfloat16),
)
_LONGEST_PIECE = 2048  # The kernel's largest `n`.


class CType(NamedTuple):
    """A type without its typedefs. For a pointer, the fields describe what it points to."""

    kind: str  # "void", "an integer", "float", "double", "a struct" or "another type".
    bits: int = 0
    is_signed: bool = True
    is_const: bool = False
    stars: int = 0

    @property
    def integers(self) -> range:
        least = -(2**self.bits // 2) * self.is_signed
        return range(least, least + 2**self.bits)

    @property
    def dtypes(self) -> list[tf.DType]:
        """Those of the tensors that it may point to. C has no half floats, and keeps their bits."""
        if self.kind != "an integer":
            return _POINTEES.get(self.kind, [])
        size = max(self.bits // 8, 1)
        return [tf.bool] if self.bits == 1 else [x for x in _AS_INTEGERS if x.size == size]

    def __str__(self) -> str:
        if not self.stars:
            return self.kind
        return f"{'const ' * self.is_const}{self.kind.split(' ', 1)[-1]}{'*' * self.stars}"


def of_library(library: Path, build: _build.Build) -> dict[str, list[CType]]:
    """Gives the type of each function's result, then those of its parameters."""
    listing = cached(
        [library.name, CType._fields],
        ".types",
        lambda path: path.write_text(json.dumps(_read(build.debug_info(library)))),
    )
    found = json.loads(listing.read_text())
    return {symbol: [CType(*fields) for fields in types] for symbol, types in found.items()}


def _read(text: str) -> dict[str, list[CType]]:
    entries, children, parents = {}, collections.defaultdict(list), {-1: ""}
    for depth, offset, tag, attributes in _ENTRY.findall(text):
        parents[int(depth)] = key = f"<0x{offset}>"
        entries[key] = {"tag": tag, **dict(_ATTRIBUTE.findall(attributes))}
        children[parents[int(depth) - 1]].append(entries[key])

    def type_of(user: dict[str, str]) -> CType:
        if "type" not in user:
            return CType("void")
        entry = entries.get(user["type"].partition(",")[0], {"tag": "unknown"})
        tag, bits = entry["tag"], 8 * int(entry.get("byte_size", "0"), 0)
        if tag in _TRANSPARENT:
            return type_of(entry)
        if tag == "const_type":
            return inner if (inner := type_of(entry)).stars else inner._replace(is_const=True)
        if tag in ("pointer_type", "reference_type"):
            return (inner := type_of(entry))._replace(stars=inner.stars + 1)
        encoding = entry.get("encoding", "")
        if "boolean" in encoding:  # Compilers take it for granted that it is 0 or 1.
            return CType("an integer", 1, is_signed=False)
        if tag == "enumeration_type" or "signed" in encoding:
            return CType("an integer", bits, "unsigned" not in encoding)
        if "(float)" in encoding and bits in _REALS:
            return CType(_REALS[bits], bits)
        return CType("a struct" if tag in ("structure_type", "class_type") else "another type")

    found = {}
    # A definition comes later than a declaration, and so replaces it.
    for key, entry in sorted(entries.items(), key=lambda item: "declaration" not in item[1]):
        symbol = entry.get("linkage_name") or entry.get("name", "_Z")
        if entry["tag"] == "subprogram" and "external" in entry and not symbol.startswith("_Z"):
            parameters = (x for x in children[key] if x["tag"] == "formal_parameter")
            found[symbol] = [type_of(entry), *map(type_of, parameters)]
    return found


def checked(call: OpCall, types: list[CType], elementwise: bool) -> OpCall:
    """Returns the call with what the types add to it. Raises `ValueError` if it cannot be right."""
    result, *parameters = types
    clash = f"{call.text!r} does not fit the function {call.symbol}"
    is_integer = result.kind == "an integer" and not result.stars
    if result.kind in ("a struct", "another type") and not result.stars:
        raise ValueError(f"{clash}, which returns {result}")
    if call.result == STATUS and not (is_integer and result.bits >= 32):
        raise ValueError(f"{clash}, which returns no status. A status is an `int`")
    is_message = result._replace(is_signed=True) == CType("an integer", 8, True, True, 1)
    if call.result == MESSAGE and (result.stars, result.bits) != (1, 8):
        raise ValueError(f"{clash}, which returns no message. A message is a `const char*`")
    if len(parameters) != len(call.words):
        raise ValueError(f"{clash}, which has {len(parameters)} parameters")
    pairs = list(zip(call.words, parameters, strict=True))
    pointers = [(variable_of(word), taken) for word, taken in pairs if taken.stars]
    inputs = frozenset([*call.arrays, *call.scalars])
    writable = inputs & {variable for variable, taken in pointers if not taken.is_const}
    for place, (word, taken) in enumerate(pairs, 1):
        if problem := _misfit(word, taken, _REALS[8 * call.dtype.size], elementwise):
            raise ValueError(f"{clash}: argument {place} {problem}")
        # The elements of a `const DLTensor` may be written, so there `const` is only a hint.
        is_sure = elementwise or writable or isinstance(word, Member)
        if variable_of(word) in call.outs and taken.stars and taken.is_const and is_sure:
            raise ValueError(
                f"{clash}: argument {place} is `out`, but its parameter is `const`. Are the "
                "arguments in the function's order?"
            )
    if any(word in call.outs and taken.is_const for word, taken in pairs):
        writable = inputs  # It writes through `const`, so that promises nothing.
    found = MESSAGE if is_message else STATUS if is_integer and result.bits == 32 else "void"
    call = dataclasses.replace(
        call,
        result=call.result or found,
        read_only=inputs - writable,
        # Where a word is passed twice, its narrowest parameter comes last.
        ranges={x: y.integers for x, y in sorted(pairs, key=lambda p: -p[1].bits) if not y.stars},
        pointees={
            word.of.name: taken.dtypes
            for word, taken in pairs
            if isinstance(word, Member) and taken.stars and taken.kind != "void"
        },
    )
    for each in inputs:
        if not is_result(each.name):  # The dtypes of those are known only once the op is called.
            call.check_pointer(each.name, each.dtype or call.dtype)
    return call


def _misfit(word: Word, taken: CType, real: str, elementwise: bool) -> str | None:
    if isinstance(word, Variable) and not word.by_value:
        passed = f"{real}*" if elementwise else "DLTensor*"
        fits = taken.stars == 1 and taken.kind in ("void", real if elementwise else "a struct")
        if not (fits or elementwise) and taken.stars == 1:
            return f"is passed as {passed}, but its parameter is {taken}. Add `.data` to it"
    elif isinstance(word, Member) and word.kind == Kind.DATA:
        passed, fits = "a pointer to numbers", taken.stars == 1 and taken.kind != "a struct"
    else:
        passed = real if is_real(word) else "an integer"
        fits = word == Argument(Kind.INTEGER, 0) if taken.stars else taken.kind == passed
    if not fits or (taken.bits > 64 and not taken.stars):
        return f"is passed as {passed}, but its parameter is {taken}"
    if isinstance(word, Argument) and not taken.stars:
        largest = _LONGEST_PIECE if word.kind == Kind.LENGTH else word.integer
        if not -(2**taken.bits) // 2 <= largest < 2**taken.bits:
            return f"does not fit in its parameter's {taken.bits} bits"
    return None
