"""What one step of a sampler is made of, for any optimizer and either form."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_plugin.optimizers._fusion._stages import wide_dtype

SLOT_NAMES = {"SGLD": None, "PSGLD": "mean_square", "SGHMC": "velocity"}
_DTYPES = "float16", "bfloat16", "float32", "float64"
_INTEGERS = ("seed", "step", "freeze_after")
_STANDS_FOR_NONE = {"prior_stddev": math.inf, "freeze_after": -1}


class Step(NamedTuple):
    sampler: str  # A key of SLOT_NAMES.
    scalars: Mapping[str, tf.Tensor]  # The scalar inputs of its ops.
    lazy: bool


class Operand(NamedTuple):
    variable: tf.Variable
    slot: tf.Variable | None
    gradient: tf.Tensor | tf.IndexedSlices
    variable_id: int

    @property
    def sparse(self) -> bool:
        return isinstance(self.gradient, tf.IndexedSlices)


def make_step(sampler: str, lazy: bool, **settings: Any) -> Step:
    """A `rho` of `None` is left out, for `mean_square` to choose."""
    scalars = {}
    for name, given in settings.items():
        value = _STANDS_FOR_NONE.get(name) if given is None else given
        if value is not None:
            scalars[name] = as_dtype(value, tf.int64 if name in _INTEGERS else tf.float64)
    return Step(sampler, scalars, lazy)


def as_dtype(value: Any, dtype: Any) -> tf.Tensor:
    # A plain cast would take a Python float through float32.
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def make_operand(
    variable: tf.Variable, slot: tf.Variable | None, gradient: Any, variable_id: int
) -> Operand:
    sparse = isinstance(gradient, tf.IndexedSlices)
    values = tf.convert_to_tensor(
        gradient.values if sparse else gradient, dtype_hint=variable.dtype
    )
    shape = variable.shape
    if sparse:
        indices = tf.cast(gradient.indices, tf.int64)
        shape = indices.shape.concatenate(shape[1:])
    if not values.shape.is_compatible_with(shape):
        raise ValueError(
            f"The gradient of {variable.name!r} must have shape {shape}; got {values.shape}"
        )
    values = tf.cast(values, variable.dtype)
    gradient = tf.IndexedSlices(values, indices) if sparse else values
    return Operand(variable, slot, gradient, variable_id)


def summed_rows(operand: Operand) -> tf.Tensor:
    """Gives every copy of a repeated row the sum of all, which keeps shapes static for XLA."""
    rows = operand.gradient.indices
    first_copy = tf.searchsorted(tf.sort(rows), rows)
    values = tf.cast(operand.gradient.values, slot_dtype(operand.variable))
    return tf.gather(tf.math.unsorted_segment_sum(values, first_copy, tf.size(rows)), first_copy)


def slot_dtype(variable: Any) -> str:
    """The dtype of a variable's slot, in which its arithmetic is done too."""
    dtype = tf.as_dtype(variable.dtype).base_dtype.name
    if dtype not in _DTYPES:
        raise TypeError(
            f"Samplers update variables of {', '.join(_DTYPES)}; {variable.name!r} is {dtype}"
        )
    return wide_dtype(dtype).name
