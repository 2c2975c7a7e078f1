"""`c_op(portable=...)`: which form runs, what it must return, and whose gradient applies."""

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.extend import ops
from tests.extend.ops import SOURCE
from tests.gradients.contexts import gradient
from tests.graphs import op_types
from tf_plugin import _native, gradients
from tf_plugin.extend import c_op

X = np.float32([[0.5, -1, 2], [3, 0.25, -2]])
OTHER_ROWS = ["graph, tape inside", "graph, tape outside", "XLA", "vectorized_map", "SavedModel"]
OTHER_ROWS += ["finite differences"]


def cube_with(portable, backward="cube_dx(x, upstream, out, n)", **options):
    return c_op("stock>cube", SOURCE, "cube(x, out, n)", backward, portable=portable, **options)


@pytest.fixture(scope="module")
def square_in_stock_ops():
    """Its forms differ, so that a result shows which one ran."""
    return cube_with(tf.square)


def test_each_form_has_its_own_gradient_wherever_that_is_taken(square_in_stock_ops):
    op, x = square_in_stock_ops, tf.constant(X)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        in_c = op(x)
        with tf_plugin.portable():
            in_stock_ops = op(x)
    np.testing.assert_array_equal([in_c, in_stock_ops], [X**3, X**2])
    np.testing.assert_array_equal(tape.gradient(in_c, x), 3 * X**2)
    np.testing.assert_array_equal(tape.gradient(in_stock_ops, x), 2 * X)


def test_a_gpu_takes_the_portable_form_unless_the_data_is_on_the_host(
    square_in_stock_ops, monkeypatch
):
    op = square_in_stock_ops
    monkeypatch.setattr(_native.placement, "accelerator_type", lambda: "GPU")
    assert "CFunction" not in op_types(lambda x: op(x), X)
    assert "CFunction" not in op_types(tf.function(lambda x: op(x), jit_compile=True), X)
    assert op.layer().supports_jit
    np.testing.assert_array_equal(op(X), X**3)
    np.testing.assert_array_equal(next(iter(tf.data.Dataset.from_tensors(X).map(op))), X**3)


def test_an_export_and_its_gradient_hold_only_stock_ops(square_in_stock_ops, tmp_path):
    module = tf.Module()
    module.run = tf.function(lambda x: square_in_stock_ops(x), [tf.TensorSpec([None, 3])])
    with tf_plugin.portable():
        tf.saved_model.save(module, tmp_path)
    assert b"CFunction" not in (tmp_path / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(gradient(loaded.run, X), 2 * X)


def test_narrow_floats_second_derivatives_forward_mode_and_overrides(square_in_stock_ops):
    op = square_in_stock_ops
    with tf_plugin.portable():
        narrow = op(tf.cast(X, tf.float16))
        np.testing.assert_array_equal(narrow, np.float16(X**2), strict=True)
        np.testing.assert_array_equal(gradient(lambda x: gradient(op, x), X), np.full_like(X, 2))
        x = tf.constant(X)
        with tf.autodiff.ForwardAccumulator(x, x + 1) as accumulator:
            y = op(x)
        np.testing.assert_array_equal(accumulator.jvp(y), 2 * X * (X + 1))
        with gradients.override({op: lambda op, g: 5 * gradients.original(op, g)}):
            np.testing.assert_array_equal(gradient(op, X), 10 * X)


def test_without_backward_the_portable_gradient_serves_both_forms():
    op = c_op("stock>product", SOURCE, "product(a, b, out, n)", portable=tf.multiply)
    np.testing.assert_array_equal(gradient(lambda x: op(x, x), X), 2 * X)
    np.testing.assert_array_equal(gradient(lambda x: op(x, X), X[0]), X.sum(0))


def test_it_gets_scalars_and_attributes_and_no_gradient_that_c_lacks():
    op = c_op(
        "stock>term",
        SOURCE,
        "term(n, shift, out, power, x, *scale)",
        {"x": "term_dx(x, *scale, power, upstream, out, n)"},
        attributes={"power": 2, "shift": 0.0},
        portable=lambda x, scale, power, shift: scale * x**power + shift,
    )
    x, scale = tf.Variable(X), tf.Variable(2.0)
    with tf_plugin.portable(), tf.GradientTape() as tape:
        y = op.bind(shift=1.0)(x, scale, power=3)
    np.testing.assert_allclose(y, 2 * X**3 + 1)
    dx, dscale = tape.gradient(y, [x, scale])
    np.testing.assert_allclose(dx, 6 * X**2)
    assert dscale is None


def test_a_surrogate_needs_a_rule_which_then_serves_both_forms():
    op = cube_with(lambda x: x**3, "product(x, upstream, out, n)", surrogate=True)
    np.testing.assert_array_equal(gradient(op, X), X)
    with tf_plugin.portable():
        with pytest.raises(LookupError, match=r"`\.gradient`\. It is a surrogate"):
            gradient(op, X)
        op.gradient(lambda op, upstream: 7 * upstream)
        np.testing.assert_array_equal(gradient(op, X), np.full_like(X, 7))


def test_results_must_be_as_declared():
    results = {
        r"float32 of shape \(2,\)": tf.zeros([2]),
        "float64 of shape": tf.zeros([2, 3], tf.float64),
        "float32 .* and float32": [tf.zeros([2, 3])] * 2,
        "NoneType": None,
    }
    remaining = iter(results.values())
    op = cube_with(lambda x: next(remaining))
    for got in results:
        message = rf"'stock>cube' must return float32 of shape \(2, 3\), .* got {got}"
        with pytest.raises(ValueError, match=message), tf_plugin.portable():
            op(X)
    with pytest.raises(TypeError, match="`portable` must be a function"):
        cube_with(True)


def test_check_compares_the_forms(square_in_stock_ops):
    def verdict(function, *inputs):
        rows = gradients.check(function, *inputs, skip=OTHER_ROWS).rows
        return {row.context: row.verdict for row in rows}.get("portable")

    take = ops.define_take(
        "stock>take",
        portable=lambda x, index: (tf.gather(x, index), tf.math.bincount(index, dtype=tf.int64)),
    )
    assert verdict(take, X, np.int32([1, 1, 0])) == "ok"
    assert verdict(ops.cube, X) is None
    assert "in_c>cube has no portable" in verdict(lambda x: ops.cube(square_in_stock_ops(x)), X)
    assert "one form" in verdict(tf.function(square_in_stock_ops), X)
    for wrong in (square_in_stock_ops, cube_with(lambda x: x * tf.stop_gradient(x * x))):
        with pytest.raises(AssertionError, match=r"portable .* FAILED: above"):
            verdict(wrong, X)
