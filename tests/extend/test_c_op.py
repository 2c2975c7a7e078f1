import concurrent.futures
import math

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.extend.ops import SOURCE, cube, grow, product, repeat, root, take, term
from tests.gradients import contexts
from tests.gradients.contexts import gradient
from tests.graphs import op_types
from tests.processes import run_python
from tf_plugin import gradients
from tf_plugin.extend import c_op

RNG = np.random.default_rng(0)
X = np.float32([[0.5, -1, 2], [3, 0.25, -2]])
ROWS = np.int32([1, 1, 0, 1])


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def with_unknown_sizes(function, *inputs, **options):
    signature = [tf.TensorSpec([None] * np.ndim(x), x.dtype) for x in inputs]
    return tf.function(lambda *x: function(*x), signature, autograph=False, **options)


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (product, (X, X[0]), X * X[0]),
        (term.bind(power=3, shift=1), (X, np.float32(0.5)), 0.5 * X**3 + 1),
        (lambda x, index: take(x, index)[0], (X, ROWS), X[ROWS]),
        (repeat.bind(times=3), (X,), np.repeat(X, 3, -1)),
        (grow, (np.float64(X),), np.exp(np.float64(X))),
    ],
    ids=["broadcast", "by value", "two outputs", "shape from an attribute", "float64"],
)
def test_value_and_gradient_in_every_context(function, inputs, expected):
    np.testing.assert_allclose(function(*inputs), expected, rtol=1e-15, strict=True)
    for jit_compile in (False, True):
        traced = with_unknown_sizes(function, *inputs, jit_compile=jit_compile)
        np.testing.assert_allclose(traced(*inputs), expected, rtol=1e-15)
        np.testing.assert_array_equal(gradient(traced, *inputs), gradient(function, *inputs))
        assert not [name for name in op_types(traced) if "PyFunc" in name]
    report = gradients.check(function, *inputs, skip=["graph, tape outside", "XLA"])  # As above.
    assert [row.verdict for row in report.rows].count("ok") == 4


@pytest.mark.parametrize("wrap", [contexts.in_cond, contexts.in_loop, tf.recompute_grad])
def test_in_control_flow_under_a_persistent_tape(wrap):
    x = tf.constant(X[0])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = wrap(lambda x: repeat(cube(x))[::2])(x)
    np.testing.assert_allclose(tape.gradient(y, x), 3 * X[0] ** 2)


def test_jacobians_and_forward_mode():
    x, b = tf.constant(X[0]), tf.constant(X[1])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y, z = cube(x), repeat(x)
    np.testing.assert_allclose(tape.jacobian(y, x), np.diag(3 * X[0] ** 2))
    np.testing.assert_allclose(tape.jacobian(z, x), np.repeat(np.eye(3), 2, 0))
    with tf.autodiff.ForwardAccumulator(x, b) as accumulator:
        y = product(X, cube(x))
    np.testing.assert_allclose(accumulator.jvp(y), X * 3 * X[0] ** 2 * X[1])


def test_a_missing_derivative_is_an_error_and_a_rule_in_python_supplies_it():
    with pytest.raises(LookupError, match=r"'in_c>cube' has no gradient"):
        gradient(lambda x: gradient(cube, x), X)
    with pytest.raises(LookupError, match="'in_c>root' has no rule"):
        gradient(root, X**2)
    twice = c_op("in_c>twice", SOURCE, "cube(x, out, n)")
    twice.gradient(lambda op, upstream: 3 * op.inputs[0] ** 2 * upstream)
    np.testing.assert_allclose(gradient(lambda x: gradient(twice, x), X), 6 * X)


@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(0, 3), (3,)],
        [(5000,), ()],
        [(700, 64), (64,)],
        [(700, 7), (7,)],
        [(3, 5000), (3, 1)],
        [(40, 1, 9), (1, 50, 1)],
        [(9, 4096), (4096,)],
    ],
    ids=str,
)
def test_inputs_broadcast(shapes):
    a, b = (normal(*shape) for shape in shapes)
    np.testing.assert_array_equal(product(a, b), a * b, strict=True)
    np.testing.assert_allclose(
        gradient(lambda b: product(a, b), b), gradient(lambda b: b * a, b), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("varying", [0, 1])
def test_vectorized_map_broadcasts_instead_of_looping(varying):
    inputs, rows = [X, X[0]], normal(4, *(X.shape[varying:]))

    def call(function, row):
        return function(*inputs[:varying], row, *inputs[varying + 1 :])

    mapped = tf.function(lambda x: tf.vectorized_map(lambda row: call(product, row), x))
    np.testing.assert_array_equal(mapped(rows), [call(np.multiply, row) for row in rows])
    assert not [name for name in op_types(mapped, rows) if "While" in name]


def test_vectorized_map_of_tensors_compiles():
    mapped = tf.function(lambda x: tf.vectorized_map(repeat, x), jit_compile=True)
    np.testing.assert_array_equal(mapped(X), np.repeat(X, 2, -1))


def test_dtypes():
    for dtype in (tf.float16, tf.bfloat16):
        x = tf.cast(X, dtype)
        for y, expected in [(product(x, tf.constant(X)), X * X), (repeat(x), np.repeat(X, 2, 1))]:
            assert y.dtype == dtype
            np.testing.assert_array_equal(tf.cast(y, tf.float32), expected)
        np.testing.assert_array_equal(tf.cast(gradient(cube, x), tf.float32), 3 * X**2)
    assert cube([1, 2]).numpy().tolist() == [1, 8]
    assert product(2, np.float64([3])).dtype == tf.float32
    for dtype in ("float64", "int32"):
        with pytest.raises(TypeError, match=f"takes `x` as float32; got {dtype}"):
            cube(tf.ones(2, dtype))
    with pytest.raises(TypeError, match="takes `index` as int32; got int64"):
        take(X, tf.constant([0], tf.int64))


def test_backward_reads_an_output_that_was_not_rounded():
    x = tf.constant([12.0], tf.float16)  # Its exponential is too large for float16.
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = grow(x)
    actual = tape.gradient(y, x, tf.constant([2**-10], tf.float16))
    np.testing.assert_allclose(actual, math.exp(12) / 2**10, rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "code", "bits"), [("uint8", 1, 8), ("bool", 6, 8), ("complex64", 5, 64)]
)
def test_a_tensor_is_described_as_dlpack_says(dtype, code, bits):
    spec = tf.TensorSpec([10], tf.int64)
    describe = c_op("in_c>describe", SOURCE, f"describe({dtype} x, out)", shape=lambda x: spec)
    assert describe(np.ones((2, 5), dtype)).numpy().tolist() == [1, 2, code, bits, 1, 0, 2, 5, 5, 1]


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: [x[0] * x[1] * 2],
        lambda x: [2 * math.prod(x)],
        lambda x: tf.TensorSpec([x.num_elements() * 4 // 2]),
        lambda x: tf.TensorShape([]).concatenate([(x[0] + x[0]) * x[-1]]),
        lambda x: x[:0] + [tf.maximum(x[0], 1) * 6],  # noqa: RUF005
    ],
)
def test_a_shape_function_computes_with_unknown_sizes(shape):
    flat = c_op("in_c>flat", SOURCE, "repeat(x, 2, out)", shape=shape)
    traced = with_unknown_sizes(flat, X)
    for x in (X, X[:1], X[:1].repeat(5, 0)):
        for function in (flat, traced):
            np.testing.assert_array_equal(function(x), x.repeat(2))


@pytest.mark.parametrize(
    ("shape", "error", "message"),
    [
        (lambda x: [min(x[0], 2)], TypeError, "cannot compare"),
        (lambda x: [int(x[0]) * 2], ValueError, "must return sizes from 0"),
        (lambda x: [x[2]], ValueError, r"'in_c>flat' failed on inputs of shape \(None, None\)"),
        (lambda x: [2**31 - 1] * 3, ValueError, "is too large"),
        (lambda x: [None], ValueError, "must return sizes from 0"),
        (lambda x: [x[0] - 9], tf.errors.InvalidArgumentError, "output of shape"),
        (lambda x: [x[0] * 2**32], tf.errors.InvalidArgumentError, "output of shape"),
    ],
)
def test_a_shape_that_cannot_be_computed_is_refused(shape, error, message):
    op = c_op("in_c>flat", SOURCE, "repeat(x, 2, out)", shape=shape)
    with pytest.raises(error, match=message):
        with_unknown_sizes(op, X)(X)


@pytest.mark.parametrize("first", [0, 1, 2**31 - 1])
def test_an_output_that_overflows_only_once_xla_knows_the_sizes_is_refused(first):
    op = c_op(
        "in_c>flat", SOURCE, "repeat(x, 2, out)", shape=lambda x: [first, *[x[0] * 10**9] * 2]
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="is too large"):
        with_unknown_sizes(op, X, jit_compile=True)(X)


@pytest.mark.parametrize("jit_compile", [None, False, True])
def test_a_status_becomes_an_error(jit_compile):
    def run(op, *inputs):
        return (op if jit_compile is None else tf.function(op, jit_compile=jit_compile))(*inputs)

    x = np.ones(300_000, np.float32)
    x[-5] = -1
    with pytest.raises(tf.errors.InternalError, match=r"root of the op 'in_c>root' .* status 33"):
        run(root, x)
    with pytest.raises(tf.errors.InternalError, match=r"take of .* status 7"):
        run(take, X, ROWS + 1)
    assert run(take, X, ROWS)[1].numpy().tolist() == [1, 3]


def test_bad_inputs():
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not broadcast"):
        product(X, X.T)
    with pytest.raises(ValueError, match="takes `scale` by value"):
        term(X, X[0])
    with pytest.raises(TypeError, match=r"`power` .* must be an integer"):
        term(X, 1.0, power=2.5)
    with pytest.raises(TypeError, match="`x` as a dense tensor; got a RaggedTensor"):
        cube(tf.ragged.constant([[1.0], []]))
    with pytest.raises(TypeError, match="multiple values"):
        term.bind(scale=2.0)(tf.constant(X), tf.constant(1.0))
    with pytest.raises(ValueError, match="cannot be made portable"), tf_plugin.portable():
        cube(X)


def test_xla_for_another_device_says_what_to_do(as_off_the_cpu):
    with pytest.raises(tf.errors.InvalidArgumentError, match="use `jit_compile=False`"):
        tf.function(cube, jit_compile=True)(X)


def test_calls_overlap_only_if_declared_safe():
    x = tf.zeros(20_000)
    careful = c_op("in_c>crowd", SOURCE, "crowd(x, out, n)")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert np.max(list(pool.map(careful, [x] * 4))) == 1


def test_it_can_be_overridden():
    with gradients.override({cube: lambda op, g: 2 * gradients.original(op, g)}) as scope:
        np.testing.assert_allclose(gradient(cube, X), 6 * X**2)
    assert scope.matched == {cube: 1}


def test_an_elementwise_op_passes_a_mask_on():
    tokens = keras.Input([3], dtype="int32")
    embedded = keras.layers.Embedding(2, 1, keras.initializers.Constant([[9], [2]]), mask_zero=True)
    hidden = gradients.reverse_gradient(cube(embedded(tokens)))
    model = keras.Model(tokens, keras.layers.GlobalAveragePooling1D()(hidden))
    assert model(np.int32([[1, 1, 0]])) == 8


def network(dtype="float32"):
    inputs = keras.Input([3])
    hidden = keras.layers.Dense(2, cube, kernel_initializer="ones", dtype=dtype)(inputs)
    hidden = term.layer(scale=0.5, power=1, shift=1.0)(repeat(hidden, times=2))
    return keras.Model(inputs, hidden)


NETWORK_OF_X = np.repeat(0.5 * X.sum(1, keepdims=True) ** 3 + 1, 4, 1)


@pytest.mark.parametrize(("dtype", "jit_compile"), [("float32", True), ("mixed_bfloat16", False)])
@pytest.mark.slow
def test_a_model_trains_as_in_stock_ops_with_a_short_last_batch(dtype, jit_compile):
    dense = keras.layers.Dense(2, lambda x: x**3, kernel_initializer="ones", dtype=dtype)
    rest = keras.layers.Lambda(lambda x: 0.5 * tf.repeat(x, 2, -1) + 1)
    ours, stock, x = network(dtype), keras.Sequential([dense, rest]), normal(21, 3) / 3
    assert ours.output_shape == (None, 4)
    for model in (ours, stock):
        model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=jit_compile)
        model.fit(x, np.zeros((21, 4)), 8, 2, verbose=0, shuffle=False)
    assert ours.jit_compile == jit_compile
    for actual, expected in zip(ours.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 if dtype == "float32" else 5e-3)
    assert np.abs(ours.get_weights()[1]).min() > 0.05


@pytest.mark.slow
def test_a_new_process_loads_saved_files_and_shares_work_among_its_threads(tmp_path):
    network().save(tmp_path / "model.keras")
    network().export(tmp_path / "exported", verbose=False)
    assert not any(
        x in (tmp_path / "exported/saved_model.pb").read_bytes() for x in (b".so", b"functions.c")
    )
    script = f"""
import keras, numpy as np, pytest, tensorflow as tf, tf_plugin
tf.config.threading.set_intra_op_parallelism_threads(3)
x, served = tf.constant({X.tolist()}), tf.saved_model.load("{tmp_path}/exported")
with pytest.raises(Exception, match="`import tests.extend.ops` first"):
    keras.saving.load_model("{tmp_path}/model.keras")
with pytest.raises(tf.errors.FailedPreconditionError, match="`import tests.extend.ops` first"):
    served.serve(x)
import tests.extend.ops
for model in (served.serve, keras.saving.load_model("{tmp_path}/model.keras")):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    np.testing.assert_allclose(y, {NETWORK_OF_X.tolist()})
    np.testing.assert_allclose(tape.gradient(y, x)[:, 0], 6 * np.sum(x, 1) ** 2)

safe = tf_plugin.extend.c_op("in_c>crowd", "{SOURCE}", "crowd(x, out, n)", thread_safe=True)
assert tf.reduce_max(safe(tf.zeros(200_000))) > 1
"""
    run_python("-c", script)


def test_an_op_without_a_rule_is_exported_and_then_refuses_a_gradient(tmp_path):
    module = tf.Module()
    module.serve = with_unknown_sizes(root, X)
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(loaded.serve(X**2), abs(X))
    with pytest.raises(tf.errors.InvalidArgumentError, match="has no rule"):
        gradient(loaded.serve, X**2)


def test_a_graph_refuses_an_op_that_is_defined_again_with_other_arguments():
    traced = tf.function(c_op("in_c>changing", SOURCE, "cube(x, out, n)"))
    traced(X)
    c_op("in_c>changing", SOURCE, "product(a, b, out, n)")
    with pytest.raises(tf.errors.FailedPreconditionError, match="defined again"):
        traced(X)


def test_a_name_that_another_module_has_is_refused_and_keeps_its_functions():
    with pytest.raises(ValueError, match=r"already defined in tests\.extend\.ops"):
        c_op("in_c>cube", SOURCE, "grow(x, out, n)")
    assert cube(2.0) == 8


@pytest.mark.parametrize(
    ("calls", "options", "message"),
    [
        (["cube"], {}, "is not a call"),
        (["cube(x, n)"], {}, "does not pass `out`"),
        (["cube(x, out)"], {}, "unless you give a `shape`"),
        (["cube(out, n)"], {}, "has no input array"),
        (["cube(x + 1, out, n)"], {}, "not a name or a number"),
        (["cube(int32 x, out, n)"], {}, "needs a `shape` function"),
        (["cube(lambda, out, n)"], {}, "cannot be called 'lambda'"),
        (["cube(x, out, n)"], {"shape": lambda x: x}, "there is no `n`"),
        (["cube(x, out, n)"], {"attributes": {"k": 1}}, "no call passes the attribute `k`"),
        (["cube(x, out, n)"], {"attributes": {"k": []}}, "must be an int, float, bool or"),
        (["cube(x, out, n)", "cube(x, out, n)"], {}, "does not pass `upstream`"),
        (["cube(x, out, n)", "product(y, upstream, out, n)"], {}, "passes `y`, which is not in"),
        (["cube(x, out, n)", {"y": "cube(upstream, out, n)"}], {}, "'y', which is not a float"),
        (["cube(x, out, n)", {"float64": "grow64(upstream, out, n)"}], {}, "a call for each dtype"),
        (["product(a, b, out, n)", "cube(upstream, out, n)"], {}, "must be a dict"),
        ([{"float32": "cube(x, out, n)", "float64": "product64(x, y, out, n)"}], {}, "passes `y`"),
        ([f"f({'x, ' * 31}out, n)"], {}, "at most 8 real arguments and 32 others"),
        (["absent(x, out, n)"], {}, "export no function 'absent'"),
        (["tanh(x, out, n)"], {}, "export no function 'tanh'"),
        (["size_of(x, out, n)"], {}, "must not be `static`"),
        # These would have crashed, or computed nonsense.
        (["cube(n, x, out)"], {}, "argument 1 is passed as an integer"),
        (["grow64(x, out, n)"], {}, r"argument 1 is passed as float\*"),
        (["product(x, out, n)"], {}, "which has 4 parameters"),
        (["int cube(x, out, n)"], {}, "returns no status"),
        (["term(n, 1, out, 2, x, 1.0)"], {}, "argument 2 is passed as an integer"),
        (["repeat(x, n, out)"], {}, r"argument 1 is passed as float\*"),
    ],
)
def test_a_bad_call_is_refused(calls, options, message):
    with pytest.raises(ValueError, match=f"The custom op 'in_c>bad': .*{message}"):
        c_op("in_c>bad", SOURCE, *calls, **options)


def test_a_status_is_noticed_even_if_the_call_does_not_say_int():
    with pytest.raises(tf.errors.InternalError, match="status 33"):
        c_op("in_c>unsaid", SOURCE, "root(x, out, n)")(-1.0)
