"""What the declarations share: optional inputs, activations and gradients of portable forms."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._tf import graphs

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "none": lambda x: x,
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
}


def absent(dtype: tf.DType = tf.float32) -> tf.Tensor:
    """What stands for an optional input, or for a gradient that is not wanted."""
    return tf.constant([], dtype)


def or_absent(tensor: tf.Tensor | None, dtype: tf.DType = tf.float32) -> tf.Tensor:
    return absent(dtype) if tensor is None else tensor


def is_given(tensor: tf.Tensor) -> bool:
    return tensor.shape.rank != 1 or tensor.shape[0] != 0


def inputs_of(op: Any) -> list[tf.Tensor]:
    """The inputs that the op has now. A tape remembers those that it had at first."""
    return list(map(graphs.latest, op.inputs))


def dense_upstream(upstream: Any, output: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(output) if upstream is None else tf.convert_to_tensor(upstream)


def before_activation(upstream: tf.Tensor, y: tf.Tensor, activation: str) -> tf.Tensor:
    if activation == "none":
        return upstream
    return tf.where(y > 0 if activation == "relu" else (y > 0) & (y < 6), upstream, 0.0)


def pull_back(
    function: Callable[..., Any], inputs: Sequence[tf.Tensor], upstream: Any
) -> list[tf.Tensor]:
    """The gradients of the inputs, given those of the function's results."""
    inputs = list(map(tf.identity, inputs))  # One tensor may be several of them.
    with graphs.recording(), tf.GradientTape() as tape:
        tape.watch(inputs)
        results = function(*inputs)
    gradients = tape.gradient(results, inputs, upstream)
    return list(map(dense_upstream, gradients, inputs))


def gradient_op(name: str, portable: Callable[..., Any]) -> _native.NativeOp:
    """Declares an op that computes gradients. Its own gradient is that of its portable form."""

    def gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
        inputs = inputs_of(op)
        floats = [i for i, x in enumerate(inputs) if x.dtype.is_floating]

        def of_floats(*values: tf.Tensor) -> list[tf.Tensor]:
            given = dict(enumerate(inputs)) | dict(zip(floats, values, strict=True))
            return tf.nest.flatten(portable(*given.values(), **_native.attributes_of(op)))

        upstreams = list(map(dense_upstream, upstream, op.outputs))
        found = pull_back(of_floats, [inputs[i] for i in floats], upstreams)
        return list(map(dict(zip(floats, found, strict=True)).get, range(len(inputs))))

    return _native.NativeOp(name, portable, gradient)
