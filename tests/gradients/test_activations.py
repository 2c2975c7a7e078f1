"""Keras's activations as keys of rules."""

import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import activations
from scipy import special

from tests.gradients import contexts
from tests.gradients.contexts import gradient
from tests.processes import ROOT
from tf_plugin._tf import patches
from tf_plugin.gradients import check, guided_backprop, original, override, with_overrides

pytestmark = pytest.mark.filterwarnings("error:The rule", "error:`guided_backprop`")

X = np.float32([[-4, -0.7, 0.3, 2, 2.5, -1.5]])
SILU_SLOPE = special.expit(X) * (1 + X * special.expit(-X))
OPTIONS = {"threshold": {"threshold": 0.5, "default_value": -1.0}}


@keras.saving.register_keras_serializable("tests")
def tripled(op, upstream):
    return 3 * original(op, upstream)


def test_the_list_has_all_of_kerass_activations():
    functions = {getattr(activations, name) for name in dir(activations) if name[0] != "_"}
    names = {function.__name__ for function in functions}
    assert names - {"get", "serialize", "deserialize", "linear"} == set(patches.ACTIVATIONS)


@pytest.mark.parametrize("name", patches.ACTIVATIONS)
def test_each_activation_is_one_op_as_a_function_and_in_a_functional_model(name):
    activation, inputs = getattr(activations, name), keras.Input([6])

    def call(x):
        return activation(x, **OPTIONS.get(name, {}))

    others = {getattr(activations, other): tripled for other in patches.ACTIVATIONS}
    takes_keras_tensors = name not in ("hard_silu", "mish", "sparsemax")
    outputs = call(inputs) if takes_keras_tensors else keras.layers.Activation(name)(inputs)
    for function in (call, keras.Model(inputs, outputs)):

        def weighted(x, function=function):
            y = function(x)
            return y * tf.range(1.0, y.shape[1] + 1)

        expected = gradient(weighted, X)
        assert np.any(expected)
        with pytest.warns(UserWarning, match="matched no op"), override(others) as scope:  # noqa: PT031
            np.testing.assert_allclose(gradient(weighted, X), 3 * expected, rtol=1e-6)
            value = function(tf.constant(X))
        np.testing.assert_array_equal(value, function(tf.constant(X)))
        assert {key: n for key, n in scope.matched.items() if n} == {activation: 2}


def test_the_rule_sees_the_whole_activation_and_its_options():
    seen = []

    def rule(op, upstream):
        seen.append((op.type, op.name, op.get_attr("max_value"), op.get_attr("negative_slope")))
        return op.inputs[0] + 10 * op.outputs[0]

    layer = keras.layers.ReLU(1.0, 0.5, name="capped")
    actual = gradient(with_overrides(layer, {activations.relu: rule}), X)
    np.testing.assert_allclose(actual, X + 10 * np.where(X < 0, X / 2, np.minimum(X, 1)))
    assert [(kind, name.endswith("capped/relu"), *rest) for kind, name, *rest in seen] == [
        ("keras.activations.relu", True, 1, 0.5)
    ]


@pytest.mark.parametrize(
    "wrap",
    [tf.function, contexts.in_cond, contexts.in_loop, contexts.vectorized, tf.recompute_grad],
)
def test_the_gradient_may_be_taken_after_the_scope(wrap):
    x = tf.constant(X[0])
    with tf.GradientTape() as tape, override({activations.silu: tripled}):
        tape.watch(x)
        y = wrap(lambda x: activations.silu(x))(x)
    np.testing.assert_allclose(tape.gradient(y, x), 3 * SILU_SLOPE[0], rtol=1e-5)


def test_it_is_the_same_in_every_context():
    layer = keras.layers.Activation("gelu")
    rules = dict.fromkeys([activations.silu, activations.gelu], tripled)
    function = with_overrides(lambda x: layer(activations.silu(x)), rules)
    assert [row.verdict for row in check(function, X, surrogate=True).rows[:5]] == ["ok"] * 5


def test_forward_mode_and_second_derivatives():
    x, function = tf.constant(X), with_overrides(activations.silu, {activations.silu: tripled})
    with tf.autodiff.ForwardAccumulator(x, 2 * x) as accumulator:
        y = function(x)
    np.testing.assert_allclose(accumulator.jvp(y), 6 * X * SILU_SLOPE, rtol=1e-5)
    sigmoid = special.expit(X)
    curvature = sigmoid * (1 - sigmoid) * (2 + X * (1 - 2 * sigmoid))
    np.testing.assert_allclose(gradient(lambda x: gradient(function, x), x), 3 * curvature, 1e-4)


def test_an_exported_rule_loads_quietly(caplog):
    x, function = tf.constant(X[0]), with_overrides(activations.silu, {activations.silu: tripled})
    loaded = contexts.reloaded(function, x)
    np.testing.assert_allclose(gradient(loaded.f, x), 3 * SILU_SLOPE[0], rtol=1e-5)
    assert "custom gradient" not in caplog.text


def test_where_picks_layers_and_the_others_keep_the_rules_of_their_ops():
    layers = [keras.layers.Activation("relu", name=name) for name in ("first", "second")]
    outer = override({"Relu": lambda op, upstream: 5 * original(op, upstream)})
    with outer, override({activations.relu: tripled}, where=lambda op: "second" in op.name):
        np.testing.assert_array_equal(gradient(lambda x: layers[1](layers[0](x)), X), 15 * (X > 0))


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_a_wrapped_model_trains_and_saves(dtype, tmp_path):
    dense = keras.layers.Dense(6, "swish", kernel_initializer="identity", dtype=dtype)
    model = with_overrides(
        keras.Sequential([keras.Input([6]), dense]), {activations.swish: tripled}
    )
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.compile(keras.optimizers.SGD(1.0), lambda _, y: keras.ops.sum(y), auto_scale_loss=False)
    loaded.fit(X, X, verbose=0)
    np.testing.assert_allclose(loaded.get_weights()[1], -3 * SILU_SLOPE[0], atol=1e-2)


def test_prelu_is_one_op_with_its_slopes_as_an_input():
    layer = keras.layers.PReLU(keras.initializers.Constant(0.25))
    rules = {keras.layers.PReLU: lambda op, upstream: original(op, 3 * upstream)}
    with tf.GradientTape() as tape, override(rules):
        y = layer(X)
    np.testing.assert_allclose(tape.gradient(y, layer.alpha), 3 * np.minimum(X[0], 0))


def test_keras_is_untouched_after_the_scope():
    sites = patches.activation_sites("mish", ""), ["keras_nn.Silu.call", "keras.layers.PReLU.call"]
    before = [getattr(*patches.locate(site)) for site in tf.nest.flatten(sites)]
    guided_backprop(activations.silu)(X)
    assert before == [getattr(*patches.locate(site)) for site in tf.nest.flatten(sites)]


def test_bad_keys_and_unseen_activations():
    for key in (tf.nn.silu, activations.linear):
        with pytest.raises(TypeError, match=r"functions of `keras\.activations`"):
            override({key: tripled})
    with pytest.raises(ValueError, match=r"Did you mean 'keras\.activations\.silu'"):
        override({"Silu": tripled})
    with pytest.raises(ValueError, match="two rules"):
        override({"keras.activations.silu": tripled, activations.silu: tripled})
    with pytest.warns(UserWarning, match="only where Keras runs it"):
        with_overrides(tf.nn.silu, {activations.silu: tripled})(X)


def gated(x):
    """As in EfficientNet, where the plain sigmoids match, and so gave no cause to warn."""
    return tf.nn.silu(tf.nn.silu(tf.sigmoid(x))) * tf.sigmoid(x)


@pytest.mark.parametrize("kind", ["eager", "function", "concrete", "loaded"])
def test_a_rule_warns_of_its_ops_inside_custom_gradients(kind):
    x = tf.constant(X[0])
    function = {
        "eager": lambda: gated,
        "function": lambda: tf.function(gated),
        "concrete": lambda: tf.function(gated).get_concrete_function(x),
        "loaded": lambda: contexts.reloaded(gated, x).f,
    }[kind]()
    for _ in range(2):
        warning = "no effect on 2 such ops inside a custom gradient.*matched 2 outside"
        with pytest.warns(UserWarning, match=warning), override({"Sigmoid": tripled}) as scope:
            function(x)
        assert scope.matched == {"Sigmoid": 2}


def test_no_warning_where_the_activation_has_its_own_rule():
    with override(dict.fromkeys(["Sigmoid", activations.silu], tripled)) as scope:
        activations.silu(tf.sigmoid(X))
    assert list(scope.matched.values()) == [1, 1]


@pytest.mark.parametrize(
    "name", ["silu", "gelu", "hard_silu", "mish", "elu", "selu", "celu", "softplus", "squareplus"]
)
def test_guided_backprop_drops_negative_gradients_at_the_relatives_of_relu(name):
    x, upstream = np.tile(X, 2), np.float32([2] * 6 + [-2] * 6)
    model = keras.Sequential([keras.Input([12]), keras.layers.Activation(name)])
    stock = gradient(lambda x: model(x) * upstream, x)
    actual = gradient(lambda x: guided_backprop(model)(x) * upstream, x)
    np.testing.assert_array_equal(actual, np.where(upstream > 0, stock, 0))


def test_guided_backprop_leaves_a_hard_sigmoid_gate_alone():
    guided = guided_backprop(lambda x: activations.relu(x) - activations.hard_sigmoid(x))
    np.testing.assert_allclose(gradient(guided, X), (X > 0) - (abs(X) < 3) / 6, rtol=1e-6)


@pytest.mark.parametrize(
    "layer",
    [
        *("silu", "gelu", "mish", "celu", "softplus", "squareplus", "sparse_plus", "hard_silu"),
        *("hard_sigmoid", "log_sigmoid", lambda x: keras.activations.gelu(x, approximate=True)),
        keras.layers.PReLU(),
        keras.layers.ReLU(threshold=0.5),
        keras.layers.ReLU(max_value=2.0, negative_slope=0.1),
    ],
)
def test_guided_backprop_refuses_an_activation_that_it_sees_as_several_ops(layer):
    layer = layer if isinstance(layer, keras.Layer) else keras.layers.Activation(layer)
    x = tf.ones([1, 2])
    layer(x)
    with pytest.raises(ValueError, match="Pass the Keras model"):
        guided_backprop(tf.function(layer).get_concrete_function(x))(x)


@pytest.mark.parametrize("activation", [tf.nn.silu, tf.nn.gelu])
def test_guided_backprop_refuses_tensorflows_own_gated_activations(activation):
    with pytest.raises(ValueError, match=r"instead of `tf.nn`"):
        guided_backprop(keras.layers.Activation(activation))(tf.ones([1, 2]))


def test_guided_backprop_takes_a_saved_model_of_relus_gates_and_norms(tmp_path):
    x = keras.Input([2])
    h = keras.layers.ReLU(6.0)(keras.layers.BatchNormalization()(keras.layers.Dense(2)(x)))
    h = keras.layers.LayerNormalization()(h * keras.layers.Dense(2, "sigmoid")(h) + x)
    model, maps = keras.Model(x, keras.layers.Dense(2, "leaky_relu")(h)), []
    model.export(tmp_path, verbose=False)
    inputs = tf.Variable(np.random.default_rng(0).normal(size=(8, 2)), dtype=tf.float32)
    for each in (model, tf.saved_model.load(tmp_path)):
        with tf.GradientTape() as tape:
            score = guided_backprop(each)(inputs) * [1.0, -1.0]
        maps.append(tape.gradient(score, inputs))
    np.testing.assert_allclose(*maps, atol=1e-6)


def test_deeplift_attributions_sum_to_the_change_in_output():
    attribute = runpy.run_path(str(ROOT / "examples/deeplift.py"))["attribute"]
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([6, 6, 2]),
            layers.Conv2D(4, 3, activation="silu"),
            layers.BatchNormalization(),
            layers.Flatten(),
            layers.Dense(8),
            layers.Activation("silu"),
            layers.Dense(1),
        ]
    )
    x, baseline = np.float32(np.random.default_rng(0).normal(0, 3, (2, 5, 6, 6, 2)))
    x[0, :4] = baseline[0, :4]  # Some units then have no chord.
    change = np.ravel(model(x) - model(baseline))
    found = attribute(model, x, baseline, [activations.silu])
    np.testing.assert_allclose(np.sum(found, (1, 2, 3)), change, atol=1e-4)
    assert np.abs(np.sum(attribute(model, x, baseline, []), (1, 2, 3)) - change).max() > 0.1


@pytest.mark.slow
def test_the_deeplift_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples/deeplift.py"), run_name="__main__")
    change, deeplift, _ = np.loadtxt(capsys.readouterr().out.splitlines()[1:]).T
    np.testing.assert_allclose(deeplift, change, atol=1e-3)
