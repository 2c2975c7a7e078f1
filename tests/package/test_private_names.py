"""The lists of private names and of patches are true, and a missing name breaks one feature."""

import pickle
import pkgutil
import re

import keras
import pytest
from packaging.specifiers import SpecifierSet

from tests.package import private_attributes
from tests.processes import ROOT, run_python
from tf_plugin import trees
from tf_plugin._tf import patches, private

SOURCE = "\n".join(path.read_text() for path in (ROOT / "tf_plugin").rglob("*.py"))

WITHOUT_KERAS_NAMES = """
import keras, pytest, tensorflow as tf
from keras.src.activations import activations

del activations.ReLU
import tf_plugin

loaded = vars(tf_plugin._tf.private)
assert not [x for x in loaded if loaded["PRIVATE_NAMES"].get(x, "").startswith("keras")]
with pytest.raises(ImportError, match="needs the private name .keras_activations.ReLU.*Keras 3"):
    tf_plugin.gradients.guided_backprop(tf.nn.relu)(1.0)
assert tf_plugin.gradients.with_overrides(tf.exp, {})(0.0) == 1
"""


def test_every_private_name_exists_and_is_used():
    for name in private.PRIVATE_NAMES:
        getattr(private, name)  # This raises if the name is gone.
        assert re.search(rf'(private\.|"){name}\b[^"]', SOURCE), name


def listed_attributes():
    """The owner, the name, and the releases of Keras that have it, if not all do."""
    text = (ROOT / "tf_plugin/_tf/private_attributes.txt").read_text()
    return re.findall(r"(?m)^([\w.]+)\.(\w+)(?: +keras(\S+))?$", text)


def test_the_listed_attributes_are_those_in_use():
    listed, mentioned = listed_attributes(), private_attributes.mentioned()
    unlisted = private_attributes.in_use() - {name for _, name, _ in listed}
    changes = [f"+ <its class or module>.{name}" for name in sorted(unlisted)]
    changes += [f"- {owner}.{name}" for owner, name, _ in listed if name not in mentioned]
    assert not changes, "\n".join(["Change tf_plugin/_tf/private_attributes.txt:", *changes])


def test_every_listed_attribute_exists():
    absent = [
        f"{owner}.{name}"
        for owner, name, releases in listed_attributes()
        if SpecifierSet(releases).contains(keras.__version__)
        and name not in private_attributes.defined_by(pkgutil.resolve_name(owner))
    ]
    assert not absent, "\n".join(absent)


@pytest.mark.slow
def test_a_name_that_keras_has_moved_breaks_only_its_feature():
    run_python("-c", WITHOUT_KERAS_NAMES)


def test_only_listed_sites_can_be_patched():
    with pytest.raises(ValueError, match="not listed"):
        patches.Patch("keras.Model.fit", lambda stock: stock)
    assert not re.search(r"(?m)^\s*(private|keras|tf)\.[\w.]+ = ", SOURCE)


def test_pickles_that_name_a_released_module_load():
    forest = trees.parse("(a (b c))")
    stored = pickle.dumps(forest, 0).replace(b"trees._data._forest", b"trees._forest")
    assert b"trees._forest" in stored
    assert pickle.loads(stored).parents.tolist() == [-1, 0]
