"""What the calls of a `c_op` say of its inputs, attributes and gradients."""

import dataclasses
import keyword
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_plugin._native.c_calls import parsing
from tf_plugin._native.c_calls.parsing import LENGTH, ParsedCall, Variable, Word
from tf_plugin._native.c_calls.registry import Argument, Kind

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
    scalars: list[Variable]
    outs: list[Variable]
    key: str  # Its name in a saved model, which does not depend on how it was spelt.
    # What the function's prototype says, if it is known.
    read_only: frozenset[Variable] = frozenset()
    ranges: Mapping[str, range] = dataclasses.field(default_factory=dict)  # Of each scalar.

    def arguments(self, elementwise: bool) -> list[Argument]:
        operands = [*self.arrays, *self.scalars, *self.outs]

        def argument(variable: Variable) -> Argument:
            if elementwise and variable in self.outs:
                return Argument(Kind.OUT)
            if variable.by_value:
                return Argument(Kind.SCALAR_OPERAND, operands.index(variable))
            may_write = variable in self.arrays and variable not in self.read_only
            return Argument(Kind.OPERAND, operands.index(variable), real=may_write)

        return [argument(word) if isinstance(word, Variable) else word for word in self.words]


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
        self.ranges: list[tuple[str, range]] = []  # What the scalars' parameters can hold.
        self.attributes = {name: _attribute(name, value) for name, value in attributes.items()}
        parsed = parsing.by_dtype(forward, dtype)
        first = next(iter(parsed.values()))
        used = {x.name: x for x in map(self._word, first.words) if isinstance(x, Variable)}
        outs = used.keys() & numbered("out")
        self.output_count = len(outs)
        self.inputs = {k: x for k, x in used.items() if k not in (*outs, *self.attributes)}
        for name in self.inputs:
            _check_name(name)
        if all(each.by_value for each in self.inputs.values()):
            raise ValueError(f"{first.text!r} has no input array")
        self.forward = {key: self._call(call, key, None) for key, call in parsed.items()}
        if len({call.key for call in self.forward.values()}) > 1:
            raise ValueError("the calls for float32 and float64 must have the same variables")
        self.backward = {
            name: {k: self._call(x, k, name) for k, x in parsing.by_dtype(calls, dtype).items()}
            for name, calls in self._by_input(backward).items()
        }
        if any(calls.keys() != self.forward.keys() for calls in self.backward.values()):
            raise ValueError(
                "`backward` needs a call for each dtype that `forward` has, and no other"
            )
        passed = {each.name for call in self.calls for each in call.scalars}
        if unused := sorted(self.attributes.keys() - passed):
            raise ValueError(f"no call passes the attribute `{unused[0]}`")

    @property
    def calls(self) -> list[OpCall]:
        return [call for each in (self.forward, *self.backward.values()) for call in each.values()]

    def limit_integers(self, calls: list[OpCall]) -> None:
        """Keeps any integer from losing its upper bits on the way into a narrow parameter."""
        self.ranges = [each for call in calls for each in call.ranges.items()]
        for name, held in self.ranges:
            dtype = self.inputs[name].dtype if name in self.inputs else None
            if dtype is not None and 256**dtype.size > max(held.stop - held.start, 256):
                raise ValueError(
                    f"it passes `{name}` as {dtype.name} to a parameter that holds only "
                    f"{held.start} to {held.stop - 1}. Give it a narrower dtype in the call"
                )

    def _by_input(self, backward: Any) -> Mapping[str, Any]:
        if backward is None:
            return {}
        floats = [x for x in self.inputs.values() if x.dtype is None or x.dtype.is_floating]
        if isinstance(backward, Mapping) and backward.keys() - parsing.DTYPES.keys():
            if unknown := backward.keys() - {each.name for each in floats}:
                raise ValueError(f"`backward` has {unknown.pop()!r}, which is not a float input")
            return backward
        names = [each.name for each in floats if not each.by_value]
        if len(names) != 1:
            raise ValueError(
                f"it has the float arrays {names}, so `backward` must be a dict from the name of "
                "an input to the call that computes its gradient"
            )
        return {names[0]: backward}

    def _word(self, word: Word) -> Word:
        if word == LENGTH and not self.elementwise:
            raise ValueError("with `shape` there is no `n`, since each tensor has its shape")
        if not isinstance(word, Variable):
            return word
        if parts := _NUMBERED.fullmatch(word.name):
            if word != Variable(word.name):
                raise ValueError(f"write `{word.name}` alone, with no dtype or `*`")
            return Variable(f"{parts[1]}{parts[2] or 0}")
        if word.name in self.attributes:
            return self.attributes[word.name]
        if self.elementwise and word.dtype is not None and not word.by_value:
            raise ValueError(f"`{word.name}` has its own dtype, which needs a `shape` function")
        return word

    def _call(self, parsed: ParsedCall, dtype: tf.DType, gradient_of: str | None) -> OpCall:
        text, result, symbol, words = parsed
        known = self.inputs | self.attributes
        for kind in ("output", "upstream") if gradient_of else ():
            known |= numbered(kind, self.output_count)
        outs = numbered("out", 1 if gradient_of else max(self.output_count, 1))

        def resolved(word: Variable) -> Variable:
            found = (known | outs).get(word.name)
            if found is None:
                raise ValueError(
                    f"{text!r} passes `{word.name}`, which is not in {[*known, *outs]}"
                )
            if word.by_value != found.by_value or word.dtype not in (None, found.dtype):
                raise ValueError(f"{text!r} must pass `{word.name}` as `forward` does")
            return found

        words = [resolved(x) if isinstance(x, Variable) else x for x in map(self._word, words)]
        variables = {word.name for word in words if isinstance(word, Variable)}
        if not variables >= outs.keys():
            raise ValueError(f"{text!r} does not pass `out`")
        if gradient_of and variables.isdisjoint(numbered("upstream")):
            raise ValueError(f"{text!r} does not pass `upstream`")
        if self.elementwise and (len(outs) > 1 or LENGTH not in words):
            raise ValueError(f"{text!r} must pass one `out` and `n`, unless you give a `shape`")
        parsing.check_counts(words)

        passed = [each for each in known.values() if each.name in variables]
        places = {name: f"x{place}" for place, name in enumerate(self.inputs)}
        spelt = ", ".join(
            f"{x.dtype.name + ' ' if x.dtype else ''}{'*' * x.by_value}{places.get(x.name, x.name)}"
            for x in passed
        )
        role = f"gradient of {places[gradient_of]}" if gradient_of else "forward"
        key = f"{role}({spelt}) -> {'elements' if self.elementwise else f'{len(outs)} tensors'}"
        arrays, scalars = ([x for x in passed if x.by_value == kind] for kind in (False, True))
        return OpCall(text, result, symbol, words, dtype, arrays, scalars, [*outs.values()], key)


def numbered(kind: str, count: int = 100) -> dict[str, Variable]:
    return {f"{kind}{i}": Variable(f"{kind}{i}") for i in range(count)}


def _check_name(name: str) -> None:
    reserved = _NUMBERED.fullmatch(name) or name in ("n", "name", *parsing.DTYPES)
    if reserved or keyword.iskeyword(name) or not name.isidentifier():
        raise ValueError(f"an input or attribute cannot be called {name!r}")


def _attribute(name: str, default: Any) -> Variable:
    _check_name(name)
    if not isinstance(default, int | float):
        raise ValueError(f"the attribute `{name}` must be an int, float or bool; got {default!r}")
    return Variable(name, True, None if isinstance(default, float) else tf.int64)
