"""The `shape` functions of ops that are written in NumPy or C.

A NumPy op runs its function again in each call, so that gets a `tf.TensorShape` for each input. For
C it runs only while tracing, on a `Shape` whose unknown sizes turn its arithmetic into ops.
"""

import dataclasses
import math
import operator
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import keras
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

    def __str__(self) -> str:
        return str(tuple(None if isinstance(x, Size) else x for x in self))


@dataclasses.dataclass
class DeclaredOutput:
    sizes: Any
    dtype: tf.DType | None = None  # None where the function gave a bare shape.


class ShapeFunction:
    def __init__(self, op_name: str, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"`shape` must be a function of the inputs' shapes; got {function!r}")
        self.op_name, self._function = op_name, function
        self._subject = f"The `shape` function of {op_name!r}"

    def outputs(self, arguments: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        """Returns the function's result, with each shape or spec as a `DeclaredOutput`."""
        try:
            return keras.tree.traverse(_as_output, self._function(*arguments, **attributes))
        except (IndexError, ValueError) as error:
            shapes = ", ".join(str(x) for x in arguments if isinstance(x, tf.TensorShape | Shape))
            raise ValueError(
                f"{self._subject} failed on inputs of shape {shapes}: {error}"
            ) from error

    def traced(
        self, inputs: Sequence[tf.Tensor], attributes: Mapping[str, Any], count: int
    ) -> list[DeclaredOutput]:
        """Returns `count` outputs, whose sizes are numbers or, where unknown, int32 tensors."""
        tokens: dict[int, tf.Tensor] = {}

        def shape_of(tensor: tf.Tensor) -> Shape:
            if tensor.shape.rank is None:
                raise ValueError(f"{self._subject} needs to know the rank of each input")
            if None not in (sizes := tensor.shape.as_list()):
                return Shape(sizes)
            actual = tf.shape(tensor, tf.int64)
            return Shape(Size(actual[i], tokens) if x is None else x for i, x in enumerate(sizes))

        declared = self.outputs(list(map(shape_of, inputs)), attributes)
        outputs = [declared] if isinstance(declared, DeclaredOutput) else tf.nest.flatten(declared)
        if len(outputs) != count or isinstance(declared, Mapping):
            raise ValueError(
                f"{self._subject} must return a list of {count} shapes or specs, one for each "
                f"output; got {tf.nest.map_structure(lambda x: x.sizes, declared)}"
            )
        try:
            return [DeclaredOutput([_size(x, tokens) for x in y.sizes], y.dtype) for y in outputs]
        except (TypeError, ValueError):
            raise ValueError(
                f"{self._subject} must return sizes from 0 to {_LARGEST}; got "
                f"{', '.join(str(each.sizes) for each in outputs)}"
            ) from None


def _as_output(part: Any) -> DeclaredOutput | None:
    """Gives None for a structure of several outputs."""
    if isinstance(part, tf.TensorSpec):
        return DeclaredOutput(part.shape, part.dtype)
    is_several = isinstance(part, Mapping) or (
        isinstance(part, list | tuple)
        and any(isinstance(x, tf.TensorSpec | tf.TensorShape | list | tuple | dict) for x in part)
    )
    return None if is_several else DeclaredOutput(part)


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
