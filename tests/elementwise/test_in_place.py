"""A fused model has no trace of its own, so nothing about its call differs from the plain one's."""

import copy
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

from tests.graphs import op_types
from tf_plugin.elementwise import fuse

X = tf.constant(np.random.default_rng(0).normal(size=(4, 3)), tf.float32)
in_both_modes = pytest.mark.parametrize("mode", [lambda f: f, tf.function], ids=["eager", "graph"])


def assert_as_plain(run):
    """`run` takes `fuse`, or a function that does nothing. A None must stay a None."""
    results = []
    for wrap in (fuse, lambda plain: plain):
        random.seed(0)
        results.append(tf.nest.flatten(run(wrap)))
    for ours, theirs in zip(*results, strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def gradients_of(model, pick=lambda outputs: outputs):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(tf.sin(pick(model(x, training=True))))
        return loss, tape.gradient(loss, [x, *(w.value for w in model.trainable_weights)])

    return step


class Calls(keras.Layer):
    def __init__(self, function):
        super().__init__()
        self.dense, self.function = layers.Dense(3, "gelu"), function
        self.dense.build(X.shape)

    def call(self, x):
        return self.function(self.dense, x)


def in_a_loop(body):
    return lambda dense, x: tf.while_loop(lambda x: True, body(dense), [x], maximum_iterations=2)[0]


@in_both_modes
@pytest.mark.parametrize(
    "function",
    [
        lambda dense, x: keras.remat(dense)(x * 2) + 1,
        lambda dense, x: tf.recompute_grad(tf.sin)(dense(x)) * x,
        lambda dense, x: tf.function(lambda x: tf.recompute_grad(tf.sin)(dense(x)) * x)(x),
        lambda dense, x: tf.cond(x[0, 0] < 9, lambda: keras.remat(tf.sin)(dense(x)), lambda: x),
        lambda dense, x: tf.switch_case(tf.size(x[x > 9]), [lambda: dense(x) * x, lambda: x]),
        in_a_loop(lambda dense: lambda x: [dense(x) * x]),
    ],
    ids=["remat", "recompute_grad", "function", "cond", "case", "loop"],
)
def test_gradients_through_recomputation_and_control_flow(function, mode):
    assert_as_plain(lambda wrap: mode(gradients_of(wrap(Calls(function))))(X))


@pytest.mark.parametrize(
    "function",
    [
        lambda dense, x: dense(dense(x)),
        lambda dense, x: tf.function(dense)(x),
        in_a_loop(lambda dense: lambda x: [dense(x)]),
    ],
)
def test_no_replaced_op_runs_in_either_pass(function):
    assert "Erfc" in op_types(gradients_of(Calls(function)), X)
    assert not {"Erfc", "Exp"} & set(op_types(gradients_of(fuse(fuse(Calls(function)))), X))


@in_both_modes
def test_python_state_is_read_by_each_call_or_trace(mode):
    def run(wrap):
        norm, hidden = layers.Normalization(), {"scale": 1.0}
        norm.adapt(X)
        model = wrap(keras.Sequential([norm, layers.Lambda(lambda x: x * hidden["scale"])]))
        before = mode(lambda: model(X))()
        norm.adapt(X * 3 + 5)
        hidden["scale"] = 2.0
        return before, mode(lambda: model(X))()

    assert_as_plain(run)


@in_both_modes
def test_static_shapes_and_values_reach_the_layer(mode):
    class Seeing(keras.Layer):
        def call(self, x, count):
            return ops.tanh(x) * x.shape[-1] * int(tf.get_static_value(count))

    def run(wrap):
        layer = wrap(Seeing())
        return mode(lambda: [layer(tf.ones([2, n]), tf.constant(n)) for n in (3, 4, 1)])()

    assert_as_plain(run)


@pytest.mark.parametrize("pick", [lambda y: y[0], lambda y: y[0] * float(len(y)) + y[2]])
def test_a_weight_that_only_an_unused_output_reads_has_no_gradient(pick):
    def run(wrap):
        x = keras.Input((3,))
        shared = ops.tanh(layers.Dense(3)(x))
        gated = shared * layers.Dense(3)(x)  # Both heads end one region.
        chosen = ops.cast(ops.argmax(gated, -1, keepdims=True), "float32")
        return tf.function(gradients_of(wrap(keras.Model(x, [-shared, gated, chosen])), pick))(X)

    assert_as_plain(run)


@in_both_modes
def test_gradients_with_respect_to_activations(mode):
    """As Grad-CAM takes them: from another output, or from a tensor that a layer has kept."""

    class Keeping(keras.Layer):
        def call(self, x):
            self.kept = ops.exp(x)
            shown = ops.tanh(self.kept)
            self.add_loss(ops.sum(shown * shown))
            return shown, ops.sin(shown) * self.kept

    def run(wrap):
        layer = wrap(Keeping())

        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                shown, score = layer(x)
                score += layer.losses[0]
            return tape.gradient(score, [x, shown, layer.kept])

        return mode(step)(X)

    assert_as_plain(run)


def test_second_derivatives_and_forward_mode_in_a_graph():
    def run(wrap):
        model = wrap(keras.Sequential([layers.Dense(3, "gelu"), layers.Dense(2, "mish")]))
        model(X)

        @tf.function
        def step(x):
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(x)
                loss, (slope, *_) = gradients_of(model)(x)
            with tf.autodiff.ForwardAccumulator(x, x) as forward:
                change = forward.jvp(model(x))
            return tape.gradient(slope, x), tape.gradient(loss, x), tape.jacobian(slope, x), change

        return step(X)

    assert_as_plain(run)


@pytest.mark.parametrize(
    ("activation", "loss"), [(tf.sigmoid, "bce"), (tf.nn.softmax, "categorical_crossentropy")]
)
def test_a_loss_finds_the_logits_of_tensorflows_own_activations(activation, loss):
    def run(wrap):
        dense = layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(0, 50))
        model = wrap(keras.Sequential([keras.Input((3,)), dense, layers.Activation(activation)]))
        model.compile("sgd", loss)
        return model.train_on_batch(X, np.eye(2)[[0, 1, 0, 1]]), model.get_weights()

    assert_as_plain(run)


def test_a_stateless_call_is_fused_with_the_weights_that_it_is_given():
    model = fuse(keras.Sequential([keras.Input((3,)), layers.Dense(3, "tanh", False)]))
    call = tf.function(lambda kernel: model.stateless_call([kernel], [], X)[0])
    assert "FusedElementwise" in op_types(call, tf.eye(3))
    np.testing.assert_allclose(call(2 * tf.eye(3)), np.tanh(2 * X), atol=1e-6)


@in_both_modes
def test_settings_of_losses_and_metrics_are_the_originals(mode):
    loss, metric = fuse(keras.losses.Huber()), fuse(keras.metrics.BinaryAccuracy())
    true, predicted = tf.ones([2, 1]), tf.constant([[0.6], [0.8]])
    loss(true, predicted), metric(true, predicted), metric.reset_state()
    loss.reduction, metric.threshold = "sum", 0.7
    assert float(mode(lambda: loss(true, predicted))()) == pytest.approx((0.4**2 + 0.2**2) / 2)
    assert (metric.original.threshold, metric.threshold) == (0.7, 0.7)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copied_object_has_a_fused_method_of_its_own(copied):
    class Scale:
        @fuse
        def apply(self, x):
            return x * self.weight + 1

    first = Scale()
    first.weight = tf.Variable(1.0)
    first.apply(tf.constant(2.0))
    second = copied(first)
    second.weight = tf.Variable(5.0)
    assert [each.apply(tf.constant(2.0)) for each in (first, second)] == [3, 11]


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: tf.where(tf.math.is_inf(tf.exp(x)), x, tf.exp(x)), 12.0, 12.0),
        (lambda x: tf.where(x * x > 0, 1 / (x * x), x), 2.0**-14, 2.0**-14),
        (lambda x: tf.math.divide_no_nan(x, x * x), 2.0**-14, 0.0),
        (lambda x: tf.floor(x + 1), -(2.0**-14), 1.0),
    ],
)
def test_a_guard_sees_what_float16_would_hold(function, x, expected):
    assert fuse(function)(tf.constant([x], tf.float16)).numpy().tolist() == [expected]


def test_sums_of_all_earlier_sums_are_one_region():
    """There are 2^40 paths from the result to the input."""

    def sums(x):
        terms = [x, tf.tanh(x)]
        for _ in range(40):
            terms.append(tf.add_n(terms))
        return terms[-1]

    assert {row.region for row in fuse(sums).explain(tf.TensorSpec([None, 8])).rows} == {1}
