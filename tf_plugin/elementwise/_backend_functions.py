"""A backend's functions: each is a C call, and the pattern of ops that it computes."""

import ctypes
from typing import NamedTuple

import tensorflow as tf

from tf_plugin._native.c_calls import parsing, shared_libraries
from tf_plugin._native.c_calls.parsing import Member, ParsedCall, Variable
from tf_plugin._native.c_calls.registry import Argument, BoundCall, Entry, Kind
from tf_plugin._regions.patterns import Pattern


class BackendFunction(NamedTuple):
    pattern: Pattern
    dtype: tf.DType
    call: BoundCall

    @property
    def symbol(self) -> str:
        return self.call.symbol

    @property
    def scalars(self) -> set[int]:
        """The variables that are passed by value."""
        return {x.integer for x in self.call.arguments if x.kind == Kind.SCALAR_OPERAND}

    @property
    def key(self) -> str:
        return self.pattern.key(self.scalars)

    @property
    def entry(self) -> Entry:
        return Entry(self.key, self.dtype, len(self.pattern.variables), self.call)


def bind(
    library: ctypes.CDLL, pattern: Pattern, dtype: tf.DType, call: ParsedCall
) -> BackendFunction:
    """Raises `ValueError` if the call does not fit the pattern, or its symbol is not found."""
    if clash := {"out", "n"} & set(pattern.variables):
        raise ValueError(f"a variable cannot be called {clash.pop()!r}")
    words = [word for word in call.words if not isinstance(word, Member)]
    if len(words) < len(call.words):
        raise ValueError("an array is passed by its name alone, and its size as `n`")
    meanings = {Variable("out"): Argument(Kind.OUT)}
    for place, name in enumerate(pattern.variables):
        meanings[Variable(name)] = Argument(Kind.OPERAND, place)
        meanings[Variable(name, by_value=True)] = Argument(Kind.SCALAR_OPERAND, place)
    variables = [word for word in call.words if isinstance(word, Variable)]
    if unknown := [each.name for each in variables if each not in meanings]:
        raise ValueError(
            f"the argument {unknown[0]!r} must be `out`, `n`, a number, or one of "
            f"{pattern.variables} with no dtype"
        )
    passed = [each.name for each in variables] + ["n"] * (parsing.LENGTH in call.words)
    if missing := [name for name in ("out", "n", *pattern.variables) if name not in passed]:
        raise ValueError(f"{call.text!r} does not pass `{missing[0]}`")
    parsing.check_counts(call.words)
    arguments = [meanings[x] if isinstance(x, Variable) else x for x in words]
    bound = shared_libraries.look_up(library, call.symbol, call.result, arguments)
    return BackendFunction(pattern, dtype, bound)
