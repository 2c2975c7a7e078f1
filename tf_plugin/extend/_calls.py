"""Reads the calls of a `c_op`, such as `int f(x, int32 index, *scale, out)`."""

import dataclasses
import keyword
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._regions import c_symbols
from tf_plugin._regions.c_functions import Argument, Kind

_VARIABLE = re.compile(r"(?:(\w+)(?:\s+|(?=\*)))?(\*?)\s*([A-Za-z_]\w*)", re.ASCII)
_NUMBERED = re.compile(r"(out|output|upstream)(0|[1-9]\d?)?")
_TENSOR_DTYPES = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


class Variable(NamedTuple):
    name: str  # Those of results always end in their number, as in `out0`.
    by_value: bool
    dtype: tf.DType | None  # None stands for the dtype of the function.

    @property
    def is_real(self) -> bool:
        """Whether it is passed in a floating-point register."""
        return self.by_value and self.dtype is None

    def is_a(self, kind: str) -> bool:
        return _NUMBERED.fullmatch(self.name) is not None and self.name.rstrip("0123456789") == kind


@dataclasses.dataclass(frozen=True)
class Call:
    text: str
    result: str | None
    symbol: str
    words: list[Variable | Argument]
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
            may_write = elementwise and variable not in self.read_only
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
        self.elementwise, self._dtype = elementwise, dtype
        self.ranges: list[tuple[str, range]] = []  # What the scalars' parameters can hold.
        self.attributes = {name: _attribute(name, value) for name, value in attributes.items()}
        texts = self._by_dtype(forward)
        first = next(iter(texts.values()))
        used = [word for word in self._words(first) if isinstance(word, Variable)]
        self.inputs = {
            each.name: each
            for each in used
            if not (each.is_a("out") or each.name in self.attributes)
        }
        for name in self.inputs:
            _check_name(name)
        self.output_count = len({each.name for each in used if each.is_a("out")})
        if all(each.by_value for each in self.inputs.values()):
            raise ValueError(f"{first!r} has no input array")
        self.forward = {key: self._call(text, key, None) for key, text in texts.items()}
        if len({call.key for call in self.forward.values()}) > 1:
            raise ValueError("the calls for float32 and float64 must have the same variables")
        self.backward = {
            name: {key: self._call(text, key, name) for key, text in self._by_dtype(calls).items()}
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
    def calls(self) -> list[Call]:
        return [call for each in (self.forward, *self.backward.values()) for call in each.values()]

    def limit_integers(self, calls: list[Call]) -> None:
        """Keeps any integer from losing its upper bits on the way into a narrow parameter."""
        self.ranges = [each for call in calls for each in call.ranges.items()]
        for name, held in self.ranges:
            dtype = self.inputs[name].dtype if name in self.inputs else None
            if dtype is not None and 256**dtype.size > held.stop - held.start:
                raise ValueError(
                    f"it passes `{name}` as {dtype.name} to a parameter that holds only "
                    f"{held.start} to {held.stop - 1}. Give it a narrower dtype in the call"
                )

    def _by_dtype(self, calls: Any) -> dict[tf.DType, str]:
        given = calls if isinstance(calls, Mapping) and calls else {self._dtype: calls}
        dtypes = c_symbols.DTYPES
        return {dtypes[_checks.choice("dtype", key, dtypes)]: text for key, text in given.items()}

    def _by_input(self, backward: Any) -> Mapping[str, Any]:
        if backward is None:
            return {}
        floats = [x for x in self.inputs.values() if x.dtype is None or x.dtype.is_floating]
        if isinstance(backward, Mapping) and backward.keys() - c_symbols.DTYPES.keys():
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

    def _words(self, text: str) -> list[Variable | Argument]:
        return [self._word(word) for word in c_symbols.split(text)[2]]

    def _word(self, word: str) -> Variable | Argument:
        if word == "n":
            if not self.elementwise:
                raise ValueError("with `shape` there is no `n`, since each tensor has its shape")
            return Argument(Kind.LENGTH)
        if number := c_symbols.literal(word):
            return number
        if not (parts := _VARIABLE.fullmatch(word)):
            raise ValueError(f"the argument {word!r} is not a name or a number")
        declared, star, name = parts.groups()
        numbered = _NUMBERED.fullmatch(name)
        if numbered and word != name:
            raise ValueError(f"write `{name}` alone, not {word!r}")
        if numbered:
            return Variable(f"{numbered[1]}{numbered[2] or 0}", False, None)
        if name in self.attributes:
            return self.attributes[name]
        if declared is None:
            return Variable(name, bool(star), None)
        dtype = tf.as_dtype(_checks.choice(f"the dtype of {name}", declared, _TENSOR_DTYPES))
        if star and not dtype.is_integer:
            raise ValueError(f"{word!r} is passed by value, so it can only name an integer dtype")
        if self.elementwise and not star:
            raise ValueError(f"{word!r} has a dtype of its own, which needs a `shape` function")
        return Variable(name, bool(star), dtype)

    def _call(self, text: str, dtype: tf.DType, gradient_of: str | None) -> Call:
        result, symbol, _ = c_symbols.split(text)
        known = self.inputs | self.attributes
        for kind in ("output", "upstream") if gradient_of else ():
            known |= _numbered(kind, self.output_count)
        outs = _numbered("out", 1 if gradient_of else max(self.output_count, 1))

        def resolved(word: Variable) -> Variable:
            found = (known | outs).get(word.name)
            if found is None:
                raise ValueError(
                    f"{text!r} passes `{word.name}`, which is not in {[*known, *outs]}"
                )
            if word.by_value != found.by_value or word.dtype not in (None, found.dtype):
                raise ValueError(f"{text!r} must pass `{word.name}` as `forward` does")
            return found

        words = [resolved(x) if isinstance(x, Variable) else x for x in self._words(text)]
        variables = {word.name for word in words if isinstance(word, Variable)}
        if not variables >= outs.keys():
            raise ValueError(f"{text!r} does not pass `out`")
        if gradient_of and not any(name in variables for name in _numbered("upstream", 100)):
            raise ValueError(f"{text!r} does not pass `upstream`")
        if self.elementwise and (len(outs) > 1 or Argument(Kind.LENGTH) not in words):
            raise ValueError(f"{text!r} must pass one `out` and `n`, unless you give a `shape`")
        reals = sum(x.is_real if isinstance(x, Variable) else x.kind == Kind.REAL for x in words)
        c_symbols.check_counts(len(words), reals)

        passed = [each for each in known.values() if each.name in variables]
        places = {name: f"x{place}" for place, name in enumerate(self.inputs)}
        spelt = ", ".join(
            f"{x.dtype.name + ' ' if x.dtype else ''}{'*' * x.by_value}{places.get(x.name, x.name)}"
            for x in passed
        )
        role = f"gradient of {places[gradient_of]}" if gradient_of else "forward"
        key = f"{role}({spelt}) -> {'elements' if self.elementwise else f'{len(outs)} tensors'}"
        arrays, scalars = ([x for x in passed if x.by_value == kind] for kind in (False, True))
        return Call(text, result, symbol, words, dtype, arrays, scalars, [*outs.values()], key)


def _numbered(kind: str, count: int) -> dict[str, Variable]:
    return {f"{kind}{i}": Variable(f"{kind}{i}", False, None) for i in range(count)}


def _check_name(name: str) -> None:
    reserved = _NUMBERED.fullmatch(name) or name in ("n", "name", *c_symbols.DTYPES)
    if reserved or keyword.iskeyword(name) or not name.isidentifier():
        raise ValueError(f"an input or attribute cannot be called {name!r}")


def _attribute(name: str, default: Any) -> Variable:
    _check_name(name)
    if not isinstance(default, int | float):
        raise ValueError(f"the attribute `{name}` must be an int, float or bool; got {default!r}")
    return Variable(name, True, None if isinstance(default, float) else tf.int64)
