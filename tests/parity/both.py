"""Runs the same cases under tensorflow-addons, in one child process, and under `tf_plugin.addons`.

A module of cases imports only NumPy, TensorFlow and this file, since it runs in both environments.
It has `CASES`, a dict from a label to a function that takes `tfa` and returns a nest of tensors,
arrays, numbers and strings. A test then reads:

    @pytest.mark.parametrize("label", my_cases.CASES)
    def test_it_agrees(label):
        both.assert_same(my_cases, label)
"""

import functools
import importlib
import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

# For results of each dtype, relative and absolute. Other dtypes must be equal.
TOLERANCES = {"float64": 1e-6, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def signature(value):
    """The names and defaults that can be given by position, for a case to return."""
    if inspect.isclass(value):
        value = functools.partial(value.__init__, None)
    parameters = inspect.signature(getattr(value, "python_function", value)).parameters.values()
    return [f"{p.name}={p.default!r}" for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


def _plain(value):
    """A dtype, a shape and values, in types that any NumPy can unpickle."""
    if value is None or isinstance(value, str):
        return "text", (), [str(value)]
    if isinstance(value, tf.IndexedSlices):
        value = tf.convert_to_tensor(value)
    array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    values = array.astype(np.float64) if array.dtype.name in TOLERANCES else array
    return array.dtype.name, array.shape, values.ravel().tolist()


def outcome(case, tfa):
    """The error's type and text, or the list of results."""
    try:
        return [_plain(value) for value in tf.nest.flatten(case(tfa))]
    except Exception as error:
        return type(error).__name__, str(error)[-600:]


@functools.cache
def theirs(cases):
    """The outcome of each case under tensorflow-addons. Without that, it skips the test."""
    import pytest

    if "ADDONS_PYTHON" not in os.environ:
        pytest.skip("needs tensorflow-addons; run `make parity`")
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "record")
        command = [os.environ["ADDONS_PYTHON"], "-m", __name__, cases.__name__, record]
        subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
        return pickle.loads(record.read_bytes())


def assert_same(cases, label, tolerance=None):
    """Both give the same dtypes, shapes and values.

    If the label starts with "refused", both raise the same type of error instead.
    """
    from tf_plugin import addons

    expected = theirs(cases)[label]
    actual = outcome(cases.CASES[label], addons)
    if label.startswith("refused"):
        assert isinstance(expected, tuple), "Addons accepts it"
        assert actual[0] == expected[0], f"{actual}, but Addons: {expected}"
        return
    assert isinstance(expected, list), f"Addons raises {expected}"
    assert isinstance(actual, list), actual
    assert [x[:2] for x in actual] == [x[:2] for x in expected]
    for place, ((dtype, _, ours), (_, _, wanted)) in enumerate(zip(actual, expected, strict=True)):
        if dtype in TOLERANCES or (tolerance and "int" in dtype):
            bound = tolerance or TOLERANCES[dtype]
            relative = bound if dtype in TOLERANCES else 0
            np.testing.assert_allclose(ours, wanted, relative, bound, err_msg=f"Result {place}")
        else:
            assert ours == wanted, f"Result {place}"


if __name__ == "__main__":
    import tensorflow_addons

    found = importlib.import_module(sys.argv[1]).CASES
    outcomes = {label: outcome(case, tensorflow_addons) for label, case in found.items()}
    Path(sys.argv[2]).write_bytes(pickle.dumps(outcomes))
