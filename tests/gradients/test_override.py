import contextlib
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import ops

from tests.gradients.contexts import RUNS, every_run, gradient, inside, vectorized
from tf_plugin import image
from tf_plugin._tf import graphs, patches
from tf_plugin.gradients import original, override
from tf_plugin.gradients._interception import _hooks

pytestmark = pytest.mark.filterwarnings("error:The rule")

X = tf.constant([-1.0, 2.0])


def times(factor):
    return lambda op, upstream: factor * upstream


def relu_gradient():
    return gradient(tf.nn.relu, X).numpy().tolist()


@pytest.mark.parametrize("traced_before", [False, True])
def test_a_cached_trace_neither_escapes_nor_outlives_the_scope(traced_before):
    step, rules = tf.function(lambda x: gradient(tf.nn.relu, x)), {"Relu": times(10)}
    if traced_before:
        step(X)
    for _ in range(2):
        with override(rules) as scope:
            assert step(X).numpy().tolist() == step(X).numpy().tolist() == [10, 10]
        assert scope.matched == {"Relu": 2}
        assert step(X).numpy().tolist() == [0, 1]
    assert step.experimental_get_tracing_count() == 2
    with override({"Relu": times(3)}):
        assert step(X).numpy().tolist() == [3, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function, tf.recompute_grad])
def test_governs_where_the_op_ran_and_not_where_the_gradient_is_taken(wrap):
    function = wrap(lambda x: tf.nn.relu(x))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(X)
        before = function(X)
        with override({"Relu": times(10)}):
            within = function(X)
    assert tape.gradient(within, X).numpy().tolist() == [10, 10]
    with pytest.warns(UserWarning, match="matched no op"), override({"Relu": times(3)}):
        assert tape.gradient(before, X).numpy().tolist() == [0, 1]


@every_run
def test_scopes_nest_and_where_picks(run):
    def function(x):
        with override({"Relu": times(100)}, where=lambda op: "inner" in op.name) as scope:
            with tf.name_scope("inner"):
                picked = tf.nn.relu(x)
            output = picked + tf.nn.relu(x)
        assert scope.matched == {"Relu": 1}
        return output + tf.nn.relu(x)

    with override({"Relu": times(10)}) as scope:
        assert run(function, X).numpy().tolist() == [120, 120]
    assert scope.matched == {"Relu": 2}


def test_scopes_are_local_to_the_thread():
    together = threading.Barrier(3, timeout=120)
    shared = tf.function(lambda x: gradient(tf.nn.relu, x))

    def work(factor):
        with override({"Relu": times(factor)} if factor else {}):
            together.wait()
            found = relu_gradient(), shared(X).numpy().tolist()
            together.wait()
        return found

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [2, 3, 0])) == [([2, 2],) * 2, ([3, 3],) * 2, ([0, 1],) * 2]
    with override({"Relu": times(10)}), ThreadPoolExecutor(1) as pool:
        assert (pool.submit(relu_gradient).result(), relu_gradient()) == ([0, 1], [10, 10])


def test_leaves_tensorflow_as_it_was_even_after_an_exception():
    def hooked():
        return [getattr(*patches.locate(site)) for site in _hooks.HOOKS]

    def fail():
        with override({"Relu": times(10)}):
            assert all(a is not b for a, b in zip(hooked(), stock, strict=True))
            tf.function(lambda x: tf.nn.relu(x))(X)
            raise KeyError

    gc.collect()
    stock, registered = hooked(), set(ops._gradient_registry.list())
    with pytest.raises(KeyError):
        fail()
    assert all(a is b for a, b in zip(hooked(), stock, strict=True))
    assert relu_gradient() == [0, 1]
    gc.collect()
    assert set(ops._gradient_registry.list()) <= registered


def test_every_op_in_the_registry_is_accepted():
    types = graphs.op_types()
    assert {name for name in vars(tf.raw_ops) if name[0].isupper()} <= set(types)
    with (
        pytest.warns(UserWarning, match="matched no op") as caught,
        override(dict.fromkeys(types, times(1))) as scope,
    ):
        pass
    assert len(caught) == len(scope.matched) == len(types)


M = np.random.default_rng(0).uniform(0.5, 1.5, (4, 4)).astype(np.float32)
SAMPLE = {
    "AddN": lambda x: tf.add_n([x, x * x, x]),
    "AvgPool": lambda x: tf.nn.avg_pool2d(x[None, ..., None], 2, 1, "SAME"),
    "BiasAdd": lambda x: tf.nn.bias_add(x, x[0]),
    "Cast": lambda x: tf.cast(x, tf.float64),
    "ConcatV2": lambda x: tf.concat([x, x[:1]], 0),
    "Conv2D": lambda x: tf.nn.conv2d(x[None, ..., None], x[:2, :2, None, None], 2, "SAME"),
    "Cumsum": lambda x: tf.cumsum(x, 1, exclusive=True, reverse=True),
    "Einsum": lambda x: tf.einsum("ij,kj->ik", x, x),
    "FusedBatchNormV3": lambda x: tf.compat.v1.nn.fused_batch_norm(x[None, None], x[0], x[1])[0],
    "GatherV2": lambda x: tf.gather(x, [0, 0, 3]),
    "LeakyRelu": lambda x: tf.nn.leaky_relu(x - 1, 0.3),
    "MatMul": lambda x: tf.matmul(x, x, transpose_a=True),
    "Max": lambda x: tf.reduce_max(x, 1, keepdims=True),
    "Pack": lambda x: tf.stack([x, 2 * x], 1),
    "ProjectiveWarp": lambda x: image.rotate(x, 0.3, "bilinear"),
    "Qr": lambda x: tf.add(*tf.linalg.qr(x)),
    "RFFT": lambda x: tf.abs(tf.signal.rfft(x)),
    "SoftmaxCrossEntropyWithLogits": lambda x: tf.nn.softmax_cross_entropy_with_logits(M, x),
    "Split": lambda x: tf.split(x, 2, 1)[1],
    "StridedSlice": lambda x: x[::2, None, 1],
    "TensorListStack": lambda x: tf.raw_ops.TensorListStack(
        input_handle=tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[4]),
        element_shape=[4],
        element_dtype=x.dtype,
    ),
    "TopKV2": lambda x: tf.math.top_k(x, 2).values,
    "Unpack": lambda x: tf.unstack(x, axis=1)[2],
}


@pytest.mark.parametrize("op_type", SAMPLE)
def test_a_rule_can_build_on_the_original(op_type):
    def function(x):
        return tf.sin(SAMPLE[op_type](x))

    def tripled(op, *upstream):
        return original(op, *(g if g is None else 3 * g for g in upstream))

    expected = 3 * tf.convert_to_tensor(gradient(function, M))
    assert np.abs(expected).max() > 0
    for run in RUNS.values():
        with override({op_type: tripled}):
            actual = tf.convert_to_tensor(run(function, tf.constant(M)))
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@every_run
def test_a_rule_sees_inputs_outputs_and_attributes(run):
    def rule(op, upstream):
        return op.get_attr("alpha") * upstream + 10 * op.inputs[0] + 100 * op.outputs[0]

    with override({"LeakyRelu": rule}):
        assert run(lambda x: tf.nn.leaky_relu(x, 0.5), X).numpy().tolist() == [-59.5, 220.5]


@every_run
@pytest.mark.parametrize(
    ("op_type", "function"),
    [
        ("Round", tf.round),
        ("Lu", lambda x: tf.linalg.lu(x[:, None, None]).lu[:, 0, 0]),
        ("StopGradient", tf.stop_gradient),
        ("AdjustContrastv2", lambda x: tf.image.adjust_contrast(x[:, None, None], 2.0)[:, 0, 0]),
    ],
)
def test_ops_with_no_gradient(op_type, function, run):
    with override({op_type: lambda op, g, *_: [7 * g, None][: len(op.inputs)]}):
        assert run(function, X).numpy().tolist() == [7, 7]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize("op_type", ["ReadVariableOp", "ResourceGather"])
def test_ops_on_variables(op_type, wrap):
    variable = tf.Variable([1.0, 2.0])
    read = wrap(
        lambda: variable * 1.0 if op_type == "ReadVariableOp" else tf.gather(variable, [1, 0])
    )

    def step(function=read):
        with tf.GradientTape() as tape:
            output = function()
        return tf.convert_to_tensor(tape.gradient(output, variable))

    with override({op_type: lambda op, upstream: original(op, 5 * upstream)}):
        assert step().numpy().tolist() == tf.function(step)().numpy().tolist() == [5, 5]


def pass_left(op, upstream):
    return upstream, None


@every_run
@pytest.mark.parametrize(
    ("rules", "function", "value", "expected"),
    [
        ({"Greater": pass_left}, lambda x: tf.cast(x > 0, "float32"), [0, 1], [1, 1]),
        ({"Cast": times(1)}, lambda x: tf.cast(x > 0, "float32"), [0, 1], [1, 1]),
        ({"Cast": times(1)}, lambda x: tf.cast(x < 0, "float16"), [1, 0], [-1, -1]),
        (
            {"Greater": pass_left, "Cast": times(3)},
            lambda x: tf.cast(x > 0, "float64"),
            [0, 1],
            [3, 3],
        ),
        ({"Greater": pass_left}, lambda x: tf.where(x > 0, 5.0, 1.0), [1, 5], [4, 4]),
        ({"Greater": pass_left}, lambda x: tf.where(x > 0, x, 0.0), [0, 2], [-1, 3]),
        ({"Greater": pass_left}, lambda x: tf.compat.v1.where(x > 0, x, x * 0), [0, 2], [-1, 3]),
        (
            {"SelectV2": lambda op, g: (g, None, None)},
            lambda x: tf.where(x >= 0, 5.0, 1.0),
            [1, 5],
            [1, 1],
        ),
        ({"Greater": pass_left}, lambda x: tf.cast(~(x > 0) & (x < 0), "float32"), [1, 0], [-1, 0]),
        (
            {"Greater": pass_left},
            lambda x: tf.cast((x > 0)[::-1], "float32") * [1, 3],
            [1, 0],
            [3, 1],
        ),
        ({"Cast": times(2)}, lambda x: tf.cast(tf.cast(x, "int32"), "float32"), [-1, 2], [4, 4]),
    ],
)
def test_gradients_cross_booleans_and_integers(rules, function, value, expected, run):
    with override(rules):
        assert function(X).numpy().tolist() == value
        assert run(function, X).numpy().tolist() == expected


@every_run
def test_second_derivatives_differentiate_the_rule(run):
    with override({"Floor": lambda op, upstream: op.inputs[0] ** 3 * upstream}):
        assert run(lambda x: gradient(tf.floor, x), X).numpy().tolist() == [3, 12]


@pytest.mark.parametrize("run", [inside(lambda f: f), gradient])
def test_vectorized_map_sums_over_a_shared_input(run):
    weights = tf.Variable([2.0])

    def function(shared):
        return vectorized(lambda row: row * shared + tf.floor(weights + shared))(X)

    with override({"Mul": lambda op, g: [None, 10 * g * op.inputs[0]], "Floor": times(100)}):
        assert run(function, tf.constant([1.0])).numpy().tolist() == [210]


def test_layers_are_picked_by_name():
    model = keras.Sequential(
        [keras.Input([2]), keras.layers.ReLU(name="a"), keras.layers.ReLU(name="b")]
    )
    for run in RUNS.values():
        with override({"Relu": times(10)}, where=lambda op: "/a" in op.name) as scope:
            assert run(model, X[None]).numpy().tolist() == [[0, 10]]
        assert scope.matched == {"Relu": 1}


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [("sign", "Sign"), ("Rleu", "Relu"), ("tf.nn.leaky_relu", "LeakyRelu"), ("multiply", "Mul")],
)
def test_a_misspelt_op_gets_a_suggestion(name, suggestion):
    with pytest.raises(ValueError, match=f"no op type '{name}'. Did you mean.*'{suggestion}'"):
        override({name: times(1)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([["Relu"]], "`rules` must map"),
        ([{tf.nn.relu: times(1)}], "must name op types"),
        ([{"Relu": "Identity"}], "rule for Relu must be a function"),
        ([{}, "dense"], "`where` must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(TypeError, match=message):
        override(*arguments)


@every_run
@pytest.mark.parametrize(
    ("op_type", "function", "message"),
    [
        ("Add", lambda x: x + 1, "matched no op. The scope ran 'AddV2'"),
        ("Greater", lambda x: tf.boolean_mask(x, x > 0), "has no effect"),
        ("Sigmoid", tf.nn.silu, "inside a custom gradient"),
    ],
)
def test_a_rule_without_effect_warns(op_type, function, message, run):
    with (
        pytest.warns(UserWarning, match=f"pass_left.* for {op_type}.*{message}") as caught,
        override({op_type: pass_left}),
    ):
        run(function, X)
    assert caught[-1].filename == __file__


@every_run
def test_a_wrong_count_or_shape_names_the_op_and_the_rule(run):
    def summed(op, upstream):
        return tf.reduce_sum(upstream)

    with (
        pytest.raises(ValueError, match=r"pass_left.* for Relu .* its 1 inputs; it returned 2"),
        override({"Relu": pass_left}),
    ):
        run(tf.nn.relu, X)
    with (
        pytest.raises(ValueError, match=r"summed.* for Relu .* \(2,\); it returned \(\)"),
        override({"Relu": summed}),
    ):
        run(tf.nn.relu, X)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_shape_that_is_wrong_only_at_run_time(jit_compile):
    def shortened(op, upstream):
        return upstream[1:]

    step = inside(lambda f: f, input_signature=[tf.TensorSpec([None])], jit_compile=jit_compile)
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match=r"shortened.*Relu"),
        override({"Relu": shortened}),
    ):
        step(tf.nn.relu, X)


def test_says_at_once_where_it_cannot_apply():
    branching = tf.function(lambda x: tf.cond(x[0] > 0, lambda: x, lambda: -x))
    with (
        pytest.raises(ValueError, match="only runs other ops"),
        override({"StatelessIf": times(1)}),
    ):
        branching(X)
    with pytest.raises(LookupError, match="Lu has no original"), override({"Lu": original}):
        gradient(lambda x: tf.linalg.lu(x).lu, M)


def test_a_recurrent_model_trains_as_before_with_every_op_given_its_original():
    def trained(scope):
        keras.utils.set_random_seed(0)
        layers = [
            keras.layers.Embedding(5, 4),
            keras.layers.Conv1D(3, 2, activation="gelu"),
            keras.layers.LayerNormalization(),
            keras.layers.GRU(2),
            keras.layers.Dense(2, "softmax"),
        ]
        model = keras.Sequential([keras.Input([4], dtype="int32"), *layers])
        model.compile(keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
        with scope:
            model.fit(np.arange(32).reshape(8, 4) % 5, np.arange(8) % 2, shuffle=False, verbose=0)
        return model.get_weights()

    types = set(graphs.op_types()) - graphs.CALLS - graphs.CONTROL_FLOW
    scope = override(dict.fromkeys(types, original))
    with pytest.warns(UserWarning, match="matched no op|has no effect"):
        actual = trained(scope)
    assert sum(map(bool, scope.matched.values())) > 25
    for a, b in zip(actual, trained(contextlib.nullcontext()), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
