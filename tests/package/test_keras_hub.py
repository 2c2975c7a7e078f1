"""Wrapped and accelerated keras-hub tasks fine-tune as plain ones. `make test-keras` runs it."""

import importlib.util

import keras
import numpy as np
import pytest

from tf_plugin import accelerate, elementwise, explain, gradients, optimizers

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("keras_hub"), reason="`make test-keras` runs this test"
)

_random = np.random.default_rng(0)
X = {
    "token_ids": _random.integers(1, 30, (12, 6)),
    "padding_mask": np.arange(6) < _random.integers(2, 7, (12, 1)),
}
Y = _random.integers(0, 2, 12)


def fine_tuned(wrap, wrap_optimizer=lambda optimizer: optimizer):
    import keras_hub

    keras.utils.set_random_seed(0)
    backbone = keras_hub.models.DistilBertBackbone(30, 1, 2, 8, 16, max_sequence_length=6)
    task = wrap(keras_hub.models.DistilBertTextClassifier(backbone, 2, preprocessor=None))
    task.compile(wrap_optimizer(keras.optimizers.AdamW(0.01, epsilon=1e-4)), jit_compile=False)
    options = {"batch_size": 5, "verbose": 0}
    history = task.fit(X, Y, validation_data=(X, Y), epochs=2, shuffle=False, **options).history
    return task, [*history.values(), task.predict(X, **options), *task.get_weights()]


@pytest.fixture(scope="module")
def expected():
    return fine_tuned(lambda task: task)[1]


@pytest.mark.parametrize(
    "wrap", [elementwise.fuse, lambda task: gradients.with_overrides(task, {})]
)
def test_a_task_is_fine_tuned_with_validation(wrap, expected):
    task, actual = fine_tuned(wrap, optimizers.fuse)
    assert "not fused" not in task.optimizer.explain()
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)


def attention_row(task, targets):
    (row,) = [row for row in explain(task, X, targets).rows if "Attention" in row.kind]
    return row.accelerated, row.total


def test_an_accelerated_classifier_is_fine_tuned(expected):
    task, actual = fine_tuned(accelerate)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
    assert attention_row(task, Y) == (1, 1)


def test_an_accelerated_language_model_is_fine_tuned():
    import keras_hub

    losses = []
    for enabled in (False, True):
        keras.utils.set_random_seed(0)
        backbone = keras_hub.models.GPT2Backbone(30, 1, 2, 8, 16, max_sequence_length=6)
        task = accelerate(keras_hub.models.GPT2CausalLM(backbone), enabled)
        task.compile(keras.optimizers.AdamW(0.01), jit_compile=False)
        targets, options = X["token_ids"], {"sample_weight": X["padding_mask"], "shuffle": False}
        losses.append(
            task.fit(X, targets, batch_size=5, epochs=3, verbose=0, **options).history["loss"]
        )
    np.testing.assert_allclose(*losses, rtol=1e-5)
    assert attention_row(task, targets) == (1, 1)
