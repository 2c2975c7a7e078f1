import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.gradients.user_ops import polar, square
from tf_plugin.gradients import binary_threshold, check, custom_op, with_overrides

X = np.float32([0.5, -1.5, 2])
CONTEXTS = {"graph, tape inside", "graph, tape outside", "XLA", "vectorized_map", "SavedModel"}


def check_only(context, *arguments, **options):
    """Checks one context, and finite differences."""
    return check(*arguments, skip=CONTEXTS - {context}, **options)


def verdicts(report, usual=("ok", "skipped: as asked")):
    return {x.context: x.verdict for x in report.rows if x.verdict not in usual}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_right_gradient_passes_and_a_table_is_printed(dtype, capsys):
    x = X.astype(dtype)
    report = check(lambda x, i, y: (tf.gather(tf.sin(x), i) * y[0], x > 0), x, [0, 0, 2], x)
    assert [row.verdict for row in report.rows] == ["ok"] * 6
    assert capsys.readouterr().out == f"{report}\n"


def test_a_keras_model_that_holds_float32():
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [keras.Input([3]), keras.layers.Dense(9, "tanh"), keras.layers.Dense(2)]
    )
    assert verdicts(check(model, X[None])) == {}


def test_a_wrong_rule_fails_unless_declared_a_surrogate():
    with pytest.raises(AssertionError, match=r"finite differences .* 7.1e-01 +FAILED"):
        check(square, X, skip=CONTEXTS)
    slightly = with_overrides(tf.exp, {"Exp": lambda op, g: 1.001 * g * op.outputs[0]})
    with pytest.raises(AssertionError, match=r"finite differences .* FAILED"):
        check(slightly, X, skip=CONTEXTS)
    for report in (
        check(square, X, surrogate=True, skip=CONTEXTS),
        check(binary_threshold, X, 0.25, skip=CONTEXTS),
    ):
        assert verdicts(report) == {"finite differences": "skipped: the gradient is a surrogate"}


def test_finds_the_custom_gradient_that_vectorized_map_drops():
    @tf.custom_gradient
    def doubled(x):
        return tf.identity(x), lambda upstream: 2 * upstream

    with pytest.raises(AssertionError, match=r"vectorized_map .* FAILED"):
        check_only("vectorized_map", doubled, X, surrogate=True)
    report = check_only("graph, tape outside", doubled, X, surrogate=True)
    assert verdicts(report, usual=())["vectorized_map"] == "skipped: as asked"


def test_a_value_that_differs_or_a_context_that_cannot_run_fails():
    unsteady = custom_op("tests>unsteady")(lambda x: x + float(tf.executing_eagerly()))
    with pytest.raises(AssertionError, match=r"tape inside +3.3e-01 +0.0e\+00 +FAILED"):
        check_only("graph, tape inside", unsteady, X)
    with pytest.raises(AssertionError, match=r"XLA .* FAILED: InvalidArgumentError"):
        check_only(
            "XLA", lambda x: tf.math.segment_sum(x, [0, 0, 1]) + tf.strings.to_number("1"), X
        )


def test_a_numpy_op_skips_what_it_cannot_do():
    reason = "skipped: user>polar runs in NumPy"
    assert verdicts(check(polar, X, X + 1)) == {"XLA": reason, "SavedModel": reason}


def test_bad_arguments():
    with pytest.raises(ValueError, match="floating-point input"):
        check(tf.abs, [1])
    with pytest.raises(ValueError, match="floating-point output"):
        check(tf.argmax, X)
    with pytest.raises(ValueError, match="`skip` must be among"):
        check(tf.abs, X, skip=["xla"])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_op_that_rounds_to_float32_inside_is_judged_as_float32(dtype):
    def sine(factor):
        op = custom_op("tests>sine32", numpy=True, shape=lambda x: x)(
            lambda x: np.sin(x.astype(np.float32))
        )
        op.gradient(lambda op, upstream: factor * upstream * tf.cos(op.inputs[0]))
        return op

    right = sine(1.0)
    for function in (right, lambda x: 0.3 * right(x) + x):
        assert check(function, X.astype(dtype), skip=CONTEXTS).rows[-1].verdict == "ok"
    with pytest.raises(AssertionError, match=r"finite differences .* FAILED"):
        check(sine(1.1), X.astype(dtype), skip=CONTEXTS)
