"""Checks gradients before anything changes, and reads sparse ones."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.optimizers._fusion._stages import widened


@dataclasses.dataclass(frozen=True)
class Scaled:
    """A gradient that Keras has divided by a loss scale. The division is left to the fused pass."""

    gradient: Any
    divisor: Any = None

    def __truediv__(self, divisor: Any) -> "Scaled":
        return Scaled(self.gradient, divisor if self.divisor is None else self.divisor * divisor)

    def divided(self) -> Any:
        if self.divisor is None:
            return self.gradient
        sparse = is_sparse(self.gradient)
        values = self.gradient.values if sparse else self.gradient
        wide = widened(values)  # A scale of 65536 is infinite in float16.
        values = tf.cast(wide / tf.cast(self.divisor, wide.dtype), values.dtype)
        return with_values(self.gradient, values) if sparse else values


def is_sparse(gradient: Any) -> bool:
    return isinstance(gradient, tf.IndexedSlices)


def with_values(sparse: tf.IndexedSlices, values: tf.Tensor) -> tf.IndexedSlices:
    return tf.IndexedSlices(values, sparse.indices, sparse.dense_shape)


def checked(gradient: Any, variable: Any, checks: list[Any]) -> Any:
    """The gradient as a tensor or slices. What only a run can check is added to `checks`."""
    dtype, shape = tf.as_dtype(variable.dtype), tuple(variable.shape)
    if isinstance(gradient, tf.SparseTensor):
        gradient = tf.sparse.to_dense(tf.sparse.reorder(gradient))
    if not is_sparse(gradient):
        return _values(gradient, dtype, shape, variable, checks)
    indices = tf.convert_to_tensor(gradient.indices)
    if (
        not shape
        or indices.dtype not in (tf.int32, tf.int64)
        or indices.shape.rank not in (1, None)
    ):
        raise ValueError(
            f"A sparse gradient of {name_of(variable)!r} needs a variable with rows, and a vector "
            f"of int32 or int64 indices; got {indices.dtype.name} of shape {indices.shape}"
        )
    count = indices.shape[0] if indices.shape.rank else None
    values = _values(gradient.values, dtype, (count, *shape[1:]), variable, checks)
    is_inside = tf.reduce_all((indices >= 0) & (indices < shape[0]))
    checks += graphs.require(
        is_inside & tf.equal(tf.size(indices), tf.shape(values)[0]),
        f"The sparse gradient of {name_of(variable)!r} needs one index for each of its rows, "
        f"from 0 to {shape[0] - 1}; got",
        indices,
    )
    return tf.IndexedSlices(values, indices, tf.constant(shape, indices.dtype))


def _values(
    values: Any, dtype: tf.DType, shape: tuple[Any, ...], variable: Any, checks: list[Any]
) -> tf.Tensor:
    if not isinstance(values, tf.Tensor):
        values = tf.convert_to_tensor(values, dtype_hint=dtype)
    # A region reads 16 and 32 bits together, so those need no copy.
    own = values.dtype
    if own != dtype and (not own.is_floating or tf.float64 in (own, dtype)):
        values = tf.cast(values, dtype)
    if values.shape == shape:
        return values
    if not values.shape.is_compatible_with(shape):
        raise ValueError(
            f"The gradient of {name_of(variable)!r} must have shape {shape}; got {values.shape}"
        )
    checks.append(tf.ensure_shape(values, shape))
    return checks[-1]


def name_of(variable: Any) -> str:
    return getattr(variable, "path", None) or variable.name


def densified(gradient: Any, shape: Any) -> Any:
    if not is_sparse(gradient):
        return gradient
    indices = gradient.indices
    return tf.scatter_nd(indices[:, None], gradient.values, tf.constant(shape, indices.dtype))


def without_repeats(sparse: tf.IndexedSlices) -> tf.IndexedSlices:
    rows, places = tf.unique(sparse.indices)
    sums = tf.math.unsorted_segment_sum(sparse.values, places, tf.size(rows))
    return tf.IndexedSlices(sums, rows, sparse.dense_shape)


def touched_rows(sparse: tf.IndexedSlices, shape: Any) -> tf.Tensor:
    """Whether each row has a gradient, in a shape that broadcasts to the variable's."""
    counts = densified(with_values(sparse, tf.ones_like(sparse.indices, tf.float32)), shape[:1])
    return tf.reshape(counts > 0, [shape[0], *[1] * (len(shape) - 1)])
