"""The CRF gives what that of tensorflow-addons does."""

import pytest

from tests.parity import both, crf_cases


@pytest.mark.parametrize("label", crf_cases.CASES)
def test_it_agrees(label):
    both.assert_same(crf_cases, label)
