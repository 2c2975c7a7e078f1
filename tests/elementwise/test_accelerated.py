"""`accelerate` never takes ops away from a backend."""

import keras
import numpy as np
import pytest

from tests.elementwise.libraries import build, take
from tf_plugin import accelerate
from tf_plugin.elementwise import Backend, fuse

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


@pytest.mark.parametrize("wrapper_too", [False, True])
def test_a_device_gets_the_same_work(wrapper_too):
    library = build("tests/elementwise/device.c")
    layers = [keras.layers.GRU(4), keras.layers.Dense(8, "tanh")]
    model = keras.Sequential([keras.Input([3, 4]), *layers])
    fused, expected = fuse(model, Backend.load(library)), model(X)

    def launches():
        take(library, "launches")
        fused.predict_function = None
        for run in (fused, fused.predict_on_batch):
            np.testing.assert_allclose(run(X), expected, atol=1e-5)
        return take(library, "launches"), fused.explain().launches

    before = launches()
    accelerate(fused if wrapper_too else model)
    assert launches() == before > (0, 0)
