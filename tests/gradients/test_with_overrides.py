import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.gradients.contexts import gradient, inside, reloaded, vectorized
from tf_plugin.gradients import guided_backprop, scale_gradient, with_overrides

pytestmark = pytest.mark.filterwarnings("error:The rule")

X = np.float32([[-1], [2]])


@keras.saving.register_keras_serializable("tests")
def tenfold(op, upstream):
    return 10 * upstream


RULES = {"Relu": tenfold}


class Subclassed(keras.Model):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.dense = keras.layers.Dense(1, "relu", use_bias=False, kernel_initializer="ones")

    def call(self, x):
        return self.dense(x)


keras.saving.register_keras_serializable("tests")(Subclassed)


def make_model(kind="functional"):
    model = Subclassed()
    if kind == "subclassed":
        model(X)
        return model
    inputs = keras.Input([1])
    if kind == "sequential":
        return keras.Sequential([inputs, model.dense])
    return keras.Model(inputs, model.dense(inputs))


def slopes(function):
    return gradient(function, X).numpy().ravel().tolist()


@pytest.mark.parametrize("kind", ["functional", "sequential", "subclassed"])
def test_a_keras_model_shares_trains_saves_and_exports(kind, tmp_path):
    model = make_model(kind)
    overridden = with_overrides(model, RULES)
    assert (slopes(overridden), slopes(model)) == ([10, 10], [0, 1])
    overridden.compile(keras.optimizers.SGD(0.1), lambda _, y: -y)
    overridden.fit(X, X, verbose=0)
    assert model.weights[0].numpy().item() == 1.5  # The mean of 10 * x is 5.

    overridden.compile(keras.optimizers.Adam(0.0), "mse")  # A lambda does not load.
    overridden.fit(X, X, verbose=0)
    overridden.save(tmp_path / "model.keras")
    resumed = keras.saving.load_model(tmp_path / "model.keras")
    assert (slopes(resumed), resumed.optimizer.iterations) == ([15, 15], 1)
    overridden.export(tmp_path / "exported", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "exported")
    assert slopes(loaded.serve) == [15, 15]
    assert slopes(model) == [0, 1.5]


def test_a_rule_without_a_name_is_refused_by_a_keras_file(tmp_path):
    overridden = with_overrides(make_model(), {"Relu": lambda op, upstream: upstream})
    with pytest.raises(ValueError, match="register_keras_serializable"):
        overridden.save(tmp_path / "model.keras")
    assert not list(tmp_path.iterdir())


def test_keeps_the_structure_of_inputs_and_the_training_flag(tmp_path):
    inputs = {"x": keras.Input([1], name="x"), "i": keras.Input([], dtype="int32", name="i")}
    hidden = keras.layers.ReLU()(inputs["x"] + keras.layers.Embedding(9, 1)(inputs["i"]))
    model = keras.Model(inputs, {"y": keras.layers.Dropout(0.999999)(hidden)})
    overridden, data = with_overrides(model, RULES), {"x": X + 5, "i": np.int32([1, 2])}
    np.testing.assert_array_equal(overridden.predict(data, verbose=0)["y"], model(data)["y"])
    assert not overridden(data, training=True)["y"].numpy().any()
    with_overrides(model, RULES).export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(loaded.serve(data)["y"], model(data)["y"])


def test_a_loaded_saved_model_shares_trains_and_exports(tmp_path):
    make_model().export(tmp_path / "first", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "first")
    overridden = with_overrides(loaded, RULES)
    assert slopes(overridden) == slopes(overridden.serve) == [10, 10]
    signature = overridden.signatures["serving_default"]
    assert slopes(lambda x: signature(x)["output_0"]) == [10, 10]

    (kernel,) = overridden.trainable_variables

    @tf.function
    def train():
        with tf.GradientTape() as tape:
            output = overridden(X)
        kernel.assign_add(tape.gradient(output, kernel))

    train()
    assert slopes(loaded.serve) == [0, 11]
    tf.saved_model.save(overridden, tmp_path / "second")
    second = tf.saved_model.load(tmp_path / "second")
    assert slopes(second.serve) == [110, 110]


@pytest.mark.parametrize("concrete", [False, True])
def test_a_function_keeps_its_variables_effects_and_structure(concrete, tmp_path):
    weight, calls = tf.Variable(3.0), tf.Variable(0, trainable=False)

    @tf.function
    def function(x):
        calls.assign_add(1)
        return {"y": tf.nn.relu(weight * x), "calls": calls.read_value()}

    spec = tf.TensorSpec([None, 1])
    overridden = with_overrides(
        function.get_concrete_function(spec) if concrete else function, RULES
    )
    with tf.GradientTape() as tape:
        result = overridden(tf.constant(X))
    assert (result["y"].numpy().tolist(), result["calls"]) == ([[0], [6]], 1)
    assert tape.gradient(result["y"], overridden.trainable_variables) == (10,)
    tf.saved_model.save(overridden, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert slopes(lambda x: loaded(x)["y"]) == [30, 30]


def test_a_plain_function():
    assert slopes(with_overrides(tf.nn.relu, RULES)) == [10, 10]
    with pytest.raises(TypeError, match="Expected a function"):
        with_overrides("model.keras", RULES)


@pytest.mark.parametrize("saved", [False, True])
def test_custom_gradients_already_in_the_function_are_kept(saved):
    def function(x):
        return tf.nn.silu(tf.nn.relu(scale_gradient(x, 2.0)))

    x = tf.constant([-1.0, 2.0])
    traced = reloaded(function, x).f if saved else tf.function(function).get_concrete_function(x)
    sigmoid = 1 / (1 + np.exp(-2))
    expected = 20 * np.array([0.5, sigmoid * (1 + 2 * (1 - sigmoid))])
    for run in (gradient, inside(lambda f: f)):
        np.testing.assert_allclose(run(with_overrides(traced, RULES), x), expected, rtol=1e-6)


def test_a_later_rule_replaces_one_that_was_traced_in():
    x = tf.constant(X)
    inner = with_overrides(lambda x: tf.nn.relu(scale_gradient(x, 2.0)), RULES)
    traced = tf.function(inner).get_concrete_function(x)
    assert slopes(with_overrides(traced, {"Relu": lambda op, g: 3 * g})) == [6, 6]
    assert slopes(with_overrides(traced, {scale_gradient.name: lambda op, g: (g, None)})) == [
        10,
        10,
    ]


RELUS = {
    "string": lambda: keras.layers.Activation("relu"),
    "ops": lambda: keras.layers.Lambda(keras.ops.relu),
    "tensorflow": lambda: keras.layers.Lambda(tf.nn.relu),
    "relu6": lambda: keras.layers.Activation("relu6"),
    "layer": keras.layers.ReLU,
    "six": lambda: keras.layers.ReLU(6),
    "capped": lambda: keras.layers.ReLU(3),
    "threshold": lambda: keras.layers.ReLU(threshold=1),
    "slope": lambda: keras.layers.ReLU(negative_slope=0.25),
    "all": lambda: keras.layers.ReLU(3, 0.25, 1),
    "leaky": keras.layers.LeakyReLU,
    "parametric": lambda: keras.layers.PReLU(keras.initializers.Constant(0.25)),
}


@pytest.mark.parametrize("make", RELUS.values(), ids=RELUS)
def test_guided_backprop_drops_negative_gradients_at_every_relu(make):
    x = np.float32([[-2, 0.5, 2, 4, 7] * 2])
    upstream = np.float32([2] * 5 + [-2] * 5)
    model = keras.Sequential([keras.Input([10]), make()])
    guided = guided_backprop(model)
    stock = gradient(lambda x: model(x) * upstream, x)
    assert (stock.numpy() < 0).any()
    for run in (gradient, inside(lambda f: f)):
        actual = run(lambda x: guided(x) * upstream, tf.constant(x))
        np.testing.assert_array_equal(actual, np.where(upstream > 0, stock, 0))
    np.testing.assert_array_equal(guided(x), model(x))
    np.testing.assert_array_equal(gradient(lambda x: model(x) * upstream, x), stock)


@pytest.mark.parametrize("activation", ["hard_sigmoid", "log_sigmoid", "tanh"])
def test_guided_backprop_leaves_other_activations_and_says_so(activation):
    model = keras.Sequential([keras.Input([1]), keras.layers.Activation(activation)])
    with pytest.warns(UserWarning, match="found no ReLU"):
        assert slopes(lambda x: -guided_backprop(model)(x)) == slopes(lambda x: -model(x))


def test_a_guided_model_saves_and_so_does_its_original(tmp_path):
    guided_backprop(make_model()).save(tmp_path / "guided.keras")
    make_model().export(tmp_path / "plain", verbose=False)
    for guided in (
        keras.saving.load_model(tmp_path / "guided.keras"),
        guided_backprop(tf.saved_model.load(tmp_path / "plain")),
    ):
        assert (slopes(guided), slopes(lambda x, f=guided: -f(x))) == ([0, 1], [0, 0])


def test_vectorized_map_keeps_a_loaded_gradient_once_it_is_wrapped():
    x = tf.constant([1.0, 2.0])
    loaded = reloaded(lambda x: scale_gradient(x, 3.0), x)
    assert gradient(vectorized(with_overrides(loaded, {}).f), x).numpy().tolist() == [3, 3]


def test_a_tensorflow_1_loop_is_refused():
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, [])
            y = tf.while_loop(lambda x: x < 9, lambda x: [tf.nn.relu(x) * 2], [x])
    finally:
        tf.compat.v1.enable_control_flow_v2()
    imported = tf.compat.v1.wrap_function(
        lambda: tf.compat.v1.import_graph_def(graph.as_graph_def(), name=""), []
    ).prune(x.name, tf.nest.flatten(y)[0].name)
    with pytest.raises(TypeError, match="TensorFlow 1 loop"):  # TensorFlow wraps the ValueError.
        with_overrides(imported, RULES)(tf.constant(1.0))
    assert with_overrides(imported, {})(tf.constant(1.0)) == 16


def test_methods_and_submodules_are_overridden_too(tmp_path):
    class Outer(tf.Module):
        def method(self, x):
            return tf.nn.relu(x)

    module = Outer()
    module.count, module.inner = tf.Variable(3), tf.Module()
    module.inner.f = tf.function(lambda x: tf.nn.relu(x), input_signature=[tf.TensorSpec(None)])
    assert slopes(with_overrides(module, RULES).method) == [10, 10]
    tf.saved_model.save(module, tmp_path)
    for original in (module, tf.saved_model.load(tmp_path)):
        overridden = with_overrides(original, RULES)
        assert slopes(overridden.inner.f) == [10, 10]
        assert overridden.count is original.count


def test_a_loaded_modules_variables_are_known_before_any_call(tmp_path):
    module = tf.Module()
    module.weights = [tf.Variable(2.0)]
    module.__call__ = tf.function(lambda x: tf.nn.relu(module.weights[0] * x))
    module.__call__(X)
    tf.saved_model.save(module, tmp_path)
    overridden = with_overrides(tf.saved_model.load(tmp_path), RULES)
    assert [variable.numpy() for variable in overridden.trainable_variables] == [2]
    assert slopes(overridden) == [20, 20]
