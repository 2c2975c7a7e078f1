"""What the calls of a `c_op` say of its inputs, attributes and gradients."""

import dataclasses
import keyword
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_plugin._native.c_calls import parsing
from tf_plugin._native.c_calls.parsing import (
    LENGTH,
    Member,
    ParsedCall,
    Variable,
    Word,
    variable_of,
)
from tf_plugin._native.c_calls.registry import Argument, Kind
from tf_plugin.extend._attributes import Attribute

# Once they are read, these names always end in their number, as in `out0`.
_NUMBERED = re.compile(r"(out|output|upstream)(0|[1-9]\d?)?")


@dataclasses.dataclass(frozen=True)
class OpCall:
    text: str
    result: str | None
    symbol: str
    words: list[Word]
    dtype: tf.DType
    # What the kernel is given and gives, in its order. A gradient's `upstream` ends the arrays.
    arrays: list[Variable]
    scalars: list[Variable]  # With every attribute, since those never broadcast.
    outs: list[Variable]
    gradient_of: list[str]  # In a backward call, the input that each of `outs` belongs to.
    key: str  # Its name in a saved model, which does not depend on how it was spelt.
    # What the function's prototype says, if it is known.
    read_only: frozenset[Variable] = frozenset()
    ranges: Mapping[Word, range] = dataclasses.field(default_factory=dict)  # Of scalars and sizes.
    # The dtypes that fit each plain pointer, unless it is a `void*`.
    pointees: Mapping[str, list[tf.DType]] = dataclasses.field(default_factory=dict)

    def arguments(self) -> list[Argument]:
        operands = [*self.arrays, *self.scalars, *self.outs]

        def argument(word: Variable | Member) -> Argument:
            variable = word.of if isinstance(word, Member) else word
            may_write = variable not in (*self.outs, *self.read_only)
            if isinstance(word, Variable):
                kind = Kind.SCALAR_OPERAND if word.by_value else Kind.OPERAND
                return Argument(kind, operands.index(word), may_write)
            largest = min(self.ranges.get(word, range(2**63)).stop, 2**63) - 1
            return Argument(word.kind, operands.index(variable), may_write, word.axis, largest)

        return [word if isinstance(word, Argument) else argument(word) for word in self.words]

    def check_pointer(self, name: str, dtype: tf.DType) -> None:
        if dtype not in (fitting := self.pointees.get(name, [dtype])):
            raise ValueError(
                f"{self.text!r} passes `{name}` as {dtype.name}, but its parameter points to "
                f"{fitting[0].name if fitting else 'a type that no tensor has'}"
            )


class Interface:
    """An op's inputs and attributes, and its calls for each dtype."""

    def __init__(
        self,
        forward: Any,
        backward: Any,
        dtype: str,
        attributes: Mapping[str, Any],
        elementwise: bool,
    ) -> None:
        self.elementwise = elementwise
        for name in attributes:
            _check_name(name)
        parsed = parsing.by_dtype(forward, dtype)
        first = next(iter(parsed.values()))
        named = list(filter(None, map(variable_of, first.words)))
        # An array that is named several times needs its dtype only once.
        dtypes = {x.name: x.dtype for x in named if x.dtype}
        self.attributes = {k: Attribute(k, x, dtypes.get(k)) for k, x in attributes.items()}
        self._parameters = {x.name: x for each in self.attributes.values() for x in each.variables}
        used = {
            x.name: x._replace(dtype=dtypes.get(x.name))
            for x in filter(None, map(variable_of, map(self._word, first.words)))
        }
        outs = used.keys() & numbered("out")
        self.output_count = len(outs)
        self.inputs = {k: x for k, x in used.items() if k not in (*outs, *self._parameters)}
        for name in self.inputs:
            _check_name(name)
        if all(each.by_value for each in self.inputs.values()):
            raise ValueError(f"{first.text!r} has no input array")
        self.forward = {key: self._call(call, key, {}) for key, call in parsed.items()}
        if len({call.key for call in self.forward.values()}) > 1:
            raise ValueError("the calls for float32 and float64 must have the same variables")
        self.backward = [
            {
                k: self._call(x, k, self._outs(x, name))
                for k, x in parsing.by_dtype(calls, dtype).items()
            }
            for name, calls in self._by_input(backward).items()
        ]
        if any(calls.keys() != self.forward.keys() for calls in self.backward):
            raise ValueError(
                "`backward` needs a call for each dtype that `forward` has, and no other"
            )
        passed = {each.name.partition("[")[0] for call in self.calls for each in call.scalars}
        if elementwise and (unused := sorted(self.attributes.keys() - passed)):
            raise ValueError(f"no call passes the attribute `{unused[0]}`")
        for attribute in self.attributes.values():
            attribute.note_calls([call.words for call in self.calls])

    @property
    def calls(self) -> list[OpCall]:
        return [call for each in (self.forward, *self.backward) for call in each.values()]

    def adopt(self, calls: list[OpCall]) -> None:
        """Takes `self.calls` with what their prototypes add, so that no value is cut to fit."""
        remaining = iter(calls)
        for each in (self.forward, *self.backward):
            each.update({dtype: next(remaining) for dtype in each})
        for word, held in (each for call in calls for each in call.ranges.items()):
            if not isinstance(word, Variable):
                continue
            if attribute := self.attributes.get((name := word.name).partition("[")[0]):
                attribute.ranges.append((name, held))
            dtype = self.inputs[name].dtype if name in self.inputs else None
            if dtype is not None and 256**dtype.size > max(held.stop - held.start, 256):
                raise ValueError(
                    f"it passes `{name}` as {dtype.name} to a parameter that holds only "
                    f"{held.start} to {held.stop - 1}. Give it a narrower dtype in the call"
                )

    @property
    def _floats(self) -> dict[str, Variable]:
        return {k: x for k, x in self.inputs.items() if x.dtype is None or x.dtype.is_floating}

    def _by_input(self, backward: Any) -> Mapping[str | None, Any]:
        if isinstance(backward, Mapping) and backward.keys() - parsing.DTYPES.keys():
            if unknown := backward.keys() - self._floats.keys():
                raise ValueError(f"`backward` has {unknown.pop()!r}, which is not a float input")
            return backward
        return {} if backward is None else {None: backward}

    def _outs(self, call: ParsedCall, name: str | None) -> dict[str, str]:
        """Maps the results of a backward call to the inputs whose gradients they are."""
        if name is not None:
            return {"out0": name}
        passed = {x.name for x in map(variable_of, call.words) if x}
        passed -= {*self.inputs, *self.attributes}
        if outs := {f"out_{each}": each for each in self._floats if f"out_{each}" in passed}:
            return outs
        names = [each.name for each in self._floats.values() if not each.by_value]
        if len(names) != 1:
            raise ValueError(
                f"it has the float arrays {names}, so `backward` must be a dict with a call for "
                "each input, or one call that passes `out_x` for the gradient of each input `x`"
            )
        return {"out0": names[0]}

    def _word(self, word: Word) -> Word:
        if word == LENGTH and not self.elementwise:
            raise ValueError("with `shape` there is no `n`. Pass a size such as `x.size`")
        if isinstance(word, Argument):
            return word
        variable = self._variable(word.of if isinstance(word, Member) else word)
        is_attribute = variable.name in self._parameters
        if isinstance(word, Variable):
            return (
                Member(variable, Kind.DATA) if is_attribute and not variable.by_value else variable
            )
        if variable.by_value:
            raise ValueError(f"`{variable.name}` is passed by value, so it has no pointer or size")
        if is_attribute and variable.dtype is tf.uint8 and word.kind != Kind.DATA:
            raise ValueError(f"`{variable.name}` is a string, which ends in NUL and has no size")
        if is_attribute or not self.elementwise:
            return word._replace(of=variable)
        if word.kind != Kind.DATA:
            raise ValueError(f"the sizes of `{variable.name}` need a `shape` function. Or pass `n`")
        return variable

    def _variable(self, word: Variable) -> Variable:
        if parts := _NUMBERED.fullmatch(word.name):
            if word != Variable(word.name):
                raise ValueError(f"write `{word.name}` alone, with no dtype or `*`")
            return Variable(f"{parts[1]}{parts[2] or 0}")
        if found := self._parameters.get(word.name):
            if not found.by_value:
                return found._replace(dtype=word.dtype or found.dtype)
            if word.dtype and not (word.dtype.is_integer and found.dtype):
                passed = "an integer" if found.dtype else "a real number of the function's dtype"
                raise ValueError(f"`{word.name}` is passed as {passed}, so it takes no dtype")
            return found
        if "[" in word.name:
            raise ValueError(f"`{word.name}` is not an item of a list in `attributes`")
        if self.elementwise and word.dtype is not None and not word.by_value:
            raise ValueError(f"`{word.name}` has its own dtype, which needs a `shape` function")
        return word

    def _call(self, parsed: ParsedCall, dtype: tf.DType, gradients: Mapping[str, str]) -> OpCall:
        text, result, symbol, words = parsed
        known = self.inputs | self._parameters
        for kind in ("output", "upstream") if gradients else ():
            known |= numbered(kind, self.output_count)
        outs = {x: Variable(x) for x in gradients} or numbered("out", max(self.output_count, 1))

        def resolved(word: Word) -> Word:
            if isinstance(word, Member):
                return word._replace(of=look_up(word.of))
            return look_up(word) if isinstance(word, Variable) else word

        def look_up(word: Variable) -> Variable:
            found = (known | outs).get(word.name)
            if found is None:
                raise ValueError(
                    f"{text!r} passes `{word.name}`, which is not in {[*known, *outs]}"
                )
            if word.by_value != found.by_value or word.dtype not in (None, found.dtype):
                raise ValueError(f"{text!r} must pass `{word.name}` as `forward` does")
            return found

        words = [resolved(self._word(word)) for word in words]
        variables = {x.name for x in map(variable_of, words) if x}
        if not all(x in words or Member(x, Kind.DATA) in words for x in outs.values()):
            raise ValueError(f"{text!r} does not pass `out`")
        for name in gradients.keys() - {"out0"}:
            if words.count(outs[name]) + words.count(Member(outs[name], Kind.DATA)) > 1:
                raise ValueError(f"{text!r} passes `{name}` twice")
        if gradients and variables.isdisjoint(numbered("upstream")):
            raise ValueError(f"{text!r} does not pass `upstream`")
        if self.elementwise and (self.output_count > 1 or LENGTH not in words):
            raise ValueError(f"{text!r} must pass one `out` and `n`, unless you give a `shape`")
        parsing.check_counts(words)

        passed = [each for each in known.values() if each.name in variables]
        places = {name: f"x{place}" for place, name in enumerate(self.inputs)}
        spelt = ", ".join(
            f"{x.dtype.name + ' ' if x.dtype else ''}{'*' * x.by_value}{places.get(x.name, x.name)}"
            for x in passed
        )
        of = list(gradients.values())
        role = f"gradient of {', '.join(places[name] for name in of)}" if of else "forward"
        key = f"{role}({spelt}) -> {'elements' if self.elementwise else f'{len(outs)} tensors'}"
        scalars = [x for x in passed if x.by_value or x.name in self._parameters]
        arrays = [x for x in passed if x not in scalars]
        return OpCall(
            text, result, symbol, words, dtype, arrays, scalars, [*outs.values()], of, key
        )


def numbered(kind: str, count: int = 100) -> dict[str, Variable]:
    return {f"{kind}{i}": Variable(f"{kind}{i}") for i in range(count)}


def is_result(name: str) -> bool:
    """Whether it is an output of the op, or the gradient of one."""
    return bool(_NUMBERED.fullmatch(name))


def _check_name(name: str) -> None:
    reserved = is_result(name) or name in ("n", "name", *parsing.DTYPES)
    if reserved or keyword.iskeyword(name) or not name.isidentifier():
        raise ValueError(f"an input or attribute cannot be called {name!r}")
