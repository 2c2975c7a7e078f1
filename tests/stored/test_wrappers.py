"""What the wrappers of 0.1.0 stored still loads, with the optimizer's state."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.stored import wrappers
from tests.stored.test_stored import skip_if_from_a_later_keras

FOLDER = Path(__file__).parent / "0.1.0-wrappers"


@pytest.mark.parametrize("kind", ["keras", "weights", "weights of keras", "checkpoint"])
@pytest.mark.parametrize("name", wrappers.MODELS)
def test_training_carries_on(name, kind):
    if kind == "keras":
        skip_if_from_a_later_keras(FOLDER / f"{name}.keras")
        model = keras.saving.load_model(FOLDER / f"{name}.keras")
    else:
        model = wrappers.built(name)
    if kind == "checkpoint":
        tf.train.Checkpoint(model=model).read(FOLDER / name).assert_existing_objects_matched()
    elif kind != "keras":
        model.load_weights(
            FOLDER / (f"{name}.weights.h5" if kind == "weights" else f"{name}.keras")
        )
    model.run_eagerly = True
    with np.load(FOLDER / "next_weights.npz") as expected:
        np.testing.assert_allclose(wrappers.after_a_step(model), expected[name], atol=1e-6)
