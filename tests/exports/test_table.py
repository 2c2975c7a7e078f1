"""Each cell of the table in docs/deploying.md is true: the results are right, or it is refused."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.lite.python.optimize.calibrator import Calibrator

from tests.exports import forms
from tests.exports.runtimes import Exported, Refused, run_litert, to_litert
from tests.processes import ROOT
from tf_plugin import image
from tf_plugin.addons import activations
from tf_plugin.addons.layers import WeightNormalization

_PAGE = (ROOT / "docs/deploying.md").read_text()
_CELL = r" (Yes|No|Fixed batch) \|"
TABLE = {label: cells for label, *cells in re.findall(rf"^\| ([^|]+) \|{_CELL * 3}$", _PAGE, re.M)}
BATCH = 3


class Row:
    def __init__(self, made, folder):
        self._function, self._names = forms.joined(made)
        self._folder, self.inputs = folder, self.examples(0)
        results = self._function(**tf.nest.map_structure(tf.constant, self.inputs))
        self._expected = {name: value.numpy() for name, value in results.items()}

    def examples(self, seed):
        return {name: x for name, x in forms.inputs(seed, BATCH).items() if name in self._names}

    def exported(self, any_batch=True):
        return Exported(self._function, self.inputs, self._folder / str(any_batch), any_batch)

    def check(self, results, tolerance=1e-4):
        for name, expected in self._expected.items():
            assert results[name].dtype == expected.dtype, name
            np.testing.assert_allclose(results[name], expected, 1e-4, tolerance, err_msg=name)

    def check_quantized(self, results):
        for name, expected in self._expected.items():
            assert results[name].shape == expected.shape, name
            error = np.abs(np.float64(results[name]) - expected).mean()
            assert error <= (0 if "labels" in name else 0.02 * np.ptp(expected)), name


def test_each_row_has_its_forms():
    assert len(TABLE) == len(forms.ROWS)
    assert all(map(str.startswith, TABLE, forms.ROWS))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cells"), list(zip(forms.ROWS, TABLE.values(), strict=False)))
def test_row(name, cells, tmp_path):
    keras.utils.set_random_seed(0)
    row, (litert, calibrated, onnx) = Row(forms.ROWS[name](), tmp_path), cells
    exported, others = row.exported(), [row.examples(seed) for seed in range(1, 9)]

    if onnx == "Yes":
        row.check(exported.in_onnx(row.inputs))
    else:
        with pytest.raises(Refused, match="ONNXRuntimeError"):
            exported.in_onnx(row.inputs)

    if litert != "Yes":
        with pytest.raises(Refused, match=r"tf\.[A-Z]"):
            to_litert(exported.folder)
    if litert == "No":
        assert calibrated == "No"  # Calibration starts from the float model.
        return
    if litert == "Fixed batch":
        exported = row.exported(any_batch=False)
    in_float = to_litert(exported.folder)
    row.check(run_litert(in_float, row.inputs))

    if calibrated == "Yes":
        row.check_quantized(run_litert(to_litert(exported.folder, others), row.inputs))
    else:  # This is the converter's next step, and saves converting again.
        with pytest.raises(ValueError, match="cannot calibrate this model"):
            Calibrator(in_float)


@pytest.mark.slow
def test_pixels_that_are_not_finite_do_not_spread(tmp_path):
    row = Row(forms.holes(), tmp_path)
    exported = row.exported(any_batch=False)
    row.check(exported.in_onnx(row.inputs))
    row.check(run_litert(to_litert(exported.folder), row.inputs))


@pytest.mark.slow
def test_a_narrow_result_does_not_clip_its_input_in_int8(tmp_path):
    modes = "constant", "nearest"

    def all_uses(x):
        bright = x * np.float32([1, 0, 0, 0, 0, 0, 0, 0])[:, None]
        moved = [image.translate(bright, [-0.9, 1], "bilinear", mode) for mode in modes]
        shrunk = [f(bright * 2 - 1) for f in (activations.softshrink, activations.rrelu)]
        return [bright + 1, *moved, *shrunk, image.cutout(bright, (6, 2), (3, 0)) + x]

    row = Row({"use": all_uses}, tmp_path)
    content = to_litert(row.exported().folder, [row.examples(seed) for seed in range(1, 9)])
    row.check(run_litert(content, row.inputs), tolerance=0.02)


@pytest.mark.slow
def test_only_the_weights_are_quantized_without_examples(tmp_path):
    keras.utils.set_random_seed(0)
    network = forms.network()  # Its first kernel is large enough to be quantized.
    row = Row({"turned": lambda x, v: image.rotate(x, network(v)[:, 0], "bilinear")}, tmp_path)
    row.check_quantized(run_litert(to_litert(row.exported().folder, weights=True), row.inputs))


@pytest.mark.parametrize("called", [True, False])
def test_weight_normalization_exports_its_first_step_only_if_that_is_due(called, tmp_path):
    layer, x = WeightNormalization(keras.layers.Conv2D(2, 3)), forms.inputs(0, BATCH)["x"]
    if called:
        layer(x)
    exported = Exported(lambda x: {"y": layer(x)}, {"x": x}, tmp_path, any_batch=True)
    # An assignment keeps the kernel from being a constant, which an int8 convolution needs.
    served = tf.saved_model.load(str(exported.folder))
    serve = served.signatures["serving_default"]
    functions = serve.graph.as_graph_def().library.function
    assert any(node.op == "AssignVariableOp" for f in functions for node in f.node_def) != called
    np.testing.assert_allclose(serve(x=x)["y"], layer(x), atol=1e-4)


def test_mish_of_large_inputs_survives_int8(tmp_path):
    x = np.linspace(-12, 12, 400, dtype=np.float32)[None]
    exported = Exported(lambda x: {"y": activations.mish(x)}, {"x": x}, tmp_path, any_batch=True)
    expected = x * np.tanh(np.logaddexp(0, x))
    for examples, tolerance in (None, 1e-5), ([{"x": x}], 0.25):
        result = run_litert(to_litert(tmp_path, examples), {"x": x})["y"]
        np.testing.assert_allclose(result, expected, atol=tolerance)
    np.testing.assert_allclose(exported.in_onnx({"x": x})["y"], expected, atol=1e-5)
