"""Gives the examples in docstrings the names that every user has, and a folder to write in."""

import os
from pathlib import Path
from typing import Any

import pytest

# What the tests compile stays out of the user's own cache.
os.environ.setdefault("TF_PLUGIN_CACHE", str(Path(__file__).with_name("build") / "cache"))


@pytest.fixture(autouse=True)
def _names_for_examples(request: pytest.FixtureRequest, doctest_namespace: dict[str, Any]) -> None:
    if not isinstance(request.node, pytest.DoctestItem):
        return
    import keras
    import numpy as np
    import tensorflow as tf

    import tf_plugin

    # An example sees these alone, not the private names of the module that it is written in.
    request.node.dtest.globs.clear()
    doctest_namespace.update(keras=keras, np=np, tf=tf, tf_plugin=tf_plugin, __name__="example")
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    keras.utils.set_random_seed(0)
