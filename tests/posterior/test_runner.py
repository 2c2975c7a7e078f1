"""The runner takes every kind of model, reads its input once, and leaves the model alone."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from scipy import special, stats

import tf_plugin
from tests.optimizers.models import TOKENS, X, Y, fit, linear_model
from tf_plugin._posterior.runner import Runner
from tf_plugin.optimizers import SGLD, PosteriorSamples, to_arviz
from tf_plugin.optimizers._collecting import _posterior_samples

layers = keras.layers


def sample(model, x=X, y=Y, loss="mse", directory=None, **options):
    """Four samples far apart. The model's own weights are a step beyond the last."""
    model.compile(SGLD(0.02, data_size=0.5, seed=0), loss, **options)
    samples = PosteriorSamples(0, 2, directory=directory)
    if model.built:
        model.optimizer.build(model.trainable_weights)  # Or the step would be traced twice.
    # One epoch, since Keras sets up its pipeline again for each.
    batches = tf.data.Dataset.from_tensor_slices((x, keras.tree.lists_to_tuples(y))).batch(16)
    model.fit(batches.repeat(9), shuffle=False, verbose=0, callbacks=[samples])
    return samples


def by_hand(samples, run):
    own, outputs = samples.model.get_weights(), []
    for index in range(len(samples)):
        samples.model.set_weights(samples.get_weights(index))
        outputs.append(run(samples.model))
    samples.model.set_weights(own)
    return keras.tree.map_structure(lambda *each: np.stack(each).astype(np.float64), *outputs)


def assert_moments(prediction, outputs, atol=1e-5):
    for actual, statistic in zip(prediction, (np.mean, np.std), strict=True):
        keras.tree.assert_same_structure(actual, outputs)
        for a, b in zip(*map(keras.tree.flatten, (actual, outputs)), strict=True):
            assert a.shape == b.shape[1:]
            np.testing.assert_allclose(a, statistic(b, axis=0), atol=atol, rtol=1e-5)


def entropies(each):
    total, data = stats.entropy(each.mean(0), axis=-1), stats.entropy(each, axis=-1).mean(0)
    return each.mean(0), total, total - data, data


def assert_fields(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.fixture(scope="module")
def classifier():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([3]), layers.Dense(4, "softmax")])
    return sample(model, y=np.arange(16) % 4, loss="sparse_categorical_crossentropy")


def probabilities(samples, x):
    logits = [x @ w + b for w, b in map(samples.get_weights, range(len(samples)))]
    return special.softmax(np.float64(logits), axis=-1)


class Rows(keras.utils.PyDataset):
    def __init__(self, **options):
        super().__init__(**options)
        self.read = []

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.read.append(index)
        return X[5 * index : 5 * index + 5], Y[5 * index : 5 * index + 5]


@pytest.mark.parametrize("make", [np.float64, scipy.sparse.csr_matrix, tf.sparse.from_dense])
def test_chunks_of_dense_and_sparse_arrays(classifier, make, monkeypatch):
    monkeypatch.setattr(_posterior_samples, "_CHUNK_BYTES", 1)
    each = probabilities(classifier, X)
    assert_moments(classifier.predict(make(X), batch_size=6), each)
    assert_fields(classifier.uncertainty(make(X), batch_size=6), entropies(each))


def test_a_shuffled_dataset_gives_the_rows_of_one_pass(classifier):
    shuffled = tf.data.Dataset.from_tensor_slices(X).shuffle(16, seed=0).batch(5)
    _, _, expected, _ = entropies(probabilities(classifier, X))
    actual = classifier.uncertainty(shuffled).model
    np.testing.assert_allclose(np.sort(actual), np.sort(expected), atol=1e-5)


def test_each_batch_is_read_once_even_for_several_chains(classifier):
    other = PosteriorSamples(0, 1)
    model = keras.Sequential([keras.Input([3]), layers.Dense(4, "softmax")])
    model.compile(SGLD(0.1, data_size=16, seed=1), "mse")
    fit(model, 4, callbacks=[other])
    rows = Rows()
    exported = to_arviz([classifier, other], rows).posterior["output"]
    assert rows.read == [0, 1, 2, 3]
    np.testing.assert_allclose(
        exported, [probabilities(c, X) for c in (classifier, other)], 0, 1e-5
    )


def test_only_a_chunk_of_the_input_is_held(classifier, monkeypatch):
    monkeypatch.setattr(_posterior_samples, "_CHUNK_BYTES", 2 * X.nbytes)
    read, read_when_used = [], []
    stored = classifier._store.read
    monkeypatch.setattr(
        classifier._store, "read", lambda step: read_when_used.append(len(read)) or stored(step)
    )
    classifier.predict(read.append(i) or X for i in range(6))
    assert sorted(set(read_when_used)) == [3, 5, 6]


@pytest.mark.parametrize("options", [{"run_eagerly": True}, {"jit_compile": True}], ids=str)
def test_threads_get_right_results_and_see_the_models_own_weights(options, tmp_path):
    samples = sample(linear_model("sgd"), directory=tmp_path, **options)
    kernel, bias = samples.model.get_weights()
    outputs = np.float64([X @ w + b for w, b in map(samples.get_weights, range(4))])

    def work(index):
        rows = slice(index % 3, None)
        assert_moments(samples.predict(X[rows]), outputs[:, rows])
        return samples.model(X)

    with ThreadPoolExecutor(8) as pool:
        for own in pool.map(work, range(24)):
            np.testing.assert_allclose(own, X @ kernel + bias, atol=1e-5)
    np.testing.assert_array_equal(samples.model.get_weights()[0], kernel)


@pytest.mark.parametrize("on_disk", [False, True])
def test_training_may_go_on_during_a_prediction(on_disk, tmp_path):
    samples = PosteriorSamples(0, 1, 2, tmp_path if on_disk else None)
    model = fit(linear_model(SGLD(0.1, data_size=16, seed=0)), 2, callbacks=[samples])
    outputs = np.float64([X @ w + b for w, b in map(samples.get_weights, range(2))])

    def batches():
        fit(model, 3, callbacks=[samples])
        yield X

    assert_moments(samples.predict(batches()), outputs)
    assert samples.steps == [4, 5]
    assert len(list(tmp_path.glob("*.npz"))) == 2 * on_disk


class Compiled(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(1)
        self.dense.build([None, 3])

    @tf.function
    def call(self, x):
        return self.dense(x)


class ReadsValues(Compiled):
    def call(self, x):
        return self.dense(x) + float(np.max(x.numpy()))


def stack(*middle, **options):
    return keras.Sequential([keras.Input([3]), *middle, layers.Dense(1, **options)])


def recurrent(**options):
    shaped = [keras.Input([3], batch_size=options.pop("batch", None)), layers.Reshape([3, 1])]
    return keras.Sequential([*shaped, layers.GRU(2, **options), layers.Dense(1)])


MODELS = {
    "batch norm": (lambda: stack(layers.Dense(2), layers.BatchNormalization()), {}),
    "recurrent": (recurrent, {}),
    "mixed_float16": (lambda: stack(dtype="mixed_float16"), {}),
    "bfloat16": (lambda: stack(dtype="bfloat16"), {}),
    "eager bfloat16": (lambda: stack(dtype="bfloat16"), {"run_eagerly": True}),
    "steps_per_execution": (stack, {"steps_per_execution": 3}),
    "tf.function inside": (Compiled, {}),
    "tf.function inside an eager model": (Compiled, {"run_eagerly": True}),
    "cannot be traced": (ReadsValues, {"run_eagerly": True}),
    "fused": (lambda: tf_plugin.elementwise.fuse(stack(layers.Dense(2, "gelu"))), {}),
    "with overrides": (lambda: tf_plugin.gradients.with_overrides(stack(), {}), {}),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.slow
def test_every_kind_of_model_predicts_as_a_loop_does(kind, tmp_path):
    make, options = MODELS[kind]
    samples = sample(make(), directory=tmp_path, **options)
    before = samples.model.predict_on_batch(X)
    prediction = samples.predict(X)
    np.testing.assert_array_equal(samples.model.predict_on_batch(X), before)
    assert prediction.stddev.min() > 0
    assert_moments(prediction, by_hand(samples, lambda model: model.predict_on_batch(X)))


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_a_stateful_layer_carries_each_samples_state_across_batches(run_eagerly, monkeypatch):
    monkeypatch.setattr(_posterior_samples, "_CHUNK_BYTES", 1)
    samples = sample(recurrent(stateful=True, batch=16), run_eagerly=run_eagerly)
    x = np.concatenate([X, -X, X])
    (state,) = samples.model.layers[1].states
    start = state.numpy()
    prediction = samples.predict(x, batch_size=16)
    np.testing.assert_array_equal(state, start)

    def from_the_start(model):
        state.assign(start)
        return np.concatenate([model.predict_on_batch(batch) for batch in np.split(x, 3)])

    assert_moments(prediction, by_hand(samples, from_the_start))


class TiedToItsBatch(Compiled):
    def call(self, x):
        return tf.reshape(self.dense(x), [x.shape[0], 1])


@pytest.mark.parametrize("make", [stack, Compiled, TiedToItsBatch])
@pytest.mark.slow
def test_many_rows_need_no_batch_size(make):
    model, x = make(), np.tile(X, (4 if make is TiedToItsBatch else 4100, 1))
    samples = sample(model, np.tile(X, (2, 1)), np.tile(Y, (2, 1)))
    samples.set_model(model := make())
    model.built or model.build([None, 3])
    expected = [x @ w + b for w, b in map(samples.get_weights, range(len(samples)))]
    assert_moments(samples.predict(x), np.float64(expected))


@pytest.mark.parametrize(("width", "rows"), [(1, 65536), (2**12, 1024), (2**18, 32)])
def test_the_default_batch_keeps_a_tensor_within_16_megabytes_or_32_rows(width, rows):
    model = stack(layers.Dense(width))
    runner = Runner(model, lambda model, x, _: model(x), model.weights)
    assert runner.batch_size(tf.zeros([32, 3])) == rows


def two_heads(structure, activation="softmax", classes=3):
    inputs = {"words": keras.Input([3], dtype="int64"), "sizes": keras.Input([3])}
    words = layers.Flatten()(layers.Embedding(12, 2)(inputs["words"]))
    hidden = layers.Concatenate()([words, inputs["sizes"]])
    box, cls = layers.Dense(2, name="box"), layers.Dense(classes, activation, name="cls")
    model = keras.Model(inputs, structure(box(hidden), cls(hidden)))
    x = {"words": TOKENS, "sizes": X}
    y = structure(np.tile(Y, 2), np.zeros((16, classes)))
    return sample(model, x, y, structure("mse", "mse")), x


@pytest.mark.parametrize(
    ("structure", "choices"),
    [
        (lambda box, cls: {"where": box, "what": cls}, ["what", "cls"]),
        (lambda box, cls: [box, cls], [1, "cls"]),
        (lambda box, cls: {"a": box, "b": {"c": cls}}, [("b", "c"), "cls"]),
    ],
)
def test_one_output_of_several_can_be_chosen(structure, choices):
    samples, x = two_heads(structure)
    outputs = by_hand(samples, lambda model: model(x))
    assert_moments(samples.predict(x, batch_size=5), outputs)
    (each,) = (part for part in keras.tree.flatten(outputs) if part.shape[-1] == 3)
    for output in choices:
        assert_fields(samples.uncertainty_of(output, x), entropies(each))
    for from_logits in (False, True):
        with pytest.raises(ValueError, match="uncertainty_of"):
            samples.uncertainty(x, from_logits=from_logits)
    with pytest.raises(ValueError, match=r"`output` must be one of.*'cls'.*got 'class'"):
        samples.uncertainty_of("class", x)


def test_logits_beside_a_regression():
    samples, x = two_heads(lambda *outputs: list(outputs), activation=None)
    each = special.softmax(by_hand(samples, lambda model: model(x))[1], axis=-1)
    assert_fields(samples.uncertainty_of("cls", x, from_logits=True), entropies(each))


@pytest.mark.parametrize(
    "ending",
    [
        lambda: [layers.Dense(1, "sigmoid")],
        lambda: [layers.Dense(3), layers.Lambda(tf.nn.softmax)],
    ],
)
def test_probabilities_are_never_taken_for_logits(ending):
    samples = sample(keras.Sequential([keras.Input([3]), *ending()]))
    with pytest.raises(ValueError, match="is probabilities already"):
        samples.uncertainty(X, from_logits=True)


def test_a_small_spread_about_a_large_mean_is_kept():
    model, samples = stack(dtype="float64"), PosteriorSamples(0, 1)
    sampler = SGLD(1.0, data_size=1, temperature=0)
    model.set_weights([np.zeros((3, 1)), np.array([1e9])])
    for slope in itertools.islice(itertools.cycle([-1.0, 1.0]), 18):
        sampler.apply([np.array([slope])], model.weights[1:])
        samples.observe(model, sampler)
    assert [each.item() for each in samples.predict(X[:1])] == [1e9 + 0.5, 0.5]
