import pytest

from tests.processes import run_python


@pytest.mark.slow(first=True)
def test_two_replicas_and_other_devices():
    # XLA_CPU stands in for an accelerator: it is a device on which no kernel is registered.
    run_python("-m", "tests.replicas", TF_XLA_FLAGS="--tf_xla_enable_xla_devices")
