"""The ways from a Keras model to a runtime without the package."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.exports import forms
from tests.exports.runtimes import Refused, run_litert, run_onnx, to_litert
from tests.processes import run_python
from tf_plugin import addons, image, trees

ROW = np.float32([1, 2, 3, 4, 5, 6]).reshape(1, 1, 6, 1)
MOVED_BY_TWO = {
    "reflect": [2, 1, 1, 2, 3, 4],
    "mirror": [3, 2, 1, 2, 3, 4],
    "wrap": [5, 6, 1, 2, 3, 4],
}


def test_onnx_export_extends_an_image_to_the_left(tmp_path):
    x, offset = keras.Input([1, 6, 1], name="x"), keras.Input([2], name="offset")
    moved = [image.translate(x, offset, "bilinear", mode) for mode in MOVED_BY_TWO]
    model = keras.Model([x, offset], keras.ops.concatenate(moved, 1))
    inputs = {"x": ROW, "offset": np.float32([[2, 0]])}
    model(list(inputs.values()))
    model.export(tmp_path / "model.onnx", format="onnx", verbose=False)
    (result,) = run_onnx(str(tmp_path / "model.onnx"), inputs).values()
    assert result[0, ..., 0].tolist() == list(MOVED_BY_TWO.values())


def turning(angle_of):
    x = keras.Input([6, 6, 1], name="x")
    return keras.Model(x, image.rotate(x, angle_of(x)))


SQUARE = np.linspace(0, 1, 36, dtype=np.float32).reshape(1, 6, 6, 1)


def test_a_converter_gets_the_portable_form_but_its_examples_do_not():
    model, seen = turning(lambda _: np.pi / 2), []

    def noted(x):
        seen.append(tf_plugin._native.portable_only())
        return [x]

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: map(
        list, tf.data.Dataset.from_tensors(SQUARE).map(noted)
    )
    (result,) = run_litert(converter.convert(), {"x": SQUARE}).values()
    np.testing.assert_allclose(result, np.rot90(SQUARE, axes=(1, 2)), atol=1 / 255)
    assert seen == [False]


def test_calibration_names_the_warp_that_it_refuses(tmp_path):
    with tf_plugin.portable():
        turning(lambda x: x[:, 0, 0, 0]).export(tmp_path, verbose=False)
    with pytest.raises(Refused, match=r"cannot calibrate this model: at '.*rotate/cannot_be_"):
        to_litert(tmp_path, [[SQUARE]])


def test_the_converter_names_a_native_op_in_a_saved_model(tmp_path):
    with tf.device("CPU"):
        turning(lambda _: 0.3).export(tmp_path, verbose=False)
    with pytest.raises(Refused, match="ProjectiveWarp"):
        to_litert(tmp_path)


_WITHOUT_THE_PACKAGE = """
import sys, numpy as np, tensorflow as tf
inputs = dict(np.load("inputs.npz"))
results = tf.saved_model.load("all").signatures["serving_default"](**inputs)
np.savez("results.npz", **results)

converter = tf.lite.TFLiteConverter.from_saved_model("turning")
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: [[inputs["x"][:, :, :6, :1]]]
run = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
try:
    run(x=inputs["x"][:, :, :6, :1])
except RuntimeError as error:
    print(error)
assert "tf_plugin" not in sys.modules
"""


@pytest.mark.slow
def test_a_process_without_the_package_serves_stock_ops_and_runs_no_wrong_int8(tmp_path):
    vocabulary = trees.Vocabulary(["3", "5"])
    function, names = forms.joined(
        forms.drawing()
        | {
            "spline": forms.fits()["spline"],
            "crf": lambda scores, lengths: addons.text.crf_decode(scores, forms.MOVES, lengths),
            "lstm": forms.over_trees(trees.NaryTreeLSTM(2)),
            "components": lambda mask: image.connected_components(mask[..., 0]),
            "tokens": lambda words: vocabulary(tf.strings.as_string(words)),
        }
    )
    inputs = {name: forms.inputs(0, 3)[name] for name in names}
    np.savez(tmp_path / "inputs.npz", **inputs)
    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()}
    with tf_plugin.portable():
        traced = tf.function(function, autograph=False).get_concrete_function(**specs)
        turning(lambda x: x[:, 0, 0, 0]).export(tmp_path / "turning", verbose=False)
    module = tf.Module()
    module.weights = list(traced.variables)
    tf.saved_model.save(module, str(tmp_path / "all"), traced)

    printed = run_python("-c", _WITHOUT_THE_PACKAGE, cwd=tmp_path).stdout
    results = np.load(tmp_path / "results.npz")
    for name, expected in function(**tf.nest.map_structure(tf.constant, inputs)).items():
        np.testing.assert_allclose(results[name], expected, 1e-4, 1e-4, err_msg=name)
    assert "gather index out of bounds" in printed
