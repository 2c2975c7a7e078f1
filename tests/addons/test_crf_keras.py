"""The CRF layer and the model that trains it."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.addons import crf_reference as reference
from tests.graphs import op_types
from tf_plugin.addons import text
from tf_plugin.addons.layers import WeightNormalization
from tf_plugin.addons.text._layer import CRF

LENGTHS = np.array([4, 2, 1, 0, 3])
MASK = np.arange(4) < LENGTHS[:, None]
WORDS = np.where(MASK, np.random.default_rng(0).integers(1, 7, MASK.shape), 0)
TAGS = np.where(MASK, WORDS % 3, -1)
WEIGHTS = np.float32([1, 2, 0.5, 4, 0])
# Keras 3.16 says so while a model is put together, before a CRF has mended its recurrent layers.
pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")


def with_boundaries(potentials, left, right):
    potentials = np.float64(potentials)
    for row, length in zip(potentials, LENGTHS, strict=True):
        row[: min(length, 1)] += left
        row[max(length - 1, 0) : length] += right
    return potentials


def tagger(*layers, dtype=None):
    words = keras.layers.Embedding(7, 5, "normal", "l2", mask_zero=True, dtype=dtype)
    base = keras.Sequential([keras.Input([None], dtype="int64"), words, *layers])
    return text.CRFModelWrapper(base, 3, boundary_initializer="normal", dtype=dtype)


def in_numpy(model):
    """The potentials and transitions, from the base model's features."""
    moves, left, right, kernel, bias = model.crf_layer.get_weights()
    features = np.asarray(model.base_model(WORDS), np.float64)
    return with_boundaries(features @ kernel + bias, left, right), moves


def test_the_layer_adds_boundaries_at_each_sequences_own_ends():
    x = np.random.default_rng(1).normal(size=(5, 4, 6)).astype(np.float32)
    layer = CRF(3, boundary_initializer="uniform")
    tags, potentials, lengths, transitions = layer(x, mask=MASK)
    moves, left, right, kernel, bias = layer.get_weights()
    expected = with_boundaries(x @ kernel + bias, left, right)
    np.testing.assert_allclose(potentials, expected, atol=1e-5)
    np.testing.assert_array_equal(tags, reference.truth(expected, LENGTHS, moves).best_tags)
    np.testing.assert_array_equal(lengths, LENGTHS)
    np.testing.assert_array_equal(transitions, moves)
    assert layer(x)[2].numpy().tolist() == [4] * 5


def test_the_layer_in_a_functional_model_under_mixed_precision(tmp_path):
    words = keras.Input([None], dtype="int64")
    features = keras.layers.Embedding(7, 3, mask_zero=True, dtype="mixed_float16")(words)
    layer = CRF(3, use_kernel=False, use_boundary=False, dtype="mixed_float16")
    model = keras.Model(words, layer(features))
    model.save(tmp_path / "model.keras")
    outputs = keras.saving.load_model(tmp_path / "model.keras")(WORDS)
    for dtypes in ([x.dtype for x in model.outputs], [x.dtype.name for x in outputs]):
        assert dtypes == ["int32", "float32", "int64", "float32"]
    table, moves = model.get_weights()
    every = reference.truth(np.float16(table)[WORDS], LENGTHS, moves)
    np.testing.assert_array_equal(outputs[0], every.best_tags)
    np.testing.assert_array_equal(outputs[3], moves)


def test_a_mask_reaches_the_layer_through_recurrent_layers(tmp_path):
    words = keras.Input([None], dtype="int64")
    x = keras.layers.Embedding(7, 3, mask_zero=True)(words)
    x = keras.layers.Bidirectional(keras.layers.LSTM(2, return_sequences=True))(x)
    x = keras.layers.GRU(2, return_sequences=True)(x)
    model = keras.Model(words, CRF(3)(keras.layers.TimeDistributed(keras.layers.Dense(2))(x)))
    model.save(tmp_path / "model.keras")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        np.testing.assert_array_equal(each(WORDS)[2], LENGTHS)
    x = keras.Input([4, 2])
    assert keras.Model(x, CRF(3)(x))(tf.ones([1, 4, 2]))[2] == 4


class Subclassed(keras.Model):
    def __init__(self, crf=None, **keywords):
        super().__init__(**keywords)
        self.words = keras.layers.Embedding(7, 3, mask_zero=True)
        self.context = keras.layers.SimpleRNN(2, return_sequences=True)
        self.crf = crf or CRF(3)

    def call(self, x):
        return self.crf(self.context(self.words(x)))[2]


class WithItsOwnBuild(Subclassed):
    def build(self, _):
        pass


def test_a_mask_reaches_the_layer_in_a_subclassed_model():
    for model in Subclassed(), Subclassed(CRF(3)), WithItsOwnBuild():
        np.testing.assert_array_equal(model(WORDS), LENGTHS)
    np.testing.assert_array_equal(Subclassed(CRF(3)).predict(WORDS, verbose=0), LENGTHS)
    model = WithItsOwnBuild(CRF(3))
    model.context.supports_masking = False  # As in Keras 3.16.
    with pytest.raises(ValueError, match="got no mask"):
        model(WORDS)


def test_a_mask_passes_a_recurrent_layer_in_a_wrapper():
    recurrent = WeightNormalization(keras.layers.SimpleRNN(2, return_sequences=True), False)
    features = recurrent(keras.layers.Embedding(7, 3, mask_zero=True)(WORDS))
    np.testing.assert_array_equal(CRF(3)(features)[2], LENGTHS)


@pytest.mark.parametrize("gap", [[False, True, True], [True, False, True]])
def test_a_masked_step_before_the_end_is_refused(gap):
    layer, x, mask = CRF(2), tf.ones([2, 3, 2]), tf.constant([gap, [True, True, False]])
    with pytest.raises(NotImplementedError, match="left padding"):
        layer(x, mask=mask)
    with pytest.raises(tf.errors.InvalidArgumentError, match="left padding"):
        tf.function(lambda mask: layer(x, mask=mask))(mask)
    tags, potentials, *_ = tf.function(lambda m: layer(x, mask=m), jit_compile=True)(mask)
    assert np.all(np.less(tags, 0) == [[True], [False]])
    assert np.all(np.isnan(potentials) == [[[True]], [[False]]])


def test_bad_arguments_are_refused():
    x = tf.ones([2, 3, 4])
    for error, message, act in [
        (TypeError, "`units`", lambda: CRF(2.5)),
        (ValueError, "`units`", lambda: CRF(0)),
        (TypeError, "`use_kernel`", lambda: CRF(2, use_kernel="no")),
        (ValueError, "a feature for each", lambda: CRF(2, use_kernel=False)(x)),
        (ValueError, "batch, steps, features", lambda: CRF(2)(x[0])),
        (ValueError, "mask of a CRF", lambda: CRF(2)(x, mask=x > 0)),
        (tf.errors.InvalidArgumentError, "mask", lambda: CRF(2)(x, mask=[[True] * 3])),
        (TypeError, "`base_model`", lambda: text.CRFModelWrapper(abs, 2)),
        (ValueError, "no one class", lambda: tagger().fit(WORDS, TAGS, class_weight={0: 2})),
        (ValueError, "no `y`", lambda: tagger().test_step(WORDS)),
        (ValueError, "each sequence", lambda: tagger().test_step((WORDS, TAGS, MASK))),
    ]:
        with pytest.raises(error, match=message):
            act()


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_step_follows_the_weighted_likelihood_and_reports_masked_metrics(jit_compile):
    model = tagger()
    model(WORDS)
    potentials, moves = in_numpy(model)
    likelihood, _, ascent = reference.likelihood(potentials, TAGS, LENGTHS, moves, WEIGHTS / 5)
    is_right = reference.truth(potentials, LENGTHS, moves).best_tags == TAGS
    crf_loss = -np.mean(WEIGHTS * likelihood)
    expected = {
        "loss": crf_loss + 0.01 * np.sum(model.base_model.get_weights()[0] ** 2),
        "crf_loss": crf_loss,
        "accuracy": is_right[MASK].mean(),
        "acc": np.average(is_right, weights=MASK * WEIGHTS[:, None]),
    }
    metrics = {"metrics": ["accuracy"], "weighted_metrics": ["acc"]}
    model.compile(keras.optimizers.SGD(0.5), jit_compile=jit_compile, **metrics)
    data = {"x": WORDS, "y": TAGS, "sample_weight": WEIGHTS, "return_dict": True}
    assert model.evaluate(**data, batch_size=2, verbose=0) == pytest.approx(expected, rel=1e-5)
    model.reset_metrics()
    assert model.train_on_batch(**data) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(model.crf_layer.chain_kernel, moves + 0.5 * ascent, atol=1e-6)


@pytest.mark.slow
def test_an_accelerated_bilstm_learns_and_resumes_from_a_file(tmp_path):
    model = tagger(keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True)))
    model(WORDS)
    potentials, moves = in_numpy(model)
    first = -reference.likelihood(potentials, TAGS, LENGTHS, moves, WEIGHTS)[0].mean()
    tf_plugin.accelerate(model).compile(keras.optimizers.Adam(0.1), metrics=["accuracy"])
    batches = tf.data.Dataset.from_tensors((WORDS, TAGS))
    assert model.train_on_batch(WORDS, TAGS)[-1] == pytest.approx(first, rel=1e-5)
    step = op_types(lambda: model.train_step((tf.constant(WORDS), tf.constant(TAGS))))
    assert {"CrfLogNormGrad", "FastRecurrenceGrad"} <= set(step)
    model.fit(batches.repeat(40), verbose=0, shuffle=False)
    np.testing.assert_array_equal(model.predict(WORDS, verbose=0), np.maximum(TAGS, 0))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.train_on_batch(WORDS, TAGS)
    for ours, theirs in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_mixed_precision_scales_the_loss_and_keeps_the_crf_in_float32():
    model = tagger(dtype="mixed_float16")
    model(WORDS)
    potentials, moves = in_numpy(model)
    likelihood, _, ascent = reference.likelihood(potentials, TAGS, LENGTHS, moves, np.full(5, 0.2))
    model.compile(keras.optimizers.SGD(1.0))
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert model.train_on_batch(WORDS, TAGS)[-1] == pytest.approx(-likelihood.mean(), rel=1e-5)
    np.testing.assert_allclose(model.crf_layer.chain_kernel, moves + ascent, atol=1e-5)


def test_a_model_of_strings_is_rebuilt_from_its_file_and_its_config(tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["a", "b"], mask_token="")
    layers = (
        keras.Input([None], dtype="string"),
        lookup,
        keras.layers.Embedding(4, 2, mask_zero=True),
    )
    model = text.CRFModelWrapper(keras.Sequential(layers), 3, "ones", False, name="tagger")
    words = tf.constant([["b", "c", ""]])
    (potentials, lengths, _), _ = model(words, return_crf_internal=True)
    assert lengths.numpy().tolist() == [2]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(words, return_crf_internal=True)[0][0], potentials)
    copy = text.CRFModelWrapper.from_config(model.get_config())
    assert (copy.name, copy.crf_layer.get_config()) == ("tagger", model.crf_layer.get_config())
