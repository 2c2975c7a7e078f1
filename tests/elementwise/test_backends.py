"""Backends of the user's own."""

import concurrent.futures
import ctypes.util
import json
import os
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.elementwise.libraries import plain, take, toy, toy_calls
from tests.processes import run_python
from tf_plugin._cli import main
from tf_plugin.elementwise import Backend, BackendError, fuse, verify

A, B, C = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
ADD4 = {"add(x, y)": "add4(out, x, y, n)"}
LIMITS = {"length_multiple": 4, "max_length": 10, "alignment": 256}


def check(function, backends, *inputs):
    """Returns the symbol that each op went to."""
    fused = fuse(function, backends)
    inputs = [tf.constant(x) for x in inputs]
    for ours, theirs in zip(
        *map(tf.nest.flatten, (fused(*inputs), function(*inputs))), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
    return [row.symbol for row in fused.explain(*inputs).rows]


@pytest.fixture(autouse=True)
def _counters_start_at_zero_and_no_limit_is_broken():
    toy_calls(), take(plain(), "elements")
    yield
    assert take(plain(), "violations") == 0


@pytest.mark.parametrize(("length", "padded"), [(0, 0), (5, 8), (8, 8), (9001, 9004)])
def test_tails_limits_and_alignment(length, padded):
    backend = Backend.from_symbols("four", plain(), ADD4, **LIMITS)
    x = np.arange(length, dtype=np.float32)
    check(lambda x, y: x + y, backend, x, 2 * x)
    assert take(plain(), "elements") == padded


@pytest.mark.parametrize("mode", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_ops_on_weights_and_constants_alone_stay_on_the_host(mode):
    norm = keras.layers.BatchNormalization()
    fused = fuse(norm, Backend.from_symbols("four", plain(), ADD4, **LIMITS))
    x = tf.constant(A.reshape(5, 8))
    np.testing.assert_allclose(mode(lambda: fused(x))(), x / np.sqrt(1.001), rtol=1e-6)
    assert take(plain(), "elements") == 40  # The 8 variances get their epsilon from the host.


def test_an_eager_call_with_a_backend_sees_the_layer_as_it_is_now():
    norm = keras.layers.Normalization(activity_regularizer="l1")
    fused = fuse(
        norm, Backend.from_symbols("four", plain(), {"subtract(x, y)": ADD4["add(x, y)"]}, **LIMITS)
    )
    for mean in (1.0, 5.0):
        norm.adapt(np.float32([[mean - 1], [mean + 1]]))
        assert fused(tf.zeros([1, 1])) == mean  # This backend adds where it should subtract.
        assert list(map(float, fused.losses)) == [pytest.approx(0.01 * mean)]


def test_only_the_add_reaches_a_backend_that_has_only_add():
    backend = Backend.from_symbols("four", plain(), ADD4, **LIMITS)
    assert check(lambda a, b, c: tf.tanh(a * b + c), backend, A, B, C) == [None, "add4", None]
    assert take(plain(), "elements") == 40
    check(lambda a, b: a + b, backend, A[:4, None], B)
    assert take(plain(), "elements") == 160
    assert check(lambda a, b: a + b, backend, A.astype(float), B.astype(float)) == [None]


def test_the_longest_match_wins_unless_its_inside_is_needed():
    backends = [Backend.from_symbols("four", plain(), ADD4, **LIMITS), Backend.load(toy())]
    assert check(lambda a, b: tf.nn.relu(a + b), backends, A[:32], B[:32]) == ["toy_add_relu"] * 2
    assert toy_calls() == {"add_relu": 1}
    for function in (
        lambda a, b: (tf.nn.relu(s := a + b), s),
        lambda a, b: tf.nn.relu(s := a + b) * s,
    ):
        assert check(function, backends, A[:32], B[:32])[:2] == ["add4", "toy_relu"]
        assert toy_calls() == {"relu": 1}
    check(lambda a, b: a + b, backends[::-1], np.ones(2049, np.float32), B[:1])
    assert toy_calls() == {"add": 3}


def test_any_order_of_arguments_scalars_and_pointers_to_functions():
    table = {
        "sub(x, y)": {"float64": "subtract_backwards(n, y, out, x)"},
        "add(mul(x, a), b)": "affine(*a, -1, 2, 3, 4, 0x50, x, *b, out, n)",
        "div(x, 4)": "void affine(0.25, -1, 2, 3, 4, 0x50, x, 0.0, out, n)",
        "negative(x)": "negate_pointer(out, x, n)",
    }
    backend = Backend.from_symbols("plain", plain(), table)
    assert check(lambda a, b: a - b, backend, A.astype(float), B.astype(float)) == [
        "subtract_backwards"
    ]
    assert check(lambda a, s: 3.0 + s * a, backend, A, B[0]) == ["affine"] * 2
    assert check(lambda a: -(a / 4), backend, A) == ["affine", "negate_pointer"]
    assert take(plain(), "elements") == 160
    assert check(lambda a, b: 3.0 + b * a / 5, backend, A, B) == [None] * 3
    assert verify(backend).ok


@pytest.mark.parametrize("name", ["silu", "gelu"])
def test_an_activation_of_several_ops_has_one_name(name):
    backend = Backend.from_symbols("plain", plain(), {f"{name}(x)": f"{name}(out, x, n)"})
    assert name in check(lambda x: keras.activations.get(name)(x), backend, A)
    assert take(plain(), "elements") == 40


def test_a_failure_names_the_function_and_padding_causes_none():
    table = {"log(x)": "int checked_log(out, x, n)"}
    fused = fuse(tf.math.log, Backend.from_symbols("strict", plain(), table, length_multiple=16))
    np.testing.assert_allclose(fused(np.float32([1, np.e, 1])), [0, 1, 0], rtol=1e-6)
    with pytest.raises(tf.errors.InternalError, match=r"checked_log of the backend 'strict' .* 33"):
        fused(np.float32([1, -1, 1]))


def test_calls_never_overlap_unless_the_backend_allows_it():
    table, x = {"tanh(x)": "lonely_tanh(out, x, n)"}, tf.ones(1_000_000)
    functions = [fuse(tf.tanh, Backend.from_symbols(name, plain(), table)) for name in "ab"]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda function: function(x), functions * 6))
    np.testing.assert_allclose(results, np.tanh(1), rtol=1e-6)
    assert take(plain(), "overlaps") == 0


@pytest.mark.parametrize(
    ("pattern", "call", "message"),
    [
        ("add(x, y)", "missing(out, x, y, n)", "no symbol 'missing'"),
        ("add(x, y)", "null_pointer(out, x, y, n)", "null pointer"),
        ("add(x, y)", "add4(out, x, n)", "does not pass `y`"),
        ("add(x, y)", "add4(out, x, y)", "does not pass `n`"),
        ("add(x, y)", "add4(out, x, z, n)", "argument 'z'"),
        ("add(x, y)", "add4", "is not a call"),
        ("add(x, y)", f"add4(out, x, y, n{', 1.0' * 9})", "at most 8"),
        ("add(x, y)", "add4(out, x.data, y, n)", "by its name alone"),
        ("add(x, y)", {"float16": "add4(out, x, y, n)"}, "float16"),
        ("add(x, n)", "add4(out, x, n, n)", "cannot be called 'n'"),
        ("add(x)", "", "takes 2 operands"),
        ("tahn(x)", "", "Did you mean 'tanh'"),
        ("add(x, y", "", "never closed"),
        ("x + y", "", "must be a call"),
        ("add(x, 'y')", "", "not a call of an op, a variable or a number"),
        ("less(x, y)", "", "bools are not passed"),
        ("where(c, x, y)", "", "must be a comparison"),
        ("exp(" + "-" * 980 + "x)", "", "nested too deeply"),
        ("exp(" + "x+" * 490 + "x)", "", "nested too deeply"),
        ("exp(1)", "", "from 1 to 8 variables"),
        ("exp(" * 999 + "x" + ")" * 999, "", "at most 1000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_table_is_named(pattern, call, message):
    with pytest.raises(BackendError, match=f"Backend 'bad', pattern .*{message}"):
        Backend.from_symbols("bad", plain(), {pattern: call})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Backend.load("libnowhere.so"), "libnowhere.so"),
        (lambda: Backend.load(plain()), "no symbol 'tf_plugin_backend'"),
        (lambda: Backend.load(plain("-DDESCRIPTION=from_the_future")), "version 3"),
        (lambda: Backend.load(plain("-DDESCRIPTION=0")), "returned NULL"),
        (lambda: Backend.from_symbols("a b", plain(), ADD4), "its name"),
        (lambda: Backend.from_symbols("a", plain(), {}), "must have a function"),
        (lambda: Backend.from_symbols("a", plain(), ADD4, alignment=3), "power of two"),
        (
            lambda: Backend.from_symbols("a", plain(), ADD4, length_multiple=4, max_length=3),
            "at least",
        ),
        (
            lambda: Backend.from_symbols("a", plain(), {**ADD4, "add(a,b)": "add4(out,a,b,n)"}),
            "two func",
        ),
        (lambda: fuse(tf.exp, ["absent"]), "'absent' is not loaded"),
    ],
)
def test_a_bad_backend_is_named(make, message):
    with pytest.raises(BackendError, match=message):
        make()


def test_a_library_that_was_rebuilt_after_it_was_loaded_is_refused(tmp_path):
    path = shutil.copy(plain(), tmp_path / "library.so")
    Backend.from_symbols("first", path, ADD4, **LIMITS)
    path.unlink()
    shutil.copy(toy(), path)
    with pytest.raises(BackendError, match=r"library\.so differs.*Restart Python"):
        Backend.load(path)


def test_verify_finds_what_is_wrong(tmp_path, capsys):
    table = {
        **ADD4,
        "relu(x)": "relu_that_drops_nan(out, x, n)",
        "exp(x)": "rough_exp(out, x, n)",
        "log(x)": "int checked_log(out, x, n)",
    }
    verification = verify(Backend.from_symbols("flawed", plain(), table, **LIMITS))
    add, relu, exp, log = verification.rows
    assert (add.error, add.problem, verification.ok) == (0, None, False)
    assert relu.problem == "gives 0 for x=nan; TensorFlow gives nan"
    assert exp.error == pytest.approx(1e-3, rel=0.01)
    assert log.problem == "checked_log of the backend 'flawed' failed with status 33"

    (tmp_path / "table.json").write_text(json.dumps({"table": table, **LIMITS}))
    assert main(["verify", str(plain()), "--table", str(tmp_path / "table.json")]) == 1
    assert "x=nan" in capsys.readouterr().out
    assert main(["verify", str(toy())]) == 0
    assert main(["verify", str(plain())]) == 2


def test_xla_calls_the_backend_on_the_cpu_and_warns_elsewhere(request):
    fused = fuse(lambda a, b: tf.nn.relu(a + b), Backend.load(toy()))
    graph = tf.function(lambda a, b: fused(a, b)).get_concrete_function(A, B)

    def check_compiled(function):
        result = tf.function(lambda a, b: function(a, b), jit_compile=True)(A, B)
        np.testing.assert_array_equal(result, np.maximum(A + B, 0))

    for function in (fused, graph):
        check_compiled(function)
        assert toy_calls() == {"add_relu": 2}
    request.getfixturevalue("as_off_the_cpu")
    with pytest.warns(UserWarning, match="'toy'.* not used off the CPU"):
        check_compiled(fused)
    with tf_plugin.portable():
        fused(A, B)
    assert toy_calls() == {}


LOAD = """
import sys, keras, numpy as np, pytest, tensorflow as tf
from tests.elementwise.libraries import take
from tf_plugin.elementwise import Backend
folder, library = sys.argv[1:]
x, expected = np.load(f"{folder}/values.npz").values()
served = tf.saved_model.load(f"{folder}/saved")
with pytest.raises(tf.errors.FailedPreconditionError, match="backend 'toy', which is not loaded"):
    served.serve(x)
with pytest.raises(Exception, match="backend 'toy' is not loaded"):
    keras.saving.load_model(f"{folder}/model.keras")
assert library not in open("/proc/self/maps").read()
Backend.load(library)
for run in (served.serve, keras.saving.load_model(f"{folder}/model.keras")):
    np.testing.assert_array_equal(run(x), expected)
    assert take(library, "toy_add_relu_calls") == 1
"""


@pytest.mark.slow
def test_a_model_trains_and_its_files_name_the_backend_but_no_path(tmp_path):
    layers = [keras.Input((4,)), keras.layers.Dense(8, "relu"), keras.layers.Dense(1, "tanh")]
    model, x = fuse(keras.Sequential(layers), [Backend.load(toy())]), A.reshape(10, 4)
    model.compile("sgd", "mse")
    losses = model.fit(x, B[:10], epochs=3, verbose=0).history["loss"]
    assert losses[2] < losses[0]
    assert toy_calls() == {"add_relu": 3, "add": 3, "tanh": 3}
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    np.savez(tmp_path / "values.npz", x, model(x))
    for file in ("model.keras", "saved/saved_model.pb"):
        assert toy().parent.name.encode() not in (tmp_path / file).read_bytes()
    run_python("-c", LOAD, tmp_path, toy())


def check_real_library(backend, symbols):
    assert (verification := verify(backend)).ok, verification
    a, b = np.random.default_rng(0).normal(size=(2, 301, 333)).astype(np.float32)
    assert check(lambda a, b: tf.sqrt(tf.exp(a + b) * 2.5) * a, backend, a, b[0]) == symbols


def test_volk():
    if not (library := os.environ.get("VOLK_LIBRARY") or ctypes.util.find_library("volk")):
        pytest.skip("VOLK is not installed")
    table = {
        "add(x, y)": "volk_32f_x2_add_32f(out, x, y, n)",
        "multiply(x, y)": "volk_32f_x2_multiply_32f(out, x, y, n)",
        "multiply(x, s)": "volk_32f_s32f_multiply_32f(out, x, *s, n)",
        "maximum(x, 0)": "volk_32f_x2_max_32f(out, x, x, n)",
    }
    # That last line is wrong on purpose.
    assert not verify(Backend.from_symbols("volk", library, table)).rows[-1].error < 1
    del table["maximum(x, 0)"]
    symbols = [f"volk_32f_{name}_32f" for name in ("x2_add", "s32f_multiply", "x2_multiply")]
    check_real_library(
        Backend.from_symbols("volk", library, table),
        [symbols[0], None, symbols[1], None, symbols[2]],
    )


def test_mkl():
    if not (libraries := sorted(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))):
        pytest.skip("the `mkl` extra is not installed")
    table = {
        f"{op}({arguments})": {
            "float32": f"vs{symbol}(n, {arguments}, out)",
            "float64": f"vd{symbol}(n, {arguments}, out)",
        }
        for op, symbol, arguments in [
            ("add", "Add", "x, y"),
            ("mul", "Mul", "x, y"),
            ("exp", "Exp", "x"),
            ("sqrt", "Sqrt", "x"),
            ("tanh", "Tanh", "x"),
            ("erf", "Erf", "x"),
        ]
    }
    backend = Backend.from_symbols("mkl", libraries[0], table, thread_safe=True)
    check_real_library(backend, ["vsAdd", "vsExp", "vsMul", "vsSqrt", "vsMul"])


def test_xla_trains_on_a_last_batch_that_is_small_enough_to_be_a_constant():
    def trained(wrap):
        keras.utils.set_random_seed(0)
        parts = [keras.Input([5]), keras.layers.Dense(8, "relu"), keras.layers.Dense(1)]
        model = wrap(keras.Sequential(parts))
        model.compile("sgd", "mse", jit_compile=True)
        model.fit(np.resize(A, (70, 5)), np.resize(B, 70), shuffle=False, verbose=0)
        return model.get_weights()[0]

    unused = Backend.from_symbols("unused", plain(), {"pow(x, y)": "add4(out, x, y, n)"})
    fused = trained(lambda model: fuse(model, unused))
    np.testing.assert_allclose(fused, trained(lambda model: model), atol=1e-6)
