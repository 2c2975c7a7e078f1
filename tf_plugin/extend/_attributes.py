"""The attributes of a `c_op`: numbers, strings and lists of numbers."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._native.c_calls.parsing import Member, Variable, Word, variable_of
from tf_plugin._native.c_calls.registry import Kind


class Attribute:
    """Its default decides which values it takes. `dtype` is the one that `forward` names for it."""

    def __init__(self, name: str, default: Any, dtype: tf.DType | None) -> None:
        self.name = name
        self.ranges: list[tuple[str, range]] = []  # What its variables' parameters can hold.
        self._is_string, self._is_list = isinstance(default, str), isinstance(default, list | tuple)
        self._length: int | None = None
        self._passed: set[Variable | None] = set()
        items = default if self._is_list else [default]
        if not (self._is_string or (items and all(isinstance(x, int | float) for x in items))):
            raise ValueError(
                f"the attribute `{name}` must be an int, float, bool or string, or a list with at "
                f"least one number; got {default!r}"
            )
        self._is_real = any(isinstance(x, float) for x in items)
        own = tf.uint8 if self._is_string else None if self._is_real else tf.int64
        if not (self._is_list or self._is_string):
            self.variables = [Variable(name, True, own)]
            return
        allowed = (tf.float32, tf.float64) if self._is_real else (tf.int32, tf.int64)
        if dtype is not None and (self._is_string or dtype not in allowed):
            raise ValueError(f"the attribute `{name}`, {default!r}, cannot be {dtype.name}")
        places = range(len(items) * self._is_list)
        self.variables = [
            Variable(name, False, dtype or own),
            *(Variable(f"{name}[{i}]", True, own) for i in places),
        ]

    def note_calls(self, calls: Sequence[Sequence[Word]]) -> None:
        whole, *items = self.variables
        for words in calls if self._is_list else ():
            kinds = {x.kind for x in words if isinstance(x, Member) and x.of == whole}
            is_untold = Kind.DATA in kinds and kinds.isdisjoint([Kind.SIZE, Kind.AXIS_SIZE])
            # A function that is not told the length would read past the end of a shorter list.
            if is_untold or any(item in words for item in items):
                self._length = len(items)
        self._passed = {variable_of(word) for words in calls for word in words}

    def checked(self, value: Any, op_name: str) -> Any:
        """Returns the value, with a tuple for any list."""
        subject = f"The attribute `{self.name}` of {op_name!r} must be"
        if self._is_string:
            if not isinstance(value, str):
                raise TypeError(f"{subject} a string, as its default is; got {value!r}")
            if "\0" in value:
                raise ValueError(f"{subject} a string without NUL, which ends one in C")
            return value
        is_list = isinstance(value, list | tuple) or (
            isinstance(value, np.ndarray) and value.ndim > 0
        )
        items = tuple(value) if is_list else (value,)
        kind: Any = numbers.Real if self._is_real else numbers.Integral | np.bool_
        if is_list != self._is_list or not all(isinstance(x, kind) for x in items):
            one, many = ("a number", "numbers") if self._is_real else ("an integer", "integers")
            wanted = f"a list of {many}" if self._is_list else one
            raise TypeError(f"{subject} {wanted}, as its default is; got {value!r}")
        if self._length not in (None, len(items)):
            raise ValueError(
                f"{subject} of length {self._length}, as its default is; got {value!r}"
            )
        if not self._is_real:
            self._check_ranges(items, subject)
        return items if is_list else value

    def tensors(self, value: Any, dtype: tf.DType) -> dict[str, tf.Tensor]:
        """Gives each of its variables that a call passes, from a value that has been checked."""
        values: list[Any]
        if self._is_string:
            values = [list(value.encode() + b"\0")]
        else:
            convert = float if self._is_real else int
            items = list(map(convert, value if self._is_list else [value]))
            values = [items, *items] if self._is_list else items
        return {
            each.name: tf.constant(given, each.dtype or dtype)
            for each, given in zip(self.variables, values, strict=False)
            if each in self._passed
        }

    def _check_ranges(self, items: Sequence[Any], subject: str) -> None:
        half = 2**31 if self.variables[0].dtype is tf.int32 else 2**63
        for index, item in enumerate(items):
            name = f"{self.name}[{index}]" if self._is_list else self.name
            own = [held for scalar, held in self.ranges if scalar == name]
            for held in (*own, range(-half, half)):
                if int(item) not in held:
                    raise ValueError(
                        f"{subject} from {held.start} to {held.stop - 1}, to fit its parameter in "
                        f"C; got {item}"
                    )
