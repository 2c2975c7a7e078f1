"""The Keras objects of `tf_plugin.addons` give the numbers and errors of tensorflow-addons."""

import pytest

from tests.parity import both, keras_cases, optimizer_cases
from tf_plugin import addons


@pytest.mark.parametrize("label", keras_cases.CASES)
def test_it_agrees(label):
    both.assert_same(keras_cases, label)


def test_every_name_has_cases():
    covered = keras_cases.NAMES | {f"optimizers.{name}" for name in optimizer_cases.NAMES}
    modules = "activations", "layers", "losses", "metrics", "optimizers"
    names = {f"{module}.{name}" for module in modules for name in getattr(addons, module).__all__}
    assert names - covered <= {"layers.CRF"}  # It is compared beside the functions of `text`.
