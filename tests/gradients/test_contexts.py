"""A test for each cell of the table in docs/gradients.md."""

import contextlib
import re
import tempfile

import numpy as np
import pytest
import tensorflow as tf

from tests.gradients import contexts
from tests.gradients.contexts import CONTEXTS
from tests.processes import ROOT
from tf_plugin.gradients import custom_op, original, override, with_overrides

pytestmark = pytest.mark.filterwarnings("error:The rule")

X = tf.constant([-1.0, 2.0])
EXPECTED = [-10, 20]


def ten_x(op, upstream):
    return 10 * op.inputs[0] * upstream


@custom_op("tests>floor")
def floor(x):
    return tf.floor(x)


@custom_op("tests>numpy_floor", numpy=True, shape=lambda x: x)
def numpy_floor(x):
    return np.floor(x)


floor.gradient(ten_x)
numpy_floor.gradient(ten_x)


def pretraced():
    traced = contexts.traced(lambda x: tf.floor(x)).get_concrete_function(tf.TensorSpec([None]))
    return with_overrides(traced, {"Floor": ten_x})


def compare(op, upstream):
    return 10 * op.inputs[0] * upstream, None


COLUMNS = {
    "override": [
        lambda: (override({"Floor": ten_x}), tf.floor),
        lambda: (override({"Greater": compare}), lambda x: tf.cast(x > 0, x.dtype)),
    ],
    "with_overrides": [lambda: (contextlib.nullcontext(), pretraced())],
    "custom_op": [lambda: (contextlib.nullcontext(), floor)],
    "NumPy op": [lambda: (contextlib.nullcontext(), numpy_floor)],
}
MAKERS = [make for makers in COLUMNS.values() for make in makers]
TABLE = {
    cells[0]: cells[1:]
    for line in (ROOT / "docs/gradients.md").read_text().splitlines()
    if len(cells := re.split(r" ?\| ?", line)[1:-1]) == 5 and cells[1] in ("Yes", "Warns")
}


def test_the_table_has_every_context():
    assert list(TABLE) == list(CONTEXTS)


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.slow
def test_cell(context, column):
    """A row has several ways to run, and the columns take them in turn."""
    cell, runs = TABLE[context][list(COLUMNS).index(column)], CONTEXTS[context]
    for make in COLUMNS[column]:
        run, (scope, function) = runs[MAKERS.index(make) % len(runs)], make()
        if cell == "Yes":
            with scope:
                np.testing.assert_allclose(run(function, X), EXPECTED)
        elif cell == "Warns":
            with pytest.warns(UserWarning, match=r"with_overrides\(loaded, {}\)"), scope:
                np.testing.assert_allclose(run(function, X), EXPECTED)
        else:
            with pytest.raises(ValueError, match="runs in NumPy"), scope:
                run(function, X)


WRAPPERS = [contexts.nested, contexts.in_cond, contexts.in_case, contexts.in_loop]


@pytest.mark.parametrize("wrap", [*WRAPPERS, lambda f: tf.function(f, jit_compile=True)])
def test_reaches_inside_what_was_traced_and_differentiated_before(wrap):
    inner = wrap(tf.nn.relu)
    traced = contexts.traced(lambda x: inner(x)).get_concrete_function(X)
    assert contexts.gradient(traced, X).numpy().tolist() == [0, 1]
    overridden = with_overrides(traced, {"Relu": ten_x})
    for run in (contexts.gradient, contexts.inside(lambda f: f)):
        np.testing.assert_allclose(run(overridden, X), EXPECTED)
        assert run(traced, X).numpy().tolist() == [0, 1]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_rewritten_function_compiles(wrap):
    """It needs its own trace, since XLA refuses any `cond` that was differentiated without XLA."""
    overridden = with_overrides(wrap(tf.nn.relu).get_concrete_function(X), {"Relu": ten_x})
    compiled = contexts.inside(lambda f: f, jit_compile=True)
    np.testing.assert_allclose(compiled(overridden, X), EXPECTED)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_reaches_inside_a_loaded_saved_model(wrap):
    loaded = contexts.reloaded(wrap(tf.nn.relu), X)
    np.testing.assert_allclose(
        contexts.gradient(with_overrides(loaded, {"Relu": ten_x}).f, X), EXPECTED
    )
    with override({"Relu": ten_x}):
        np.testing.assert_allclose(contexts.gradient(loaded.f, X), EXPECTED)
    assert contexts.gradient(loaded.f, X).numpy().tolist() == [0, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [contexts.in_cond, contexts.in_loop])
def test_a_rule_that_reads_only_the_upstream_exports_from_control_flow(wrap):
    with override({"Floor": lambda op, upstream: 10 * upstream}):
        loaded = contexts.reloaded(wrap(tf.floor), X)
    assert contexts.gradient(loaded.f, X).numpy().tolist() == [10, 10]


def test_a_rule_for_a_variables_handle_refuses_export():
    table = tf.Variable([1.0])
    module = tf.Module()
    module.table, module.f = table, tf.function(lambda: tf.gather(table, [0]), input_signature=[])
    with (
        pytest.raises(ValueError, match="Error when tracing gradients") as raised,
        override({"ResourceGather": original}),
        tempfile.TemporaryDirectory() as folder,
    ):
        tf.saved_model.save(module, folder)
    assert "takes a variable's handle" in str(raised.value.__cause__)


@pytest.mark.parametrize(
    "context", [x for x in CONTEXTS if "Export" not in x and "Session" not in x]
)
def test_a_rule_may_read_a_variable_and_a_large_constant(context):
    gain, table = tf.Variable(3.0), tf.fill([1000], 10.0)

    def rule(op, upstream):
        return upstream * gain * table[0]

    for run in CONTEXTS[context]:
        with override({"Floor": rule}):
            np.testing.assert_allclose(run(tf.floor, X), [30, 30])


@pytest.mark.parametrize("place", [contexts.inside, contexts.outside])
def test_a_rule_may_read_a_variable_in_nested_control_flow(place):
    gain = tf.Variable(3.0)

    def branch(x):
        return tf.cond(
            x[0] < 0, lambda: tf.cond(x[1] > 0, lambda: tf.floor(x), lambda: x), lambda: x
        )

    with override({"Floor": lambda op, upstream: upstream * gain}):
        np.testing.assert_allclose(place(contexts.in_loop)(branch, X), [3, 3])
