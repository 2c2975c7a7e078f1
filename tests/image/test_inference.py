"""RandomWarp draws in training and in a plain call, but not in inference or once exported."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import image

PHOTOS = np.random.default_rng(0).random((2, 8, 8, 1), np.float32)
SPEC = tf.TensorSpec([None, 8, 8, 1])


def nested(*layers):
    inputs = keras.Input([8, 8, 1])
    inner = keras.Sequential([image.RandomWarp(rotation=(1, 2)), *layers])
    return keras.Model(inputs, inner(inputs))


def through_an_archive(model, path):
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.call, [SPEC])
    archive.write_out(path, verbose=False)


@pytest.mark.parametrize(
    "export",
    [
        lambda model, path: model.export(path, verbose=False),
        tf.saved_model.save,
        through_an_archive,
    ],
)
def test_an_exported_model_neither_warps_nor_drops_out(export, tmp_path):
    export(nested(keras.layers.Dropout(0.5)), str(tmp_path))
    loaded = tf.saved_model.load(tmp_path)
    (served,) = loaded.signatures["serving_default"](tf.constant(PHOTOS)).values()
    np.testing.assert_array_equal(served, PHOTOS)


def test_a_pipeline_of_layers_warps_in_training_but_not_once_exported(tmp_path):
    pipeline = keras.layers.Pipeline([image.RandomWarp(rotation=(1, 2))])
    model = keras.Sequential([keras.Input([8, 8, 1]), pipeline])
    for warped in pipeline(PHOTOS), model(PHOTOS, training=True):
        assert np.abs(warped - PHOTOS).mean() > 0.1
    model.export(tmp_path, verbose=False)
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path).serve(PHOTOS), PHOTOS)


def test_a_plain_call_that_was_traced_beforehand_is_not_exported(tmp_path):
    model = nested()
    traced = tf.function(lambda x: model(x)).get_concrete_function(SPEC)
    with pytest.raises(ValueError, match=r"would serve random warps.*`training=False`"):
        tf.saved_model.save(model, tmp_path, signatures=traced)


@pytest.mark.parametrize("eagerly", [False, True])
def test_a_model_whose_call_has_no_training_argument_warps_only_in_training(eagerly):
    class Plain(keras.Model):
        def __init__(self):
            super().__init__()
            self.warp = image.RandomWarp(rotation=(1, 2))
            self.bias = self.add_weight((), "zeros")

        def call(self, photos):
            return self.warp(photos) + self.bias

    model = Plain()
    model.compile("sgd", "mae", run_eagerly=eagerly)
    np.testing.assert_array_equal(model.predict(PHOTOS, verbose=0), PHOTOS)
    assert model.evaluate(PHOTOS, PHOTOS, verbose=0) == 0
    assert model.train_on_batch(PHOTOS, PHOTOS) > 0.1


def test_a_model_of_the_layer_warps_in_a_pipeline_and_in_training():
    model = nested()
    mapped = tf.data.Dataset.from_tensors(PHOTOS).map(model).get_single_element()
    for warped in mapped, model(PHOTOS):
        assert np.abs(warped - PHOTOS).mean() > 0.1
    model.compile("sgd", "mae")
    with pytest.warns(UserWarning, match="trainable weights"):
        assert model.train_on_batch(PHOTOS, PHOTOS) > 0.1
    np.testing.assert_array_equal(model.predict_on_batch(PHOTOS), PHOTOS)
    np.testing.assert_array_equal(image.RandomWarp(rotation=1)(PHOTOS, training=None), PHOTOS)
