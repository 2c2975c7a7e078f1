"""Converts the arguments of the CRF's functions, and checks that their shapes agree."""

from typing import Any, NoReturn

import tensorflow as tf

from tf_plugin._native import exports
from tf_plugin._tf import graphs

# The axes of each argument, by its name.
_AXES = {
    "inputs": ("batch", "steps", "tags"),
    "potentials": ("batch", "steps", "tags"),
    "tag_indices": ("batch", "steps"),
    "sequence_length": ("batch",),
    "sequence_lengths": ("batch",),
    "first_tags": ("batch",),
    "state": ("batch", "tags"),
    "transition_params": ("tags", "tags"),
}


def refuse(message: str) -> NoReturn:
    """Raises what TensorFlow's own ops, and so Addons, raise for a wrong shape."""
    if tf.executing_eagerly():
        raise tf.errors.InvalidArgumentError(None, None, message)
    raise ValueError(message)


def real(name: str, value: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer):
        raise TypeError(f"`{name}` must hold real numbers; got {tensor.dtype.name}")
    return tensor


def working_dtype(dtype: tf.DType) -> tf.DType:
    return tf.float32 if dtype.is_floating and dtype.size <= 4 else tf.float64


def _converted(name: str, value: Any, dtype: tf.DType) -> tf.Tensor:
    if "tags" not in _AXES[name]:
        return tf.cast(real(name, value), tf.int64)
    # Python's floats would otherwise pass through float32.
    return tf.cast(real(name, tf.convert_to_tensor(value, dtype_hint=dtype)), dtype)


def checked(dtype: tf.DType, **arguments: Any) -> list[tf.Tensor]:
    """Scores get the dtype in which `dtype` is computed. Tags and lengths become int64."""
    tensors, first, unknown = [], {}, []
    for name, value in arguments.items():
        tensor, axes = _converted(name, value, working_dtype(dtype)), _AXES[name]
        needs = f"`{name}` must have shape [{', '.join(axes)}]"
        if tensor.shape.rank is None:
            tensor = tf.ensure_shape(tensor, [None] * len(axes))
        if tensor.shape.rank != len(axes):
            refuse(f"{needs}; got {tensor.shape}")
        for place, (axis, size) in enumerate(zip(axes, tensor.shape, strict=True)):
            if axis == "tags" and size == 0:
                refuse(f"{needs}, with at least one tag; got {tensor.shape}")
            if axis not in first:
                first[axis] = name, size, tensor, place
                continue
            other, expected, source, source_place = first[axis]
            if size is None or expected is None:
                unknown.append((tf.shape(tensor)[place], tf.shape(source)[source_place]))
            elif size != expected:
                refuse(f"{needs}, where {axis} is {expected} as in `{other}`; got {tensor.shape}")
        tensors.append(exports.unquantized(tensor))
    if not unknown:
        return tensors
    sizes = tf.stack(unknown)
    message = f"{', '.join(arguments)} must agree in their sizes"
    checks = graphs.require_sizes(sizes[:, 0], sizes[:, 1], message)
    return [graphs.after(checks, tensor) for tensor in tensors]
