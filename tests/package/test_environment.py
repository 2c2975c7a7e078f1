"""Where Keras is not Keras 3 on TensorFlow, layers say so and the rest works."""

import keras
import pytest

from tests.package.layer_calls import calls
from tests.processes import run_python
from tf_plugin import image, trees


@pytest.mark.slow
def test_legacy_keras():
    result = run_python("-m", "tests.package.under_legacy_keras", TF_USE_LEGACY_KERAS="1")
    assert "ChildSumTreeLSTM is refused" in result.stdout


def test_another_backend(monkeypatch):
    # Every other backend needs a large package, so only its name is given.
    layers = list(calls())
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    for layer, function, arrays in layers:
        symbols = [keras.KerasTensor(array.shape, array.dtype) for array in arrays]
        for inputs in (arrays, symbols):
            with pytest.raises(RuntimeError, match=f"{type(layer).__name__} needs.*'jax'.*BACKEND"):
                function(*inputs)
    assert trees.Vocabulary.count(["a"]).encode(["a", "b"]).tolist() == [2, 1]
    assert image.translate([[1, 2]], [1, 0]).numpy().tolist() == [[0, 1]]
