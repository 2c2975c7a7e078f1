"""Compares the image functions that are not geometric with tensorflow-addons."""

import numpy as np
import pytest

from tests.parity import both, filter_cases
from tf_plugin import addons


@pytest.mark.parametrize("label", filter_cases.CASES)
def test_it_agrees(label):
    both.assert_same(filter_cases, label, 1 if label in filter_cases.WITHIN_ONE else None)


@pytest.mark.parametrize("label", filter_cases.WITHIN_ONE)
def test_nearly_all_integers_are_equal(label):
    ((*_, theirs),) = both.theirs(filter_cases)[label]
    assert np.mean(np.ravel(filter_cases.CASES[label](addons)) != theirs) < 0.02
