"""Checks that test_environment.py runs with TF_USE_LEGACY_KERAS=1."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.package.layer_calls import NODES, PIXELS, calls
from tf_plugin import image, trees


class Subclassed(tf.keras.Model):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, inputs):
        return self.function(*inputs)


def check_is_refused(layer, function, arrays):
    cause = f"{type(layer).__name__} is a Keras 3 layer.*TF_USE_LEGACY_KERAS"
    with pytest.raises(RuntimeError, match=cause):
        function(*(tf.keras.Input(array.shape[1:], dtype=array.dtype) for array in arrays))
    with pytest.raises(TypeError, match="must be an instance of class Layer"):
        tf.keras.Sequential([layer])
    with pytest.raises(RuntimeError, match=cause):
        Subclassed(function)(arrays)
    with pytest.raises(RuntimeError, match=cause):
        Subclassed(function).predict(arrays, verbose=0)


def check_a_keras_3_model_trains():
    inputs = keras.Input((3, 2)), keras.Input((3,), dtype="int32")
    model = keras.Model(inputs, trees.ChildSumTreeLSTM(2)(*inputs))
    model.compile("adam", "mse")
    losses = model.fit(NODES, NODES[0], epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]


def check_functions_and_pipelines_serve_a_legacy_model():
    model = Subclassed(lambda x: image.translate(x, [1, 0]))
    batches = tf.data.Dataset.from_tensors(PIXELS).map(image.RandomWarp(flip_vertical=True))
    result = model.predict(batches.map(lambda x: ((x,),)), verbose=0)
    np.testing.assert_array_equal(result[0, ..., 0], [[0, 1, 1, 1]] * 4)


if __name__ == "__main__":
    for call in calls():
        check_is_refused(*call)
        print(f"{type(call[0]).__name__} is refused")
    with pytest.raises(TypeError, match=r"`cell` must be a Keras 3 layer.*TF_USE_LEGACY_KERAS"):
        trees.TreeRNN(tf.keras.layers.GRUCell(2))
    check_a_keras_3_model_trains()
    check_functions_and_pipelines_serve_a_legacy_model()
