"""Compares a call with its function's definition, where the source is at hand.

It reads only plain definitions. Whatever it does not understand, such as a typedef, passes.
"""

import dataclasses
import re

import tensorflow as tf

from tf_plugin._regions.c_functions import Argument, Kind
from tf_plugin.extend._calls import Call, Variable

_INTEGER = re.compile(r"(u?int(\d+|ptr)|s?size|ptrdiff)_t|int|long|short|char|unsigned|_Bool|bool")


def checked(call: Call, source: str, elementwise: bool) -> Call:
    """Returns the call with its result's type. Raises `ValueError` if it cannot be right."""
    pattern = rf"\b(int|void)\s+{call.symbol}\s*\(([^()]*)\)\s*(?:noexcept\s*)?\{{"
    definitions = re.findall(pattern, source)
    if len(definitions) != 1:
        return call
    result, listed = definitions[0]
    parameters = [" ".join(each.split()) for each in listed.split(",")]
    if "<" in listed or "..." in listed:
        return call
    clash = f"{call.text!r} does not fit `{result} {call.symbol}({', '.join(parameters)})`"
    if call.result == "int" and result == "void":
        raise ValueError(f"{clash}, which returns no status")
    if len(parameters) != len(call.words):
        raise ValueError(f"{clash}, which has {len(parameters)} parameters")
    for place, (word, parameter) in enumerate(zip(call.words, parameters, strict=True), 1):
        passed = _type_of_argument(word, call.dtype, elementwise)
        taken = _type_of_parameter(parameter)
        is_null = word == Argument(Kind.INTEGER, 0) and "*" in (taken or "")
        if taken not in (None, passed) and not (is_null or (taken == "*" and "*" in passed)):
            raise ValueError(f"{clash}: argument {place} is passed as {passed}")
    return dataclasses.replace(call, result=call.result or result)


def _type_of_argument(word: Variable | Argument, dtype: tf.DType, elementwise: bool) -> str:
    real = "float" if dtype == tf.float32 else "double"
    if isinstance(word, Argument):
        return real if word.kind == Kind.REAL else "an integer"
    if word.by_value:
        return real if word.is_real else "an integer"
    return f"{real}*" if elementwise else "DLTensor*"


def _type_of_parameter(parameter: str) -> str | None:
    """A pointer to an unknown type is `*`."""
    star = "*" if re.search(r"[*&[]", parameter) else ""
    words = re.findall(r"\w+", parameter.partition("[")[0])
    for name in ("float", "double", "DLTensor"):
        if name in words:
            return name + star
    return f"an integer{star}" if any(map(_INTEGER.fullmatch, words)) else star or None
