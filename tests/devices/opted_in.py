"""The CUDA kernels inside TensorFlow, emulated on the stand-in. test_devices.py runs this file."""

import numpy as np
import pytest
import tensorflow as tf

from tests.contract import calls
from tests.cuda.emulator import emulator
from tests.devices import stand_in
from tests.devices.placement import forward_and_backward, image_model, turn
from tests.devices.workloads import PHOTOS
from tests.graphs import op_types
from tests.optimizers import raw, reference
from tf_plugin import _native, optimizers
from tf_plugin._cli import main
from tf_plugin._cli.info import forms, probes


def test_fit_takes_one_launch_for_all_variables():
    model, x, y = image_model()
    model.compile(optimizers.PSGLD(1e-3, data_size=100), "mse", jit_compile=False)
    model.optimizer.build(model.trainable_weights)  # Or the step would be traced twice.
    batches = tf.data.Dataset.from_tensors((x, y))
    stand_in.assert_stays_on_device(lambda: model.fit(batches, shuffle=False, verbose=0))
    emulator().take_launch_count()
    model.optimizer.apply([tf.ones(v.shape) for v in model.trainable_variables])
    assert emulator().take_launch_count() == 1


def test_a_step_leaves_an_earlier_read_as_it_was():
    weights, mean_square = tf.Variable(tf.ones([9])), tf.Variable(tf.zeros([9]))
    earlier = weights.read_value()
    raw.apply([weights], [mean_square], [tf.zeros([9])])
    assert earlier.numpy().tolist() == [1] * 9
    np.testing.assert_allclose(weights, 1 + reference.noise(0, 0, 0, 9), atol=1e-6)


@pytest.mark.parametrize("fault", [{"learning_rate": np.nan}, {"grad": [[1.0], [1.0, 2.0]]}])
def test_a_bad_step_changes_nothing(fault):
    variables = [tf.Variable([1.0]) for _ in range(4)]
    with pytest.raises(tf.errors.InvalidArgumentError, match=next(iter(fault))):
        raw.apply(variables[:2], variables[2:], [[1.0], [1.0]], **fault)
    assert [variable.numpy()[0] for variable in variables] == [1] * 4


@pytest.mark.skipif(_native.libraries.instruction_set == "baseline", reason="SSE2 has no FMA")
@pytest.mark.parametrize(
    "name", ["ApplySGLD", "ApplyPSGLD", "ApplySGHMC", "ProjectiveWarp", "Resample"]
)
def test_the_bits_are_those_of_the_cpu_kernel(name):
    with tf.device("CPU:0"):
        expected = calls.call(name, calls.valid_calls()[name])
    emulator().take_launch_count()
    found = calls.call(name, calls.valid_calls()[name])
    assert emulator().take_launch_count() == 1
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b)


def test_an_empty_upstream_gives_zeros():
    arguments = calls.valid_calls()["ProjectiveWarpGrad"] | {"upstream": tf.zeros([2, 0, 4, 3])}
    (found,) = calls.call("ProjectiveWarpGrad", arguments)
    np.testing.assert_array_equal(found, np.zeros((2, 4, 5, 3)))


def test_op_determinism_keeps_atomic_additions_out():
    from tensorflow.python.framework import config

    def count():
        return op_types(forward_and_backward(turn), PHOTOS).count("ProjectiveWarpGrad")

    usual = count()
    config.enable_op_determinism()
    try:
        assert _native.determinism_required()
        assert count() == usual - 1
        with pytest.raises(tf.errors.UnimplementedError, match="not deterministic"):
            calls.call("ProjectiveWarpGrad", calls.valid_calls()["ProjectiveWarpGrad"])
    finally:
        config.disable_op_determinism()


def test_info_checks_every_form(capsys, monkeypatch):
    # Opting in changes nothing for the others, which tests/package/test_cli.py checks.
    with_kernels = [probe for probe in probes.probes() if _native.use_native(probe.op_type)]
    monkeypatch.setattr(forms, "probes", lambda: with_kernels)
    # placement.py checks the portable forms, so all but the first probe take only their kernel.
    forms_of = forms._forms_of
    monkeypatch.setattr(
        forms, "_forms_of", lambda x: list(forms_of(x))[0 if x is with_kernels[0] else -1 :]
    )
    assert main(["info", "--check"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "ApplyPSGLD CUDA kernel portable" in lines
    assert "SparseApplyPSGLD portable portable" in lines
    for form in ("CUDA kernel on STAND_IN:1", "portable on STAND_IN:0"):
        assert any(line.startswith(f"bilinear warp {form} ok") for line in lines)
    assert sum("CUDA kernel on STAND_IN:1 ok" in line for line in lines) == len(with_kernels)


def test_the_check_fails_where_a_form_is_wrong(capsys, monkeypatch):
    stock = _native.DECLARED["ProjectiveWarp"].native

    def wrong_off_the_cpu(*inputs, **attributes):
        return stock(*inputs, **attributes) * (1 if _native.target_device_type() == "CPU" else 1.01)

    monkeypatch.setattr(_native.DECLARED["ProjectiveWarp"], "native", wrong_off_the_cpu)
    monkeypatch.setattr(forms, "probes", lambda: probes.probes()[:1])
    assert main(["info", "--check"]) == 1
    failed = [line for line in capsys.readouterr().out.splitlines() if " FAILED " in line]
    assert len(failed) == 2
    assert all("CUDA kernel" in line for line in failed)
