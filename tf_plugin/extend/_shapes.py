"""Runs a `shape` function once, while tracing, so that a graph computes shapes without Python."""

import math
import operator
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import tensorflow as tf

_LARGEST = 2**31 - 1
_SMALLEST_TOKEN = 2**52


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., "Size"], ...]:
    def apply(size: "Size", *operands: Any) -> "Size":
        values = (x.tensor if isinstance(x, Size) else operator.index(x) for x in operands)
        return Size(function(*values), size.tokens)

    return lambda size, x: apply(size, size, x), lambda size, x: apply(size, x, size)


class Size:
    """A size that is known only when the graph runs."""

    def __init__(self, tensor: tf.Tensor, tokens: dict[int, tf.Tensor]) -> None:
        self.tensor, self.tokens = tensor, tokens

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)

    def __neg__(self) -> "Size":
        return Size(-self.tensor, self.tokens)

    def __index__(self) -> int:
        """A `tf.TensorSpec` holds only integers, so this gives one that stands for the size."""
        token = _SMALLEST_TOKEN + random.Random(len(self.tokens)).getrandbits(48)
        self.tokens[token] = self.tensor
        return token

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> tf.Tensor:
        return self.tensor

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            "A `shape` function cannot compare or divide a size that is unknown until the graph "
            "runs. Use + - * // %, `tf.minimum` and `tf.maximum`, and check sizes in C."
        )

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __truediv__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "<unknown>"


class Shape(tuple[Any, ...]):
    """A tuple of sizes, with the usual members of `tf.TensorShape`."""

    @property
    def rank(self) -> int:
        return len(self)

    def as_list(self) -> list[Any]:
        return list(self)

    def num_elements(self) -> Any:
        return math.prod(self)

    def concatenate(self, other: Any) -> "Shape":
        return Shape((*self, *(other if isinstance(other, Iterable) else [other])))

    __add__ = concatenate

    def __radd__(self, other: Iterable[Any]) -> "Shape":
        return Shape((*other, *self))

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Shape(found) if isinstance(key, slice) else found


class Output(NamedTuple):
    sizes: Any  # An int32 vector, or a list of numbers.
    static: list[int | None]
    dtype: tf.DType | None  # None where the function gave a bare shape.


def outputs_of(
    name: str,
    function: Callable[..., Any],
    inputs: Sequence[tf.Tensor],
    attributes: dict[str, Any],
    count: int,
) -> list[Output]:
    tokens: dict[int, tf.Tensor] = {}

    def shape_of(tensor: tf.Tensor) -> Shape:
        if tensor.shape.rank is None:
            raise ValueError(f"The custom op {name!r} needs to know the rank of each input")
        if None not in (sizes := tensor.shape.as_list()):
            return Shape(sizes)
        actual = tf.shape(tensor, tf.int64)
        return Shape(Size(actual[i], tokens) if x is None else x for i, x in enumerate(sizes))

    shapes = list(map(shape_of, inputs))
    try:
        declared = function(*shapes, **attributes)
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"The `shape` function of {name!r} failed on inputs of shape "
            f"{', '.join(str(each.shape) for each in inputs)}: {error}"
        ) from error
    problem = f"The `shape` function of {name!r} must return "
    if count == 1 and not _is_list_of_specs(declared):
        declared = [declared]
    if not isinstance(declared, list | tuple) or len(declared) != count:
        raise ValueError(f"{problem}{count} shapes or specs, one for each output; got {declared}")

    def output(given: Any) -> Output:
        shape, dtype = (
            (given.shape, given.dtype) if isinstance(given, tf.TensorSpec) else (given, None)
        )
        try:
            sizes = [_size(size, tokens) for size in shape]
        except (TypeError, ValueError):
            raise ValueError(f"{problem}sizes from 0 to {_LARGEST}; got {given}") from None
        static = [size if isinstance(size, int) else None for size in sizes]
        return Output(tf.stack(sizes) if None in static else sizes, static, dtype)

    return list(map(output, declared))


def _is_list_of_specs(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(x, tf.TensorSpec) for x in value)


def _size(size: Any, tokens: dict[int, tf.Tensor]) -> Any:
    if not tf.is_symbolic_tensor(size):
        number = operator.index(size)
        if 0 <= number <= _LARGEST:
            return number
        if number not in tokens:
            raise ValueError
        size = tokens[number]
    # The kernel refuses a negative size, so one that is too large becomes that.
    size = tf.cast(size, tf.int64)
    return tf.cast(tf.where(size > _LARGEST, tf.constant(-1, tf.int64), size), tf.int32)
