"""Every op gives the expected values in every way that TensorFlow can run it."""

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.contract.rows import FOR_EACH_OP, ROWS
from tests.graphs import op_types
from tests.processes import ROOT, run_python
from tf_plugin._native import DECLARED, libraries

every_row = pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
STATELESS = {name: row for name, row in ROWS.items() if not row.stateful}
PORTABLE = {name: row for name, row in STATELESS.items() if not row.only_on_the_host}
LOOPING = {name: row for name, row in STATELESS.items() if row.loops}
VECTORIZED = {name: row for name, row in STATELESS.items() if not row.loops}


def traced(row, function=None, **options):
    function = function or row.make()
    return tf.function(lambda *x: function(*x), input_signature=row.signature(), **options)


@pytest.fixture
def form(form, row):
    if form == "portable" and row.only_on_the_host:
        pytest.skip("it has no portable form")
    return form


def test_every_op_has_a_row():
    assert set(DECLARED) == set(tf_plugin.raw_ops.__all__)
    # An op on strings has no other form, so tests/trees/test_decode.py has its few settings.
    on_numbers = {name for name, op in DECLARED.items() if not op.reads_text}
    assert {op for row in ROWS.values() for op in (row.op, *row.further_ops)} == on_numbers


@every_row
def test_eager(row, form):
    row.check(row.make()(*map(tf.constant, row.inputs)))


@every_row
def test_graph_with_unknown_dimensions(row, form):
    function = traced(row)
    row.check(function(*row.inputs))
    plugin_ops = set(op_types(function)) & set(tf_plugin.raw_ops.__all__)
    assert {row.op, *row.further_ops} <= plugin_ops if form == "native" else not plugin_ops


@every_row
def test_jit_compile(row):
    function = traced(row, jit_compile=True)
    row.check(function(*row.inputs))
    code = function.experimental_get_compiler_ir(*map(tf.constant, row.inputs))("hlo")
    assert ("tf_plugin_kernel" in code) != row.xla_fuses


@pytest.mark.parametrize("name", sorted(ROWS.keys() - STATELESS.keys()))
@pytest.mark.slow
def test_the_portable_form_of_a_step_compiles(name):
    row = ROWS[name]
    with tf_plugin.portable():
        function = traced(row, jit_compile=True)
        row.check(function(*row.inputs))
        assert row.op not in op_types(function)


@pytest.mark.parametrize("row", PORTABLE.values(), ids=PORTABLE)
@pytest.mark.slow
def test_a_graph_traced_without_xla_compiles_for_any_device(row, as_off_the_cpu):
    graph = traced(row).get_concrete_function()
    compiled = tf.function(lambda *x: graph(*x), jit_compile=True)
    inputs = [tf.constant(x) for x in row.inputs]
    assert row.op in op_types(compiled, *inputs)
    row.check(compiled(*inputs))


def share_of_inputs(row):
    """Deals out the inputs of an op among its rows, so that each input and each row has a turn."""
    rows = [each for each in ROWS.values() if each.op == row.op]
    place = [each is row for each in rows].index(True)
    return range(place % len(row.inputs), len(row.inputs), len(rows))


@pytest.mark.parametrize("row", VECTORIZED.values(), ids=VECTORIZED)
@pytest.mark.slow
def test_vectorized_map_has_no_loop_whichever_input_varies(row, form):
    function = row.make()
    for varying in range(len(row.inputs)) if form == "native" else share_of_inputs(row):
        value = row.inputs[varying]

        def call(x, varying=varying):
            inputs = [x if i == varying else tf.constant(y) for i, y in enumerate(row.inputs)]
            return function(*inputs)

        other = np.asarray(
            value + np.ones_like(value) / 8 if value.dtype.kind == "f" else value // 2
        )
        mapped = tf.function(
            lambda x, call=call: tf.vectorized_map(call, x, fallback_to_while_loop=False)
        )
        stacked = tf.stack([other, value])
        first, second = mapped(stacked)
        row.check(second)
        np.testing.assert_allclose(first, call(tf.constant(other)), rtol=1e-5, atol=row.tolerance)
        if form == "native" or not row.has_own_loop:
            assert not {"While", "StatelessWhile"} & set(op_types(mapped, stacked))


@pytest.mark.parametrize("row", LOOPING.values(), ids=LOOPING)
def test_vectorized_map_by_a_loop(row):
    function = row.make()
    first, second = tf.vectorized_map(
        lambda x: function(*x), [tf.stack([x, x]) for x in row.inputs]
    )
    row.check(first)
    row.check(second)


@pytest.mark.parametrize("row", FOR_EACH_OP.values(), ids=FOR_EACH_OP)
def test_tf_data(row):
    function = row.make()
    dataset = tf.data.Dataset.from_tensors(row.inputs).repeat(2).map(lambda *x: function(*x))
    first, second = dataset
    row.check(first)
    row.check(second)


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    made = {name: row.make() for name, row in ROWS.items()}
    root = tf.Module()
    root.state = [function for function in made.values() if isinstance(function, tf.Module)]
    root.functions = {name: traced(row, made[name]) for name, row in ROWS.items()}
    root.inputs = {name: [tf.Variable(x) for x in row.inputs] for name, row in ROWS.items()}
    folder = tmp_path_factory.mktemp("saved_model")
    tf.saved_model.save(root, folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", libraries.supported_instruction_sets)
def test_saved_model_in_a_new_process_on_one_and_two_threads(
    saved_model, instruction_set, tmp_path
):
    results = []
    for threads in (1, 2) if instruction_set == libraries.instruction_set else (2,):
        output = tmp_path / f"{threads}.npz"
        arguments = "-m", "tests.contract.load_and_run", saved_model, threads, output
        run_python(*arguments, TF_PLUGIN_SIMD=instruction_set)
        with np.load(output) as archive:
            results.append(dict(archive))
    assert results[0]["instruction_set"] == instruction_set
    first, *others = results
    for name, row in ROWS.items():
        row.check(first[name])
        for other in others:
            np.testing.assert_array_equal(first[name], other[name], err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "instruction_set", sorted({*libraries.supported_instruction_sets} - {libraries.instruction_set})
)
def test_kernel_tests_pass_on_the_other_instruction_sets(instruction_set):
    selection = "-m", "kernel", "-k", "not portable", "-q", "-p", "no:cacheprovider"
    files = [
        path for path in ROOT.glob("tests/*/test_*.py") if "mark." + "kernel" in path.read_text()
    ]
    run_python("-m", "pytest", *files, *selection, TF_PLUGIN_SIMD=instruction_set)
