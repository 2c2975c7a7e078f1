"""`fuse` and `with_overrides` give models that are called as their originals are."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import elementwise, gradients, trees

pytestmark = pytest.mark.parametrize(
    "wrap",
    [elementwise.fuse, lambda layer: gradients.with_overrides(layer, {})],
    ids=["fuse", "with_overrides"],
)


def test_the_masks_of_inputs_reach_the_original_and_pass_through_it(wrap):
    table = keras.initializers.Constant(np.float32([[-9], [2], [4]]))
    embedding = keras.layers.Embedding(3, 1, embeddings_initializer=table, mask_zero=True)
    layers = [embedding, wrap(keras.layers.Activation("tanh"))]
    layers.append(wrap(keras.layers.GlobalAveragePooling1D()))
    tokens, expected = np.int32([[1, 2, 0], [2, 0, 0]]), [[np.tanh([2, 4]).mean()], [np.tanh(4)]]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*mask")
        model = keras.Sequential([keras.Input((3,), dtype="int32"), *layers])
        for actual in (model(tokens), model.predict(tokens, verbose=0)):
            np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_several_arguments(wrap):
    readout = wrap(trees.TreePooling("sum"))
    x, parents = np.float32([[1], [2], [4]]), np.int32([-1, 0, -1])
    assert readout(x, parents).numpy().tolist() == [[3], [4]]
    inputs = keras.Input((1,)), keras.Input((), dtype="int32")
    assert keras.Model(inputs, readout(*inputs))((x, parents)).numpy().tolist() == [[3], [4]]


def test_keywords(wrap):
    attention, x = (
        keras.layers.MultiHeadAttention(1, 2),
        tf.random.stateless_normal([1, 3, 2], [0, 0]),
    )
    causal = attention(x, x, use_causal_mask=True)
    assert not np.allclose(causal, attention(x, x))
    np.testing.assert_allclose(wrap(attention)(x, x, use_causal_mask=True), causal, atol=1e-6)
