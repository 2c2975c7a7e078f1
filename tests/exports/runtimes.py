"""Converts a function of named arrays, and runs the result in LiteRT or ONNX Runtime."""

from unittest import mock

import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from ai_edge_litert.interpreter import Interpreter
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors
from tensorflow.lite.python.convert_phase import ConverterError

import tf_plugin

_NOT_LOADED = onnx_errors.InvalidGraph, onnx_errors.InvalidArgument, onnx_errors.NotImplemented


class Refused(Exception):
    """By the converter, or by the runtime on loading."""


def run_litert(content, inputs):
    return Interpreter(model_content=content).get_signature_runner()(**inputs)


def run_onnx(content, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options)
    except _NOT_LOADED as error:
        raise Refused(str(error)) from error
    results = session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})
    return {x.name: result for x, result in zip(session.get_outputs(), results, strict=True)}


def to_litert(folder, examples=None, weights=False):
    """With `examples` it is calibrated to int8, and with `weights` only those are quantized."""
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    if examples or weights:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if examples:
        converter.representative_dataset = lambda: examples
    try:
        return converter.convert()
    except (ConverterError, ValueError) as error:
        raise Refused(str(error)) from error


class Exported:
    """`function` takes tensors like those of `example` by name, and returns a dict of tensors."""

    def __init__(self, function, example, folder, any_batch):
        self._specs = [
            tf.TensorSpec([None if any_batch else len(x), *np.shape(x)[1:]], x.dtype, name)
            for name, x in example.items()
        ]
        self._function = tf.function(
            lambda *values: function(**dict(zip(example, values, strict=True))), autograph=False
        )
        with tf_plugin.portable():
            traced = self._function.get_concrete_function(*self._specs)
        module = tf.Module()
        module.weights = list(traced.variables)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(folder), traced, options)
        self.folder = folder

    def in_onnx(self, inputs):
        # Its optimizers take most of the time, and the tests of Keras's routes run them.
        module = tf2onnx.convert.optimizer
        needed, stock = {"remove_identity": module.IdentityOptimizer}, module.optimize_graph
        with mock.patch.object(
            module, "optimize_graph", lambda x, *_, **__: stock(x, False, needed)
        ):
            model, _ = tf2onnx.convert.from_function(self._function, self._specs)
        return run_onnx(model.SerializeToString(), inputs)
