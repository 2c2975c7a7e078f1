"""Backends that keep data in a device's own memory, and the `where` of `fuse`."""

import concurrent.futures
import ctypes
import functools
import re
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn import datasets

from tests.elementwise.libraries import build, plain, take, toy
from tests.processes import ROOT
from tf_plugin._cli import main
from tf_plugin.elementwise import Backend, BackendError, fuse, verify

A, B = np.random.default_rng(0).normal(size=(2, 5, 8)).astype(np.float32)
INT8 = "examples/toy_accelerator.c"


def library(*flags):
    return build("tests/elementwise/device.c", *flags)


def counter(path, name):
    return ctypes.c_long.in_dll(ctypes.CDLL(path), name)


def traffic():
    return take(library(), "launches"), take(library(), "transfers")


@pytest.fixture
def exact():
    traffic(), take(library(), "most_live")
    yield Backend.load(library())
    assert [take(library(), name) for name in ("live", "violations")] == [0, 0]


def with_gradients(function, inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = tf.nest.flatten(function(*inputs))
        total = sum(tf.reduce_sum(tf.cast(y, tf.float32) ** 2) for y in outputs)
    return [*outputs, *tape.gradient(total, inputs)]


def assert_same(actual, expected, tolerance=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), tolerance, tolerance)


def two_results(x, y):
    total = x + y
    half = total * 0.5
    return tf.tanh(total), tf.identity(half), tf.identity(half)


CASES = {
    "a chain": (lambda x, y: tf.tanh(x + y) * 0.5, (A, B), 3, 3),
    "an input read twice": (lambda x, y: tf.tanh(x + y) + x, (A, B), 3, 3),
    "two results": (two_results, (A, B), 3, 4),
    "the host in between": (lambda x, y: tf.tanh(tf.exp(x + y)), (A, B), 2, 5),
    "the host beside": (lambda x, y: tf.tanh(x) + tf.exp(y), (A, B), 2, 3),
    "a value that waits": (lambda x, y: tf.tanh(x) + tf.sin(tf.tanh(y)), (A, B), 3, 5),
    "a bias and a constant": (lambda x, y: tf.tanh(x + y) + 2, (A, B[0]), 3, 4),
    "a broadcast result": (lambda x, y: tf.tanh(y) + x, (A, B[:, :1]), 2, 5),
    "a leading axis": (lambda x, y: tf.tanh(y) + x, (A[:1], B[0]), 2, 3),
    "reductions": (lambda x, y: tf.nn.softmax(x + y) + tf.reduce_mean(x, 0), (A, B), 2, 6),
    "bools": (
        lambda x, y: (x > 1, tf.where(x + y > 0, tf.tanh(x), y) * tf.cast(x > 1, x.dtype)),
        (A, B),
        2,
        4,
    ),
    "scalars": (lambda x, y: x + y, (A[0, 0], B[0, 0]), 1, 3),
    "float64": (lambda x, y: tf.tanh(x + y), (np.float64(A), np.float64(B)), 1, 3),
    "float16": (lambda x, y: tf.sin(tf.tanh(x + y)), (np.float16(A), np.float16(B)), 2, 3),
}


@pytest.mark.parametrize("name", CASES)
def test_values_gradients_and_counts(exact, name):
    function, inputs, *counts = CASES[name]
    fused, inputs = fuse(function, exact), [tf.constant(x) for x in inputs]
    actual = tf.function(lambda: with_gradients(fused, inputs), autograph=False)()
    assert_same(actual, with_gradients(function, inputs), 1e-2 if name == "float16" else 1e-5)
    explanation = fused.explain(*inputs)
    assert [*traffic()] == [explanation.launches, explanation.transfers] == counts


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_of_host_and_device_ops(exact, seed):
    rng = np.random.default_rng(seed)
    unary = tf.tanh, tf.sin, lambda x: x * 0.5, lambda x: tf.reduce_mean(x, 0, True)
    steps = [(rng.integers(7), *rng.integers(1, 4, 2)) for _ in range(14)]

    @tf.autograph.experimental.do_not_convert
    def function(*inputs):
        values = list(inputs)
        for kind, first, second in steps:
            x, y = values[-first], values[-second]
            values.append(unary[kind](x) if kind < 4 else x + y if kind < 6 else x * tf.cos(y))
        return tf.math.atan(functools.reduce(tf.subtract, [*inputs, *values[3:]]))

    fused, inputs = fuse(function, exact), [tf.constant(x) for x in (A, B[:1], B[:, :1])]
    assert_same(with_gradients(fused, inputs), with_gradients(function, inputs), 1e-4)
    explanation = fused.explain(*inputs)
    assert traffic() == (explanation.launches, explanation.transfers) != (0, 0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        lambda f: tf.function(lambda x, y: f(x, y), jit_compile=True),
        lambda f: tf.function(lambda x, y: f(x, y), [tf.TensorSpec(None)] * 2),
        lambda f: lambda x, y: tf.vectorized_map(lambda pair: f(*pair), (x, y)),
    ],
    ids=["eager", "XLA", "unknown ranks", "vectorized_map"],
)
def test_the_device_runs_in_every_context(exact, wrap):
    function, inputs = CASES["the host in between"][0], [tf.constant(A), tf.constant(B)]
    nested = tf.function(function, autograph=False)
    fused = fuse(lambda x, y: nested(x, y) + x, exact)
    expected = with_gradients(lambda x, y: function(x, y) + x, inputs)
    assert_same(with_gradients(wrap(fused), inputs), expected)
    assert traffic() == (3, 8)


def test_two_devices_and_a_backend_on_the_host_share_a_region(exact):
    other = Backend.load(library('-DNAME="other"'))
    host = Backend.from_symbols("host", plain(), {"negative(x)": "negate_pointer(out, x, n)"})
    fused = fuse(
        lambda x, y: tf.tanh(-tf.tanh(x + y)) + y,
        [exact, other, host],
        where=lambda claim: (claim.backend == "other") == (claim.pattern == "tanh(x)"),
    )
    take(plain(), "elements")
    np.testing.assert_allclose(fused(A, B), np.tanh(-np.tanh(A + B)) + B, atol=1e-6)
    assert (traffic(), take(plain(), "elements")) == ((2, 6), A.size)
    assert take(library('-DNAME="other"'), "launches") == 2


def test_an_empty_tensor_never_reaches_the_device(exact):
    fused = fuse(lambda x, y: (tf.tanh(y) + x, y + y), exact)
    assert fused(A[:0], B[0])[0].shape == (0, 8)
    explanation = fused.explain(A[:0], B[0])
    assert traffic() == (explanation.launches, explanation.transfers) == (1, 2)


def test_a_buffer_is_released_after_its_last_use_and_runs_do_not_overlap(exact):
    fused = fuse(lambda x: tf.tanh(tf.tanh(tf.tanh(tf.tanh(x)))), exact)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(fused, [tf.ones(50_000)] * 8))
    assert take(library(), "most_live") == 2


def test_every_buffer_is_released_whichever_call_fails(exact):
    @fuse(backends=exact)
    def fused(x, y):
        total = tf.tanh(y) + x
        return total, total + x

    messages = []
    # It has 6 buffers, 3 uploads, 3 launches and 3 downloads.
    for call in range(1, 16):
        counter(library(), "calls_until_failure").value = call
        with pytest.raises(tf.errors.OpError) as caught:
            fused(A, B[0])
        assert take(library(), "live") == 0
        pattern = r"out of memory|\w+ of the backend 'exact' failed with status \d"
        messages.append((type(caught.value), re.search(pattern, caught.value.message)[0]))
    assert messages.count((tf.errors.ResourceExhaustedError, "out of memory")) == 6
    for name, status, count in [("upload", 5, 3), ("download", 6, 3), ("add", 7, 2)]:
        message = f"{name} of the backend 'exact' failed with status {status}"
        assert messages.count((tf.errors.InternalError, message)) == count
    np.testing.assert_allclose(fused(A, B[0])[1], np.tanh(B[0]) + 2 * A, atol=1e-6)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [("device.release=0", "must have `allocate`"), ("backend.max_length=64", "whole tensors")],
)
def test_a_flawed_device_is_refused(flaw, message):
    with pytest.raises(BackendError, match=message):
        Backend.load(library(f"-DFLAW={flaw}"))


def test_a_graph_that_was_traced_before_its_backend_had_a_device_is_refused():
    fused = fuse(lambda x: tf.tanh(tf.exp(x)), Backend.load(toy()))
    fused(A)
    Backend.load(build(INT8))
    with pytest.raises(tf.errors.FailedPreconditionError, match="export it again"):
        fused(A)


def test_the_toy_takes_a_million_elements_at_once_and_says_when_it_is_full():
    fused = fuse(lambda x, y: tf.tanh(tf.nn.relu(x + y)), Backend.load(build(INT8)))
    names = "toy_launches", "toy_uploads", "toy_downloads", "toy_bytes_in_use"
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1_000_000)).astype(np.float32)
    for name in names:
        take(build(INT8), name)
    # Half a step of each of x, y, their sum and the result is 5 / 254.
    assert 1e-3 < np.abs(fused(x, y) - np.tanh(np.maximum(x + y, 0))).max() < 5 / 254
    assert [take(build(INT8), name) for name in names] == [2, 2, 1, 0]
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"'toy' is out of .*\[2,1000000\]"):
        fused(np.stack([x, x]), y)
    assert take(build(INT8), "toy_bytes_in_use") == 0


def test_verify_takes_a_range():
    assert main(["verify", str(build(INT8)), "--input-range", "-4", "4", "--tolerance=0.07"]) == 0
    int8 = Backend.load(build(INT8))
    assert not verify(int8, input_range=(-40, 40), tolerance=0.07)
    assert "upload of the backend 'toy' failed" in verify(int8, tolerance=0.07).rows[0].problem
    with pytest.raises(ValueError, match="from a lower number"):
        verify(int8, input_range=(1, 1))
    with pytest.raises(TypeError, match="a pair"):
        verify(int8, input_range=4)
    with pytest.raises(ValueError, match="within that of float32"):
        verify(int8, input_range=(-1e39, 0))


def test_a_range_leaves_out_values_that_a_narrow_format_takes_for_zero(tmp_path):
    source = tmp_path / "sign.c"
    source.write_text(
        "void f(float* x, float* out, int n) { while (n--) out[n] = (x[n] > 6e-8) - (x[n] < 0); }"
    )
    narrow = Backend.from_symbols("narrow", build(source), {"sign(x)": "f(x, out, n)"})
    assert verify(narrow, input_range=(-4, 4))


@keras.saving.register_keras_serializable("test_devices")
def in_first_layer(claim):
    return all("/first" in node for node in claim.nodes)


def test_where_sees_each_claim_and_a_shorter_match_follows_a_refusal():
    seen = []
    fused = fuse(backends=Backend.load(toy()), where=lambda x: seen.append(x) or len(x.nodes) == 1)(
        lambda x, y: tf.nn.relu(x + y)
    )
    rows = fused.explain(tf.TensorSpec([None, 8]), B[0]).rows
    assert [row.symbol for row in rows] == ["toy_add", "toy_relu"]
    assert seen[0][:4] == ("toy", "relu(add(x, y))", "toy_add_relu", tuple(x.node for x in rows))
    assert seen[0].shape.as_list() == [None, 8]
    with pytest.raises(TypeError, match="`where` must be a function"):
        fuse(tf.tanh, where=True)


def test_a_model_trains_on_a_device_and_is_saved_with_its_where(exact, tmp_path):
    def trained(wrap):
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(8, "tanh", name=name) for name in ("first", "second")]
        model = wrap(keras.Sequential([keras.Input([8]), *layers]))
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(A, B, epochs=2, shuffle=False, verbose=0)
        return model

    model, stock = trained(lambda x: fuse(x, exact, where=in_first_layer)), trained(lambda x: x)
    assert traffic() == (4, 6)
    assert_same(model.get_weights(), stock.get_weights())
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    served = tf.saved_model.load(tmp_path / "saved")
    for run in (served.serve, keras.saving.load_model(tmp_path / "model.keras")):
        traffic()
        assert_same([run(A)], [stock(A)])
        assert traffic() == (2, 3)


@pytest.mark.slow
def test_the_int8_example_keeps_its_accuracy(tmp_path, monkeypatch, capsys):
    x, y = datasets.load_digits(return_X_y=True)
    x = x.reshape(-1, 8, 8) * 15
    np.savez(
        tmp_path / "x.npz", x_train=x[:1000], y_train=y[:1000], x_test=x[1000:], y_test=y[1000:]
    )
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "x.npz"), "--epochs=15"])
    runpy.run_path(str(ROOT / "examples/mnist_in_int8.py"), run_name="__main__")
    rows = re.findall(r"([\d.]+)% +\d+ +(\d+) +(\d+)", capsys.readouterr().out)
    assert [row[1:] for row in rows] == [("0", "0"), ("4", "9")]
    assert min(float(row[0]) for row in rows) > 85
