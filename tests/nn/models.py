"""Small models that reach each rewrite, and a comparison of plain with accelerated."""

import collections
import random

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import tf_plugin
from tests.graphs import op_types

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal([6, 12, 11, 3]).astype(np.float32)
SERIES = RNG.standard_normal([6, 9, 5]).astype(np.float32)
ROWS = RNG.standard_normal([6, 7]).astype(np.float32)
# Padded at the end, at the start and within, and one that is all padding.
TOKENS = np.int32(
    [[3, 1, 4, 1, 5], [9, 2, 0, 0, 0], [0, 0, 6, 5, 3], [5, 0, 8, 0, 7], [0] * 5, [2] * 5]
)
LABELS = np.int32([0, 1, 2, 2, 1, 0])
STOCK = {
    *("MatMul", "BatchMatMulV2", "Einsum", "Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"),
    *("Conv2DBackpropInput", "StatelessRandomUniformV2", "While", "PartitionedCall", "Pad"),
    "SparseSoftmaxCrossEntropyWithLogits",
}


def functional(body, x):
    inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
    return keras.Model(inputs, body(inputs))


def chain(x, *parts):
    return keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype.name), *parts])


def residual_network(x):
    def unit(x, filters, size, **options):
        return layers.BatchNormalization()(
            layers.Conv2D(filters, size, padding="same", **options)(x)
        )

    x = layers.ReLU()(unit(x, 8, 3))
    x = layers.ReLU()(unit(layers.ReLU(6)(unit(x, 8, 3, use_bias=False)), 8, 3) + x)
    x = unit(x, 9, 3, strides=2) + unit(x, 9, 1, strides=2)
    x = layers.DepthwiseConv2D(3, 2)(layers.ZeroPadding2D([(0, 1), (2, 1)])(x))
    x = layers.BatchNormalization(center=False, scale=False)(x)
    return layers.Dense(3)(layers.GlobalAveragePooling2D()(x))


def classifier():
    norm, dropout = layers.BatchNormalization(), layers.Dropout(0.3)
    return chain(
        ROWS, layers.Dense(8, use_bias=False), norm, layers.ReLU(), dropout, layers.Dense(3)
    )


def text_classifier():
    embedding, lstm = layers.Embedding(10, 4, mask_zero=True), layers.LSTM(3)
    return chain(TOKENS, embedding, lstm, layers.Dense(3))


def unsettle(model):
    """Biases of zero and scales of one would hide mistakes."""
    rng = np.random.default_rng(1)
    for weight in (x for x in model.weights if "kernel" not in x.name):
        weight.assign(weight + rng.uniform(0.05, 0.3, weight.shape).astype(weight.dtype))
    return model


def both_ways(model, run):
    """What `run` gives, and then the variables, plain and accelerated from one start."""
    start, results = [x.numpy() for x in model.variables], []
    for enabled in (False, True):
        for variable, value in zip(model.variables, start, strict=True):
            variable.assign(value)
        tf_plugin.accelerate(model, enabled)
        results.append([run(), [x.numpy() for x in model.variables]])
    return results


def assert_same(plain, ours, tolerance=2e-5):
    tf.nest.assert_same_structure(plain, ours)
    for index, (theirs, own) in enumerate(zip(*map(tf.nest.flatten, (plain, ours)), strict=True)):
        assert (theirs is None) == (own is None), index
        if theirs is not None:
            theirs, own = (np.float64(tf.convert_to_tensor(x)) for x in (theirs, own))
            size = max(np.abs(theirs).max(initial=0), 1)
            np.testing.assert_allclose(own, theirs, atol=tolerance * size, err_msg=str(index))


def compare_gradients(model, x, training=True, tolerance=2e-5):
    """Compares outputs, all gradients and the state. Counts the accelerated step's ops."""

    def step(x):
        with tf.GradientTape() as tape:
            sources = [x] if x.dtype.is_floating else []
            tape.watch(sources)
            outputs = tf.nest.flatten(model(x, training=training))
            loss = sum(tf.reduce_mean(tf.sin(tf.cast(y, tf.float32))) for y in outputs)
            loss = 10 * loss + sum(model.losses)
        return outputs, tape.gradient(loss, sources + model.trainable_weights)

    signature = [tf.TensorSpec([None, *x.shape[1:]], x.dtype)]
    traced = tf.function(step, input_signature=signature, autograph=False)
    # The plain step is eager, since one run takes less time than a trace.
    steps = iter([step, traced])
    assert_same(*both_ways(unsettle(model), lambda: next(steps)(tf.constant(x))), tolerance)
    return collections.Counter(op_types(traced))


def compare_training(make, x, y=LABELS, optimizer="sgd", loss=None, tolerance=2e-5, **options):
    """Trains two copies, with a short last batch. Returns the accelerated one.

    `builds=False` leaves the first step to build the optimizer, for which it is traced twice.
    """
    builds = options.pop("builds", True)
    results, callbacks = [], options.pop("callbacks", lambda model: [])
    weights = {name: options.pop(name) for name in {"sample_weight", "class_weight"} & {*options}}
    for enabled in (False, True):
        random.seed(0)
        model = tf_plugin.accelerate(make(), enabled)
        own_loss = loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(optimizer() if callable(optimizer) else optimizer, own_loss, **options)
        if builds and model.built:
            model.optimizer.build(model.trainable_weights)
        # So few steps take less time than a trace.
        model.run_eagerly = not (enabled or tf.distribute.has_strategy())
        history = model.fit(x, y, 4, 2, 0, callbacks(model), shuffle=False, **weights).history
        state = [x.numpy() for x in (*model.variables, *model.optimizer.variables)]
        results.append([history, state])
    assert_same(*results, tolerance)
    return model


def ops_of_a_step(model, x, y=LABELS):
    return collections.Counter(op_types(lambda: model.train_step((tf.constant(x), tf.constant(y)))))
