import contextlib
import gc
import logging
import os
import random
import re

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Each core has a test process already, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tracing makes many objects, and each full collection walks all of TensorFlow's.
gc.set_threshold(100_000, 20, 100)


def pytest_collection_modifyitems(items):
    """A long test that starts late would leave the other cores idle at the end."""
    items.sort(key=lambda item: not any(x.kwargs.get("first") for x in item.iter_markers("slow")))


@pytest.fixture(autouse=True, scope="session")
def less_bookkeeping():
    """No collection walks what was imported, and no op walks pytest's stack to note its origin."""
    from tensorflow.python.autograph.pyct import inspect_utils
    from tensorflow.python.util import tf_stack

    gc.freeze()
    origin = tf_stack.extract_stack()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf_stack, "extract_stack", lambda stacklevel=1: origin)
        # For each function, this searches all modules and reads its file again.
        patch.setattr(inspect_utils, "_fix_linecache_record", lambda function: None)
        yield


@pytest.fixture(autouse=True)
def seeded():
    """Keras draws the seeds of its initialisers and random layers from here.

    Prefer this to `keras.utils.set_random_seed`, after which TensorFlow makes every kernel again.
    """
    random.seed(0)


@pytest.fixture(autouse=True)
def autograph_converts_the_package(caplog):
    """It cannot convert `:=`, and tells the user so at length. Use `do_not_convert` above it."""
    logger = logging.getLogger("tensorflow")
    logger.addHandler(caplog.handler)
    yield
    logger.removeHandler(caplog.handler)
    messages = [record.getMessage() for record in caplog.get_records("call")]
    assert not [
        message for message in messages if re.search("(?s)<function (?!test_).*NamedExpr", message)
    ]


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
