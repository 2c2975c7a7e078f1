import contextlib
import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(params=["native", "portable"])
def form(request):
    """Runs the test once with each form of the ops."""
    import tf_plugin

    with tf_plugin.portable() if request.param == "portable" else contextlib.nullcontext():
        yield request.param


@pytest.fixture
def as_off_the_cpu(monkeypatch):
    """Makes XLA lower native ops as it does for other devices: through their portable forms."""
    from tf_plugin._native import lowering

    monkeypatch.setattr(lowering, "_on_cpu", lambda node: False)
