"""Stock ops that stay right in LiteRT and ONNX, whose converters change the meaning of some.

A SavedModel may go to either converter later, so every trace that may be exported gets these.
Elsewhere, and under XLA, each function is the plain op.
"""

import functools
import re
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._native import form
from tf_plugin._tf import graphs, patches

_MARK = "cannot_be_quantized"
# Either small number rounds to zero beside the large one, even in 16 bits.
_PAIRS = [2.0**-8, 2.0**14], [2.0**-7, 2.0**14]


def possible() -> bool:
    """Whether the ops that are being traced may reach a converter."""
    if tf.executing_eagerly():
        return False
    return (graphs.exporting() or form.portable_only()) and not graphs.tracing_for_xla()


def where(condition: tf.Tensor, value: tf.Tensor, otherwise: Any) -> tf.Tensor:
    """`tf.where`, for floats that may be NaN or infinite where they are not chosen.

    tf2onnx multiplies both sides by the condition and adds them, unless the condition tests a
    run-time value for NaN. So a true condition is passed as a NaN, which int8 cannot hold.
    """
    if value.dtype.is_floating and possible():
        # Any number would do that a converter cannot fold, unless it can fold both sides.
        number = tf.cast(tf.cast(value, tf.bool) | tf.cast(otherwise, tf.bool), tf.float32)
        nan_if_true = number % tf.cast(~condition, tf.float32)
        condition = tf.not_equal(nan_if_true, nan_if_true)
    return tf.where(condition, value, otherwise)


def compared(pixels: tf.Tensor) -> tf.Tensor:
    """For both sides of a comparison, which aborts LiteRT if int8 holds them in steps of 1."""
    return pixels * 2.0**-12 if pixels.dtype == tf.float32 and possible() else pixels


def copied(value: Any) -> Any:
    """A copy with a range of its own in int8, for a selection, minimum or maximum to take.

    LiteRT may clip the inputs of those to their result's range, even for their other uses.
    """
    if not (tf.is_tensor(value) and value.dtype == tf.float32 and possible()):
        return value
    either = tf.reduce_any(tf.cast(value, tf.bool))
    return value * tf.cast(either | ~either, tf.float32)  # A constant 1 would be removed.


def remainder(integers: tf.Tensor, divisor: Any) -> tf.Tensor:
    """`integers % divisor`, for a positive divisor. tf2onnx gives it the sign of the integers."""
    rest = integers % divisor
    return tf.where(rest < 0, rest + divisor, rest) if possible() else rest


def unquantized(value: Any) -> Any:
    """Returns a value that 256 levels cannot hold, and keeps LiteRT from calibrating the model.

    A graph cannot ask that converter to leave a tensor in float. So the value is multiplied by a 1
    that cannot be looked up once it is quantized, and the calibrator refuses a model that has the
    lookup. The converter folds the lookup away with a constant value, which is then exact.
    """
    if isinstance(value, keras.KerasTensor):
        return _unquantized_in_a_model(value)
    if value.dtype != tf.float32 or not possible():
        return value
    _refuse_calibration()
    pair = tf.where(tf.reduce_any(value > 0), *_PAIRS, name=_MARK)
    lost = tf.cast(~tf.cast(pair, tf.bool), tf.int32)
    return value * tf.gather([1.0], tf.reduce_max(lost))


def _unquantized_in_a_model(value: keras.KerasTensor) -> keras.KerasTensor:
    """The same in Keras's own operations, so that the model loads without this package."""
    _refuse_calibration()
    ops, name = keras.ops, f"{_MARK}_{keras.backend.get_uid(_MARK)}"
    pair = ops.where(ops.any(value > 0), *(np.array(x, np.float32) for x in _PAIRS))
    pair = keras.layers.ReLU(name=name, dtype="float32")(pair)  # Only a layer takes a name.
    lost = ops.cast(ops.logical_not(ops.cast(pair, "bool")), "int32")
    return value * ops.cast(ops.take(np.ones(1, np.float32), ops.max(lost)), value.dtype)


@functools.cache
def _refuse_calibration() -> None:
    def calibrator(stock: Any, self: Any, model_content: bytes, *rest: Any, **named: Any) -> None:
        if (end := model_content.find(_MARK.encode())) >= 0:
            scope = re.split(rb"[^\w/.]", model_content[max(end - 200, 0) : end])[-1]
            raise ValueError(
                f"LiteRT cannot calibrate this model: at {scope.decode() + _MARK!r}, tf_plugin "
                "computes coordinates, scores or counts, and quantizing those would give wrong "
                "results. Leave out `representative_dataset`, so that only the weights are "
                "quantized, or move that step out of the model. A warp can be calibrated if its "
                "transform and image size are constant, and it does not antialias."
            )
        stock(self, model_content, *rest, **named)

    patches.wrap_for_good("lite_calibrator.Calibrator.__init__", calibrator)
