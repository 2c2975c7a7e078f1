"""Accelerated layers give plain Keras's outputs, gradients and state."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import tf_plugin
from tests.graphs import op_types
from tests.nn.models import (
    IMAGES,
    ROWS,
    SERIES,
    STOCK,
    TOKENS,
    assert_same,
    both_ways,
    chain,
    compare_gradients,
    functional,
    residual_network,
)


@pytest.mark.parametrize("training", [True, False])
def test_a_residual_network_has_no_pass_between_its_native_ops(training):
    counts = compare_gradients(functional(residual_network, IMAGES), IMAGES, training, 1e-4)
    assert not counts.keys() & {*STOCK, "Relu", "Relu6", "BiasAdd"}
    assert (counts["FastConv"], counts["FastBatchNorm"]) == (6, 6 * training)


def convolutions(x):
    x = layers.Conv2D(6, (2, 3), (2, 1), activation="relu6")(x)
    x = layers.Conv2D(4, 3, padding="same", dilation_rate=(2, 3), activation="gelu")(x)
    x = layers.Conv2DTranspose(6, (3, 4), (2, 3), "same", activation="relu")(x)
    x = layers.Conv2D(4, 3, groups=2)(layers.MaxPool2D(3, 2, "same")(x))
    x = layers.SeparableConv2D(1, 2)(layers.Conv2DTranspose(2, 3, 2, output_padding=1)(x))
    return layers.AveragePooling2D(3, 2, "same")(x)


def series(x):
    x = layers.Conv1D(6, 3, padding="causal", dilation_rate=2, activation="relu")(x)
    x = layers.Conv1D(6, 3, padding="same")(x) + x
    x = layers.MaxPool1D()(layers.Conv1DTranspose(4, 3, 2)(layers.BatchNormalization()(x)))
    x = layers.DepthwiseConv1D(2, padding="same")(layers.Conv1D(4, 2, 2)(x))
    x = layers.EinsumDense("abc,cde->abde", (None, 2, 3), "relu", "de")(layers.Dense(5, "tanh")(x))
    return layers.EinsumDense("abde,cde->abc", (None, 4), bias_axes="c")(x)


@pytest.mark.parametrize(("body", "x"), [(convolutions, IMAGES), (series, SERIES)])
def test_convolutions_and_products_of_every_kind(body, x):
    assert not compare_gradients(functional(body, x), x, tolerance=1e-4).keys() & STOCK - {"Pad"}


def test_sizes_that_are_unknown_when_it_is_traced():
    inputs = keras.Input([None, None, 3])
    x = layers.Conv2DTranspose(3, 3, 2, "same")(layers.Conv2D(4, 3, 2, "same")(inputs))
    x = layers.BatchNormalization()(layers.Dense(8)(x)) + inputs[:, :1, :1, :1]
    model = keras.Model(inputs, layers.Dropout(0.5)(layers.MaxPool2D(padding="same")(x)))

    def run():
        signature = [tf.TensorSpec(inputs.shape)]
        function = tf.function(lambda x: model(x, training=True), input_signature=signature)
        return function(IMAGES), function(IMAGES[:2, :5, :8])

    assert_same(*both_ways(model, run))


def test_an_empty_batch():
    model = functional(residual_network, IMAGES)
    function = tf.function(lambda x: tf_plugin.accelerate(model)(x, training=True))
    assert function(IMAGES[:0]).shape == (0, 3)
    assert np.isnan(model.layers[2].moving_mean).all(), "As in Keras, the mean of nothing is NaN"


def test_a_sum_that_broadcasts_over_the_batch_is_no_residual():
    first, second = keras.Input([7]), keras.Input([3])
    model = keras.Model([first, second], layers.ReLU()(layers.Dense(3)(first) + second))

    def run():
        signature = [tf.TensorSpec(x.shape) for x in (first, second)]
        function = tf.function(lambda *given: model(given), input_signature=signature)
        return function(ROWS[:1], ROWS[:, :3]), function(ROWS, ROWS[:1, :3])

    assert_same(*both_ways(model, run))


class RawOps(layers.Dense):
    def call(self, x):
        x = tf.nn.relu(tf.matmul(x, self.kernel) + self.bias)
        return tf.einsum("bi,oi->bo", x, self.kernel) + tf.matmul(x, tf.transpose(self.kernel))


def test_a_layer_with_its_own_call_is_treated_op_by_op():
    counts = compare_gradients(chain(ROWS, RawOps(4)), ROWS)
    assert counts["FastDense"] == 3
    assert not counts.keys() & {*STOCK, "Transpose"}


def test_what_is_not_covered_runs_as_before():
    parts = [
        layers.Conv2D(2, 3, dtype="float64"),
        layers.DepthwiseConv2D(2, depth_multiplier=2),
        layers.BatchNormalization(axis=1),
        layers.SpatialDropout2D(0.5),
        layers.Reshape([-1, 4]),
        layers.LSTM(2, "relu", return_sequences=True),
        layers.GRU(2, recurrent_dropout=0.5),
    ]
    counts = compare_gradients(chain(IMAGES[:, :5, :5], *parts), IMAGES[:, :5, :5])
    assert not counts.keys() & {"FastConv", "FastBatchNorm", "FastRecurrence"}


def test_shared_and_frozen_layers_and_outputs_from_within():
    def body(x):
        shared, frozen = layers.Dense(7), layers.BatchNormalization(trainable=False)
        before = shared(x)
        after = layers.ReLU()(frozen(shared(layers.ReLU()(before))))
        return before, layers.Dense(2, trainable=False, activity_regularizer="l2")(after)

    assert not compare_gradients(functional(body, ROWS), ROWS).keys() & STOCK


def test_the_gradient_of_one_output_by_another_as_in_grad_cam():
    conv = layers.Conv2D(4, 3)
    whole = chain(IMAGES, conv, layers.BatchNormalization(), layers.ReLU(), layers.Dense(2))
    model = keras.Model(whole.inputs, [conv.output, whole.outputs[0]])

    def slopes(x):
        with tf.GradientTape() as tape:
            features, scores = model([x])
        return tape.gradient(scores, features)

    assert_same(*both_ways(model, lambda: tf.function(slopes)(IMAGES)))


class Keeps(layers.Layer):
    def call(self, x):
        self.seen = {"inputs": [x]}
        return x


def test_the_gradient_of_a_tensor_that_a_layer_keeps():
    model = chain(ROWS, layers.Dense(4), keeper := Keeps(), layers.ReLU())

    def slopes(x):
        with tf.GradientTape() as tape:
            y = model(x)
        return tape.gradient(y, keeper.seen["inputs"][0])

    assert_same(*both_ways(model, lambda: tf.function(slopes)(ROWS)))


class ReadsWhatItWrote(layers.Layer):
    def build(self, shape):
        self.level = self.add_weight(shape[1:], "ones", trainable=False)

    def call(self, x):
        squashed = tf.tanh(x)
        self.level.assign(tf.reduce_mean(squashed, 0) + self.level)
        return squashed * self.level


def test_no_region_spans_the_writing_of_a_variable_that_it_reads():
    assert compare_gradients(chain(ROWS, ReadsWhatItWrote()), ROWS)["FusedElementwise"] >= 2


def test_batch_normalisation_with_a_mask():
    model = chain(TOKENS, layers.Embedding(10, 4, mask_zero=True), layers.BatchNormalization())
    compare_gradients(model, TOKENS)


@pytest.mark.parametrize("dropout", [0.0, 0.25])
@pytest.mark.parametrize("mask_zero", [False, True])
def test_attention(dropout, mask_zero):
    def body(tokens):
        x = layers.Embedding(10, 6, mask_zero=mask_zero)(tokens)
        x = layers.MultiHeadAttention(2, 4, 3, dropout)(x, x, use_causal_mask=True)
        memory = layers.Embedding(10, 6, mask_zero=mask_zero)(tokens[:, 1:])
        return layers.GroupQueryAttention(3, 4, 2, dropout)(layers.LayerNormalization()(x), memory)

    counts = compare_gradients(functional(body, TOKENS), TOKENS, tolerance=1e-4)
    assert counts["FastAttention"] == counts["FastAttentionGrad"] == 2
    assert not counts.keys() & {*STOCK, "Softmax"}
    if dropout and not mask_zero:
        assert "Cumsum" not in counts, "It builds the causal mask"


def test_attention_whose_scores_are_returned_is_left_whole():
    layer = layers.MultiHeadAttention(2, 4)
    model = functional(lambda x: layer(x, x, return_attention_scores=True), SERIES)
    assert "FastAttention" not in compare_gradients(model, SERIES)


class BiasedAttention(layers.Layer):
    def build(self, shape):
        self.bias = self.add_weight([3, 12, 12])

    def call(self, x):
        x, seen = ops.transpose(x, [0, 1, 3, 2]), np.arange(12)[:, None] % 5 > np.arange(12) % 3
        return ops.dot_product_attention(
            x, x / 2, x[..., :4], self.bias, tf.constant(seen), is_causal=True
        )


def test_dot_product_attention_with_a_bias_and_blind_queries():
    assert compare_gradients(chain(IMAGES, BiasedAttention()), IMAGES)["FastAttention"] == 1


RECURRENT = {
    "lstm": lambda **options: layers.LSTM(3, **options),
    "gru": lambda **options: layers.GRU(3, **options),
    "gru that resets first": lambda **options: layers.GRU(3, reset_after=False, **options),
}


@pytest.mark.parametrize(
    ("kind", "mask_zero", "options"),
    [
        ("lstm", True, {"return_sequences": True, "dropout": 0.4}),
        ("lstm", False, {"go_backwards": True, "use_bias": False, "unroll": True}),
        ("gru", True, {"return_sequences": True, "go_backwards": True, "dropout": 0.4}),
        ("gru that resets first", True, {"zero_output_for_mask": True}),
    ],
)
def test_recurrent_layers_with_states(kind, mask_zero, options):
    def body(tokens):
        x = layers.Embedding(10, 4, mask_zero=mask_zero)(tokens)
        first = ops.cast(tokens[:, :1], "float32")
        states = [layers.Dense(3)(first) for _ in range(1 + (kind == "lstm"))]
        return RECURRENT[kind](return_state=True, **options)(x, initial_state=states)

    counts = compare_gradients(functional(body, TOKENS), TOKENS)
    assert counts["FastRecurrence"] == 1
    assert not counts.keys() & STOCK


def test_both_directions():
    both = layers.Bidirectional(layers.LSTM(3, return_sequences=True))
    model = chain(TOKENS, layers.Embedding(10, 4, mask_zero=True), both)
    assert compare_gradients(model, TOKENS)["FastRecurrence"] == 2


def test_a_stateful_layer_carries_its_state():
    model = keras.Sequential([keras.Input(batch_shape=SERIES.shape), layers.LSTM(3, stateful=True)])

    def run():
        model.layers[0].reset_states()
        return [model.predict_on_batch(SERIES) for _ in range(3)]

    assert_same(*both_ways(model, run))
    assert "FastRecurrence" in op_types(model, SERIES)


class Nested(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = (
            layers.Dense(7, "relu"),
            layers.Dense(7),
            layers.GRU(2),
        )

    @tf.function
    def inner(self, x):
        return self.third(self.first(x)[..., None])

    def call(self, x):
        x = tf.cond(tf.reduce_sum(x) < 1e9, lambda: tf.tanh(self.second(x)), lambda: x)
        return self.inner(x)


def test_functions_and_branches_inside_a_model_keep_their_own_traces_plain():
    # The trace for this size keeps the weights that Keras built with.
    (model := Nested())(ROWS[:2])
    assert compare_gradients(model, ROWS)["FastDense"] >= 2
    tf_plugin.accelerate(model, False)
    types = op_types(model, tf.TensorSpec([None, 7]))
    assert not [name for name in types if name.startswith("Fast")]


def test_remat():
    class Rematerialised(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner, self.last = layers.Dense(5, "gelu"), layers.Dense(2)

        def call(self, x):
            return self.last(keras.remat(self.inner)(x))

    (model := Rematerialised())(ROWS)
    assert compare_gradients(model, ROWS)["FastDense"] >= 2


def test_second_derivatives_as_in_a_gradient_penalty():
    parts = layers.Conv2D(3, 3, 2, activation="tanh"), layers.BatchNormalization(), layers.Dense(1)
    model = chain(IMAGES, *parts)

    def penalty_gradients(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.sin(model(x, training=True))
            penalty = tf.reduce_mean(inner.gradient(y, x) ** 2)
        return outer.gradient(penalty, model.trainable_weights)

    assert_same(*both_ways(model, lambda: tf.function(penalty_gradients)(tf.constant(IMAGES))))


@pytest.mark.parametrize("where", ["around", "within"])
def test_gradient_rules_keep_their_effect(where):
    rules = {"Relu": lambda op, upstream: 3 * upstream}
    inner = chain(ROWS, layers.Dense(7, "relu"))
    wrapped = tf_plugin.gradients.with_overrides(inner, rules) if where == "within" else inner
    model = chain(ROWS, wrapped, layers.Dense(2))
    with tf_plugin.gradients.override(rules if where == "around" else {}):
        compare_gradients(model, ROWS)


@pytest.mark.slow
def test_mobilenet_from_keras_applications():
    model = keras.applications.MobileNetV3Small((32, 32, 3), weights=None, classes=3)
    cut = keras.Model(model.input, model.get_layer("expanded_conv_4_add").output)
    x = np.random.default_rng(0).uniform(0, 255, [6, 32, 32, 3]).astype(np.float32)
    assert not compare_gradients(cut, x, tolerance=1e-3).keys() & STOCK
