"""Compares with tensorflow-addons, which runs in an environment of its own."""

import functools
import os
import pickle
import subprocess

import numpy as np
import pytest

from tests.parity import cases
from tests.processes import ROOT
from tf_plugin import image

FIND = functools.partial(getattr, image)


@pytest.fixture(scope="module")
def addons(tmp_path_factory):
    if "ADDONS_PYTHON" not in os.environ:
        pytest.skip("needs tensorflow-addons; run `make parity`")
    record = tmp_path_factory.mktemp("parity") / "addons.pickle"
    subprocess.run([os.environ["ADDONS_PYTHON"], cases.__file__, record], check=True)
    return pickle.loads(record.read_bytes())


def test_signatures(addons):
    assert {name: cases.describe(FIND(name)) for name in cases.NAMES} == addons["signatures"]


def disagreement(case, ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        return None if ours == theirs else (str(ours)[:30], str(theirs)[:30])
    for (dtype, actual), (their_dtype, expected) in zip(ours, theirs, strict=True):
        if dtype != their_dtype or np.shape(actual) != np.shape(expected):
            return dtype, their_dtype, np.shape(actual), np.shape(expected)
        blended = any(isinstance(a, str) and a == "BILINEAR" for a in case[1])
        if "int" in dtype:
            tolerance = int(blended)  # Truncation can fall either way.
        else:
            tolerance = 2e-3 if dtype == "float16" or case[0] == "sparse_image_warp" else 2e-5
        if not np.allclose(actual, expected, rtol=1e-6, atol=tolerance, equal_nan=True):
            return np.abs(np.subtract(actual, expected)).max()
    return None


def test_results_and_error_types(addons):
    found = {
        (index, case[0]): disagreement(case, cases.outcome(FIND, case), theirs)
        for index, (case, theirs) in enumerate(zip(cases.SAME, addons["same"], strict=True))
    }
    disagreements = {key: value for key, value in found.items() if value is not None}
    assert not disagreements, "\n".join(map(str, disagreements.items()))


def test_deliberate_differences_differ(addons):
    for key, case in cases.DIFFERENT.items():
        ours, theirs = cases.outcome(FIND, case), addons["different"][key]
        # This case is about the last digit, which `disagreement` forgives.
        exact = key == "float64 and wide integers"
        assert ours != theirs if exact else disagreement(case, ours, theirs), key


def test_deliberate_differences_are_documented():
    page = (ROOT / "docs/migration.md").read_text()
    assert [key for key in cases.DIFFERENT if key not in page] == []
