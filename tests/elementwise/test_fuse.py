"""Fused functions and models agree with the originals."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.graphs import op_types
from tf_plugin.elementwise import fuse

SHAPES = [(), (1,), (5,), (4, 1), (1, 5), (4, 5), (3, 1, 1), (3, 1, 5), (1, 4, 5), (3, 4, 5)]
STEPS = [
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: x / (y * y + 1),
    lambda x, y: tf.maximum(x, y),
    lambda x, y: tf.where(x > 0.1, y, -x),
    lambda x, y: x * tf.cast(y < 0, x.dtype),
    lambda x, y: tf.tanh(x),
    lambda x, y: tf.nn.silu(x),
    lambda x, y: tf.nn.relu(x) - 0.5,
    lambda x, y: tf.identity(x),
    lambda x, y: tf.asinh(x),  # This one cannot be fused.
    lambda x, y: y - tf.reduce_mean(x),
]


def random_function(rng, inputs, steps):
    plan = [
        (rng.choice(STEPS), *rng.integers(max(0, n - 5), n, 2))
        for n in range(inputs, inputs + steps)
    ]
    outputs = [*rng.integers(0, inputs + steps, 2), -1]

    def function(*values):
        values = list(values)
        for step, first, second in plan:
            values.append(step(values[first], values[second]))
        return [values[index] for index in outputs]

    return function


def derivatives(function, inputs, order=1, variables=()):
    sources = [*inputs, *variables]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = (
            derivatives(function, inputs, order - 1)
            if order > 1
            else tf.nest.flatten(function(*inputs))
        )
        loss = sum(tf.reduce_sum(tf.sin(output)) for output in outputs)
    return [*outputs, *tape.gradient(loss, sources, unconnected_gradients="zero")]


def assert_agree(function, *inputs, tolerance=1e-5, wrap=lambda f: f, **options):
    fused = fuse(function)
    actual = wrap(lambda *x: derivatives(fused, x, **options))(*inputs)
    for ours, theirs in zip(actual, derivatives(function, inputs, **options), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return fused


@pytest.mark.parametrize("seed", range(18))
def test_random_graphs_with_broadcasts(seed):
    rng = np.random.default_rng(seed)
    inputs = [tf.constant(rng.normal(size=SHAPES[i])) for i in rng.integers(0, len(SHAPES), 4)]
    unknown = [tf.TensorSpec([None] * x.shape.rank if seed % 2 else None, x.dtype) for x in inputs]
    wrap = (lambda f: tf.function(f, unknown)) if seed % 3 == 0 else lambda f: f
    order = 2 if seed % 5 == 0 else 1
    assert_agree(random_function(rng, 4, 14), *inputs, tolerance=1e-10, wrap=wrap, order=order)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "shapes",
    [
        [(700, 301), (301,), (700, 1)],
        [(50, 70, 3, 31), (50, 1, 3, 1), ()],
        [(70_001, 3), (3,), (70_001, 1)],
        [(0, 3), (3,), ()],
    ],
)
def test_many_tiles_and_none(shapes):
    rng = np.random.default_rng(0)
    inputs = [tf.constant(rng.normal(size=shape)) for shape in shapes]
    assert_agree(lambda x, b, c: tf.tanh(x + tf.exp(b)) * c, *inputs, tolerance=1e-9)


def test_one_element_broadcasts():
    result = fuse(lambda a, b: a + b)(tf.constant([[1e6]]), tf.ones([32, 32]))
    np.testing.assert_array_equal(result, np.full([32, 32], 1000001))


def test_bools_go_in_and_out():
    fused = fuse(lambda mask, x: (tf.where(mask, x, -x), mask & (x > 1)))
    chosen, both = fused(tf.constant([[True], [False]]), tf.constant([1.0, 2.0]))
    assert chosen.numpy().tolist() == [[1, 2], [-1, -2]]
    assert both.numpy().tolist() == [[False, True], [False, False]]


ACTIVATIONS = [
    "relu",
    "relu6",
    "leaky_relu",
    "elu",
    "selu",
    "celu",
    "gelu",
    "silu",
    "mish",
    "sigmoid",
    "hard_sigmoid",
    "hard_silu",
    "log_sigmoid",
    "softplus",
    "softsign",
    "tanh",
    "hard_tanh",
    "soft_shrink",
    "squareplus",
    "exponential",
]


@pytest.mark.parametrize(
    "activation",
    [
        *map(keras.activations.get, ACTIVATIONS),
        lambda x: keras.activations.gelu(x, approximate=True),
        lambda x: keras.activations.relu(x, 0.1, max_value=2.0, threshold=0.5),
    ],
)
def test_a_keras_activation_is_one_op(activation):
    x = tf.constant(np.linspace(-7.01, 7.0, 50))
    types = op_types(assert_agree(lambda x: activation(x), x), x)
    assert set(types) - {"Identity", "PartitionedCall", "Placeholder", "Const", "Cast"} == {
        "FusedElementwise"
    }
    assert list(types).count("FusedElementwise") == 1


def test_the_backward_pass_is_one_op_with_its_sums():
    fused = fuse(lambda x, bias: tf.tanh(x + bias) * x)

    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = fused(*inputs)
        return output, tape.gradient(output, inputs)

    types = op_types(step, tf.ones([4, 3]), tf.ones(3))
    assert set(types) - {"Const", "Identity", "PartitionedCall", "Placeholder"} == {
        "FusedElementwise"
    }
    assert not {"TanhGrad", "Tanh", "BroadcastGradientArgs"} & set(types)


def test_a_region_never_needs_its_own_result():
    def function(x, w):
        early = tf.tanh(x)
        return tf.sigmoid(early @ w) * early + tf.exp(x)

    inputs = tf.ones([2, 2]), tf.eye(2)
    rows = assert_agree(function, *inputs).explain(*inputs).rows
    assert {row.op: row.region for row in rows} == {
        "tanh": 1,
        "MatMul": None,
        "sigmoid": 2,
        "multiply": 2,
        "exp": 2,
        "add": 2,
    }


def test_variables_control_flow_and_nested_functions():
    scale, calls = tf.Variable(0.5), tf.Variable(0)
    inner = tf.function(lambda x: tf.tanh(x) * scale)

    def function(x):
        calls.assign_add(1)
        for _ in tf.range(3):
            x = inner(x) + 1
        return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.exp(x) * 2, lambda: x)

    fused = fuse(function)
    actual = derivatives(fused, [tf.ones(3)], variables=[scale])
    for ours, theirs in zip(
        actual, derivatives(function, [tf.ones(3)], variables=[scale]), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    assert calls == 2
    assert not {"Tanh", "Exp"} & set(op_types(fused, tf.ones(3)))


def test_custom_gradients_and_overrides_are_kept():
    @tf.custom_gradient
    def odd(x):
        hidden = tf.exp(x)
        return tf.tanh(hidden) * 2, lambda upstream: upstream * hidden

    x = tf.constant([-1.0, 2.0])
    assert_agree(lambda x: odd(x + 1) * 3, x)
    fused = fuse(lambda x: tf.nn.relu(x * 2) + 1)
    for scope, expected in [({}, [0, 2]), ({"Relu": lambda op, g: g}, [2, 2]), ({}, [0, 2])]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            if scope:
                with tf_plugin.gradients.override(scope):
                    y = fused(x)
            else:
                y = fused(x)
        assert tape.gradient(y, x).numpy().tolist() == expected


def test_decorators_methods_structures_and_python_arguments():
    class Scaler(tf.Module):
        factor = None

        @fuse
        def __call__(self, parts, power=2, *, name="y"):
            if self.factor is None:
                self.factor = tf.Variable(3.0)
            return {name: parts["a"] ** power * self.factor, "nothing": None}

    scaler = Scaler()
    assert scaler({"a": np.float32(2)}) == {"y": 12, "nothing": None}
    assert scaler({"a": tf.constant(2.0)}, power=3, name="z")["z"] == 24
    assert len(scaler.variables) == 1
    assert fuse(backends=[])(lambda r: r * 2)(tf.ragged.constant([[1.0], []])).to_list() == [
        [2],
        [],
    ]


def test_inside_a_keras_layer():
    scale = fuse(lambda x, w: x * w)

    class Scaled(keras.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight((), "ones")

        @fuse
        def call(self, x):
            return scale(x, self.w) + self.w

    model = keras.Sequential([keras.Input((1,)), Scaled()])
    model.compile(keras.optimizers.SGD(0.01), "mse")
    model.train_on_batch(np.float32([[2]]), np.float32([[0]]))
    assert float(model.weights[0]) == pytest.approx(1 - 0.01 * 2 * 3 * 3)


def test_jacobians_and_forward_mode():
    def function(x, b):
        return tf.tanh(x + b) * b

    results, x, b = [], tf.reshape(tf.range(6.0), [2, 3]) / 5, tf.constant([0.1, 0.2, 0.3])
    for each in (function, fuse(function)):
        with tf.GradientTape() as tape:
            tape.watch([x, b])
            y = each(x, b)
        with tf.autodiff.ForwardAccumulator(b, b) as forward:
            change = forward.jvp(each(x, b))
        results.append([*tape.jacobian(y, [x, b]), change])
    for theirs, ours in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_explain_says_why():
    def function(x, count):
        wide = tf.cast(x, tf.float64)
        return tf.nn.relu(x @ x + 1.0), tf.reduce_sum(wide), count + 1

    explanation = fuse(function).explain(tf.TensorSpec([2, 2]), tf.TensorSpec([], tf.int32))
    assert [row[1:7] for row in explanation.rows] == [
        ("Cast", "other", None, None, None, "it changes the dtype"),
        ("MatMul", "other", None, None, None, "not in the table of element-wise ops"),
        ("add", "broadcasting", 1, "built-in", None, None),
        ("relu", "element-wise", 1, "built-in", None, None),
        ("reduce_sum", "reduction", None, None, None, "a reduction alone gains nothing"),
        ("add", "broadcasting", None, None, None, "its dtype is int32"),
    ]
    assert str(explanation).splitlines()[4].split() == [
        "Relu",
        "relu",
        "element-wise",
        "1",
        "built-in",
    ]
    assert all(part in explanation.graphviz() for part in ('"add" -> "Relu"', "subgraph cluster_1"))


def test_a_lambda_is_converted_by_autograph():
    fused = fuse(lambda x: x * 2 if x > 0 else -x)
    assert [float(fused(tf.constant(x))) for x in (3.0, -1.0)] == [6, 1]


def test_a_bias_and_a_relu_are_left_to_the_convolution_unless_more_follows():
    def fused_ops(*layers):
        model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
        return [row.op for row in fuse(model).explain().rows if row.region]

    assert fused_ops(keras.layers.Conv2D(4, 3, activation="relu")) == []
    assert fused_ops(keras.layers.Conv2D(4, 3, activation="softsign")) == ["add", "softsign"]


def make_model():
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            keras.layers.Embedding(9, 4, mask_zero=True),
            keras.layers.Dense(6, "gelu", activity_regularizer="l2", kernel_regularizer="l1"),
            keras.layers.BatchNormalization(),
            keras.layers.Dropout(0.2, seed=1),
            keras.layers.Dense(1, "tanh"),
        ]
    )


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.slow
def test_a_model_trains_as_the_original_does(jit_compile):
    rng, results = np.random.default_rng(0), []
    rows = 16 if jit_compile else 20  # XLA would compile a short last batch again.
    x, y = rng.integers(0, 9, (rows, 5)), rng.normal(size=(rows, 5, 1))
    for model in (make_model(), fuse(make_model())):
        model.compile("sgd", "mse", jit_compile=jit_compile)
        history = model.fit(x, y, batch_size=8, epochs=2, shuffle=False, verbose=0)
        results.append([history.history["loss"], model.predict(x, verbose=0), *model.get_weights()])
    for theirs, ours in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert "Erfc" not in op_types(model, x)
    assert any(row.op == "erfc" and row.region for row in model.explain().rows)
