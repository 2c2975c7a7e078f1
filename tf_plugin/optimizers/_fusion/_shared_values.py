"""The values of a step that are the same for all variables, such as Adam's bias correction.

Stock ops compute each of them once for each step, however many traces it occurs in.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin._tf import graphs


class Shared(NamedTuple):
    number: int


class _Entry(NamedTuple):
    make: Callable[..., tf.Tensor]  # Takes the step's scalars, then the operands.
    operands: tuple[Shared, ...] = ()
    known: float | None = None  # If it is a constant scalar.
    element: Shared | None = None  # If it is a scalar, repeated.
    phase: int = 0  # How many calls of the native op must end before it is known.


class SharedValues:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._numbers: dict[Hashable, Shared] = {}

    def _add(self, key: Hashable, entry: _Entry) -> Shared:
        if key not in self._numbers:
            self._numbers[key] = Shared(len(self._entries))
            phase = max([entry.phase, *map(self.phase_of, entry.operands)])
            self._entries.append(entry._replace(phase=phase))
        return self._numbers[key]

    def scalar(self, name: str, phase: int = 0) -> Shared:
        return self._add(name, _Entry(lambda scalars: scalars[name], phase=phase))

    def captured(self, tensor: tf.Tensor) -> Shared:
        return self._add(id(tensor), _Entry(lambda _: tensor))

    def constant(self, value: Any, dtype: tf.DType) -> Shared:
        array = np.asarray(value)
        is_number = array.size > 0 and (dtype.is_floating or dtype.is_integer or dtype.is_bool)
        known = float(array) if is_number and array.ndim == 0 else None
        element = None
        if is_number and array.ndim > 0 and (array == array.flat[0]).all():
            element = self.constant(array.flat[0], dtype)
        entry = _Entry(lambda _: tf.constant(array, dtype), (), known, element)
        return self._add((dtype, array.shape, array.tobytes()), entry)

    def apply(self, function: Callable[..., Any], operands: Sequence[Shared], *rest: Any) -> Shared:
        entry = _Entry(lambda _, *x: function(*x, *rest), tuple(operands))
        return self._add((function, *operands, *rest), entry)

    def add(self, op: tf.Operation, operands: Sequence[Shared]) -> list[Shared]:
        dtypes = [output.dtype for output in op.outputs]
        if op.type == "Const":
            return [self.constant(tf.make_ndarray(op.get_attr("value")), dtypes[0])]
        number = self.number_of(operands[0]) if op.type == "Cast" else None
        if number is not None and dtypes[0].is_floating:
            return [self.constant(dtypes[0].as_numpy_dtype(number), dtypes[0])]
        element = operands[-1 if op.type == "Fill" else 0] if operands else None
        if op.type != "Fill" and (op.type != "BroadcastTo" or op.inputs[0].shape.rank != 0):
            element = None
        key, create = graphs.recipe_of(op)
        whole = self._add((key, *operands), _Entry(lambda _, *x: create(x), tuple(operands)))
        return [
            self._add((whole, i), _Entry(lambda _, x, i=i: x[i], (whole,), None, element))
            for i in range(len(dtypes))
        ]

    def number_of(self, value: Shared) -> float | None:
        return self._entries[value.number].known

    def phase_of(self, value: Shared) -> int:
        return self._entries[value.number].phase

    def element_of(self, value: Shared) -> Shared:
        """The scalar that the value repeats, or else the value itself."""
        return self._entries[value.number].element or value

    def emit(
        self, numbers: Sequence[int], scalars: Mapping[str, tf.Tensor], made: dict[int, Any]
    ) -> list[tf.Tensor]:
        """Adds the ops for these values to the graph that is being traced, and to `made`."""
        needed = set(numbers)
        for number in reversed(range(len(self._entries))):
            if number in needed:
                needed.update(operand.number for operand in self._entries[number].operands)
        for number in sorted(needed - made.keys()):
            entry = self._entries[number]
            made[number] = entry.make(scalars, *(made[each.number] for each in entry.operands))
        return [made[number] for number in numbers]
