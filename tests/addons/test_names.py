"""The area loads on first use, and every name of Addons has an answer."""

import importlib
import pkgutil
import re

import keras
import numpy as np
import pytest

from tests.addons import guide
from tests.processes import ROOT, run_python
from tf_plugin import _saved_addons
from tf_plugin import addons as tfa
from tf_plugin.addons._homes import FILES, REPLACEMENTS

ROWS = [(module, *row) for module, rows in REPLACEMENTS.items() for row in rows.items()]
LOAD = """
import sys, keras, numpy as np, tf_plugin

assert "tf_plugin.addons" not in sys.modules
mish = keras.saving.get_registered_object("Addons>mish")
assert keras.saving.get_registered_name(mish) == "Addons>mish"
model = keras.saving.load_model(sys.argv[1])
assert type(model.layers[1]) is tf_plugin.addons.layers.InstanceNormalization
assert type(model.optimizer) is tf_plugin.addons.optimizers.AdamW
x = np.arange(6.0).reshape(1, 3, 2)
model.save(sys.argv[1])
print(model(x).numpy().ravel().tolist())
"""


def test_each_missing_name_raises_its_replacement():
    for module, names, replacement in ROWS:
        for name in names.split():
            with pytest.raises(AttributeError) as caught:
                getattr(getattr(tfa, module), name)
            assert name in str(caught.value)
            assert (replacement or "there is no replacement") in str(caught.value)
    with pytest.raises(AttributeError, match="import tf_plugin"):
        tfa.register_all()
    with pytest.raises(AttributeError, match="has no attribute 'Dense'"):
        tfa.layers.Dense(1)


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("from tf_plugin.addons.layers import MultiHeadAttention", "keras.layers.MultiHead"),
        ("from tf_plugin.addons.losses.metric_learning import pairwise_distance", "no replacement"),
        ("from tf_plugin.addons import rnn", "NASCell"),
        ("from tf_plugin.addons.seq2seq import tile_batch", "tf.repeat"),
        ("import tf_plugin.addons.utils.types", "typing.Any"),
    ],
)
def test_an_import_gives_the_replacement_too(statement, advice):
    with pytest.raises(ImportError, match=advice):
        exec(statement, {})


def test_the_files_of_addons_lead_to_their_modules():
    from tf_plugin.addons.losses.giou_loss import giou_loss

    assert giou_loss is tfa.losses.giou_loss
    assert tfa.metrics.r_square.RSquare is tfa.metrics.RSquare
    for module, files in FILES.items():
        for file in files.split():
            found = importlib.import_module(f"tf_plugin.addons.{module}.{file}")
            assert found is getattr(tfa, module)


def test_the_replacements_exist():
    roots = {"tf": "tensorflow", "tfa": "tf_plugin.addons"}
    text = " ".join(replacement or "" for _, _, replacement in ROWS)
    paths = re.findall(r"`(tfa?|keras|scipy|sklearn|tf_plugin)\.([\w.]+)`", text)
    assert len(paths) > 20
    for root, rest in paths:
        if root == "tf":
            eval(f"tf.{rest}", {"tf": importlib.import_module("tensorflow")})
        else:
            pkgutil.resolve_name(f"{roots.get(root, root)}.{rest}")


def test_the_guide_has_the_table_of_all_names():
    page = (ROOT / "docs/migration.md").read_text()
    assert guide.table() in page, "Paste in the output of `python -m tests.addons.guide`"


def test_each_saved_name_has_a_stand_in_and_then_its_object():
    found = {key: x for key, x in keras.saving.get_custom_objects().items() if "Addons>" in key}
    assert found.keys() == {f"Addons>{name}" for name in _saved_addons.NAMES.split()}
    assert [key for key, x in found.items() if x.__module__ == _saved_addons.__name__] == []


def test_a_file_loads_before_the_area_has(tmp_path):
    first = keras.layers.Dense(2, tfa.activations.mish)
    model = keras.Sequential([keras.Input([3, 2]), first, tfa.layers.InstanceNormalization()])
    model.compile(tfa.optimizers.AdamW(0.1), tfa.losses.pinball_loss)
    model.optimizer.build(model.trainable_weights)
    model.save(path := tmp_path / "model.keras")
    x = np.arange(6.0).reshape(1, 3, 2)
    np.testing.assert_allclose(eval(run_python("-c", LOAD, path).stdout), np.ravel(model(x)), 1e-5)
    np.testing.assert_array_equal(keras.saving.load_model(path)(x), model(x))
