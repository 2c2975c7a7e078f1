"""The contract's column for a machine with an accelerator. test_devices.py runs this file."""

import contextlib

import pytest
import tensorflow as tf

import tf_plugin
from tests.contract.rows import FOR_EACH_OP, ROWS
from tests.contract.test_contract import traced
from tests.cuda.emulator import emulator
from tests.devices import stand_in
from tests.graphs import op_types

ON_DEVICES = {name: row for name, row in ROWS.items() if not row.only_on_the_host}
WITH_CUDA_KERNEL = {
    *("ProjectiveWarp", "ProjectiveWarpGrad", "Resample", "ResampleGrad"),
    *("ApplySGLD", "ApplyPSGLD", "ApplySGHMC"),
}
# test_contract.py traces the portable form of every row. Here, one row of each op is traced, and
# so is the row whose options bring in a loop.
RUNS = [(name, "eager") for name in ON_DEVICES]
RUNS += [(name, "graph") for name, x in ON_DEVICES.items() if name in FOR_EACH_OP or x.has_own_loop]
# `native_allowed` rules out every native op at once. These reach it by their different ways.
UNDER_XLA = [
    *(name for name, row in FOR_EACH_OP.items() if row.op in WITH_CUDA_KERNEL),
    *("sgld_lazy", "fused_update", "fused", "tree_schedule", "crf_decode", "median_filter"),
]


@pytest.fixture
def row(name):
    return ROWS[name]


@pytest.fixture
def opted_in(row, request):
    given = request.config.getoption("--cuda-kernels")
    if given and (row.op not in WITH_CUDA_KERNEL or "antialiased" in request.node.name):
        pytest.skip("opting in changes nothing for this op")
    return given


@pytest.mark.parametrize(("name", "way"), RUNS)
def test_data_stays_on_the_device(name, row, way, opted_in):
    # The rows take turns in a device's scope, since one rule places every op.
    in_a_scope = way == "graph" and list(ROWS).index(name) % 2
    with tf.device(stand_in.DEVICE) if in_a_scope else contextlib.nullcontext():
        function = row.make() if way == "eager" else traced(row)
        inputs = list(map(tf.identity, row.inputs))
        # Eagerly, a lazy step sorts its indices on the host.
        indices = len(inputs[-1]) if row.op.startswith(("Tree", "Sparse")) else 0
        emulator().take_launch_count()
        result = stand_in.assert_stays_on_device(function, *inputs, indices=indices)
    row.check(result)
    assert result.device.endswith(stand_in.DEVICE) or result.dtype == tf.int32
    assert (emulator().take_launch_count() > 0) == opted_in


@pytest.mark.parametrize("name", UNDER_XLA)
def test_a_trace_for_xla_has_only_stock_ops(row, opted_in):
    assert not set(op_types(traced(row, jit_compile=True))) & set(tf_plugin.raw_ops.__all__)


@pytest.mark.parametrize("name", [name for name, row in FOR_EACH_OP.items() if not row.stateful])
def test_tf_data_keeps_the_native_op(row, opted_in):
    function = row.make()
    dataset = tf.data.Dataset.from_tensors(row.inputs).map(lambda *x: function(*x))
    graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
    assert row.op in {node.op for called in graph.library.function for node in called.node_def}
    row.check(next(iter(dataset)))


@pytest.mark.parametrize("scope", [False, True])
@pytest.mark.parametrize("name", ["c_function"])
def test_a_c_function_runs_on_the_host_and_refuses_xla(row, scope, opted_in):
    with tf.device(stand_in.DEVICE) if scope else contextlib.nullcontext():
        for function in (row.make(), traced(row)):
            row.check(function(*map(tf.identity, row.inputs)))
        with pytest.raises(ValueError, match="use `jit_compile=False`"):
            traced(row, jit_compile=True).get_concrete_function()
    assert not row.make().layer().supports_jit
