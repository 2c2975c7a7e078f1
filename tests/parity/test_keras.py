"""The Keras objects of `tf_plugin.addons` give the numbers and errors of tensorflow-addons."""

import pytest

from tests.parity import both, keras_cases, name_cases, optimizer_cases
from tf_plugin import addons
from tf_plugin.addons._homes import REPLACEMENTS


@pytest.mark.parametrize("label", keras_cases.CASES)
def test_it_agrees(label):
    both.assert_same(keras_cases, label)


def test_every_name_has_cases():
    covered = keras_cases.NAMES | {f"optimizers.{name}" for name in optimizer_cases.NAMES}
    modules = "activations", "layers", "losses", "metrics", "optimizers"
    names = {f"{module}.{name}" for module in modules for name in getattr(addons, module).__all__}
    assert names - covered <= {"layers.CRF"}  # It is compared beside the functions of `text`.


def test_every_name_of_addons_is_here_or_has_a_row():
    known = {f"{module}.{x}" for module in addons.__all__ for x in getattr(addons, module).__all__}
    for module, rows in REPLACEMENTS.items():
        known |= {f"{module}.{name}" for name in " ".join(rows).split()}
    names = {name for _, _, (name,) in both.theirs(name_cases)["public names"]}
    assert len(names) > 150
    assert names - known == set()
