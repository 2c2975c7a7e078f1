"""The layers in Keras: cells of the user's own, read-outs, training and saving."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.graphs import op_types
from tests.trees import reference
from tests.trees.models import FOREST, classifier
from tf_plugin import trees


@keras.saving.register_keras_serializable(package="tests")
class Gated(keras.layers.Layer):
    """Its children's states pass a gate that sees the parent's input."""

    state_size = 3

    def build(self, inputs_shape):
        self.kernel = self.add_weight((inputs_shape[-1], 3))

    def call(self, inputs, states):
        h = tf.tanh(inputs @ self.kernel + states[0])
        return h, [h]

    def message(self, parent_inputs, states):
        return [tf.sigmoid(parent_inputs @ self.kernel) * states[0]]


class Ordered(keras.layers.Layer):
    state_size = 3

    def build(self, inputs_shape):
        self.kernel = self.add_weight((inputs_shape[-1], 3))

    def call(self, inputs, states):
        h = tf.tanh(inputs @ self.kernel + states[0][:, 0] - 2 * states[0][:, 1])
        return h, [h]


def recursively(layer, x, parents):
    cell, sizes = layer.cell, tf.nest.flatten(layer.cell.state_size)

    def run(node):
        own, zeros = x[node][None], [tf.zeros([1, size]) for size in sizes]
        if layer.direction == "down":
            return cell(own, zeros if parents[node] < 0 else run(parents[node])[1])
        sent = [run(child)[1] for child in reference.children(parents, node)]
        if hasattr(cell, "message"):
            sent = [cell.message(own, states) for states in sent]
        if layer.arity:
            sent += [zeros] * (layer.arity - len(sent))
            return cell(own, [tf.stack(parts, 1) for parts in zip(*sent, strict=True)])
        return cell(own, [sum(parts) for parts in zip(zeros, *sent, strict=True)])

    outputs = [run(n)[0] if parents[n] > -2 else tf.zeros([1, 3]) for n in range(len(parents))]
    return tf.concat(outputs, 0)


# XLA has a loop of its own. The portable Tree-LSTMs take each loop through the other kinds of cell.
@pytest.mark.parametrize(
    ("make", "mode"),
    [
        (lambda: trees.TreeRNN(keras.layers.GRUCell(3)), "eager"),
        (lambda: trees.TreeRNN(keras.layers.LSTMCell(3), "down"), "xla"),
        (lambda: trees.TreeRNN(Gated()), "graph"),
        (lambda: trees.TreeRNN(Ordered(), arity=2), "xla"),
    ],
    ids=["gru", "lstm down", "message", "arity"],
)
@pytest.mark.slow
def test_a_cell_of_the_users_own(make, mode):
    rng, layer = np.random.default_rng(0), make()
    parents = reference.padded_forest(rng, [6, 3], 6, arity=2)
    x = tf.constant(rng.normal(size=(2, 6, 4)), tf.float32)

    def with_gradients(function, x, parents):
        with tf.GradientTape() as tape:
            tape.watch(x)
            outputs = function(x, parents)
            loss = tf.reduce_sum(tf.sin(outputs))
        return [outputs, *map(tf.convert_to_tensor, tape.gradient(loss, [x, *layer.weights]))]

    def run(x, parents):
        return with_gradients(layer, x, parents)

    if mode != "eager":
        signature = [tf.TensorSpec([None, None, 4]), tf.TensorSpec([None, None], tf.int32)]
        run = tf.function(run, signature, autograph=False, jit_compile=mode == "xla")
    actual = run(x, parents)
    expected = with_gradients(
        lambda x, parents: tf.stack([recursively(layer, x[i], parents[i]) for i in (0, 1)]),
        x,
        parents,
    )
    assert len(actual) > 2
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_cell_that_returns_the_wrong_size_is_named():
    cell = Gated()
    cell.output_size = 5
    with pytest.raises(ValueError, match=r"Gated must give tensors of the sizes \[5, 3\]"):
        trees.TreeRNN(cell)(tf.ones([1, 2]), [-1])


def test_a_cell_with_dropout():
    layer = trees.TreeRNN(keras.layers.GRUCell(8, dropout=0.5, recurrent_dropout=0.5))
    x, parents = tf.ones([5, 9]), [-1, 0, 0, 0, 1]
    np.testing.assert_array_equal(layer(x, parents), layer(x, parents))
    train = tf.function(lambda: layer(x, parents, training=True), autograph=False)
    assert not np.array_equal(train(), train())


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (trees.RootState(), [-2, 3]),
        (trees.TreePooling("sum"), [-6, 4]),
        (trees.TreePooling("mean"), [-3, 2]),
        (trees.TreePooling("max"), [-2, 3]),
    ],
)
def test_readouts(layer, expected, form):
    flat = layer(np.float32([[1], [-2], [3], [-4], [np.nan]]), [2, -1, -1, 1, -2])
    np.testing.assert_array_equal(flat[:, 0], expected)
    x = np.float32([[-4, -2, 9], [9, 9, 9], [3, np.nan, 1]])[..., None]
    padded = layer(x, [[1, -1, -2], [-2, -2, -2], [-1, -2, 0]])
    np.testing.assert_array_equal(padded[:, 0], [expected[0], 0, expected[1]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than one tree"):
        layer(x, [[-1, -1, -2]] * 3)


@pytest.mark.slow
def test_fit_learns_and_one_trace_serves_every_batch():
    model = classifier(trees.ChildSumTreeLSTM(8), padded=True)
    batches = trees.dataset(FOREST, 5, tree_targets="labels", padded=True, shuffle=True, seed=0)
    history = model.fit(batches, epochs=8, shuffle=False, verbose=0).history
    assert history["accuracy"][-1] == 1
    traced = tf.function(model, autograph=False).get_concrete_function(batches.element_spec[0])
    for x, labels in batches:
        np.testing.assert_array_equal(np.argmax(traced(x), -1), labels)


@pytest.mark.slow
def test_fit_under_xla_matches_the_native_kernel():
    weights = []
    for jit_compile in (False, True):
        options = {"optimizer": keras.optimizers.SGD(1.0), "jit_compile": jit_compile}
        model = classifier(trees.NaryTreeLSTM(4), True, strings=False, **options)
        encode = model.layers[1].encode
        batches = trees.dataset(
            FOREST,
            8,
            inputs=lambda f, encode=encode: encode(f.tokens),
            tree_targets="labels",
            padded=True,
            pad_multiple=8,
        )
        with tf_plugin.portable() if jit_compile else contextlib.nullcontext():
            model.fit(batches, shuffle=False, verbose=0)
        assert model.jit_compile == jit_compile
        weights.append(model.get_weights())
    for native, compiled in zip(*weights, strict=True):
        np.testing.assert_allclose(compiled, native, atol=1e-4)


def test_padding_and_inner_nodes_count_rightly_in_the_loss():
    results = []
    for padded in (False, True):
        model = classifier(trees.NaryTreeLSTM(4), padded, readout=False, run_eagerly=True)
        batches = trees.dataset(FOREST, len(FOREST), node_targets="labels", padded=padded)
        results.append(model.evaluate(batches, verbose=0))
    logits = model.predict(trees.dataset(FOREST, len(FOREST), padded=True), verbose=0)
    logits = np.concatenate([row[:size] for row, size in zip(logits, FOREST.sizes, strict=True)])
    labels = FOREST.labels.astype(int)
    loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels])
    np.testing.assert_allclose(
        results, [[loss, np.mean(logits.argmax(1) == labels)]] * 2, rtol=1e-5
    )


def test_a_chain_100_000_deep_reads_batches_and_trains():
    forest = trees.parse("(1 " * 99_999 + "(1 good)" + ")" * 99_999)
    model = classifier(trees.NaryTreeLSTM(4), False, run_eagerly=True)
    batches = trees.dataset(forest, 1, tree_targets="labels")
    losses = model.fit(batches, epochs=2, shuffle=False, verbose=0)
    assert losses.history["loss"][1] < losses.history["loss"][0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: trees.NaryTreeLSTM(3, 4, True, kernel_regularizer="l2"),
        lambda: trees.TreeRNN(Gated()),
    ],
)
@pytest.mark.slow
def test_keras_files_and_saved_models(make, tmp_path):
    model = classifier(make(), False)
    (x,) = next(iter(trees.dataset(FOREST + trees.parse("(0 unseen)"), 99)))
    model.optimizer.build(model.trainable_weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(x), model(x))
    assert len(loaded.losses) == len(model.losses)
    model.export(tmp_path / "saved", verbose=False)
    served = tf.saved_model.load(tmp_path / "saved")
    np.testing.assert_allclose(served.serve([*x]), model(x), atol=1e-6)
    with tf_plugin.portable():
        assert not set(op_types(tf.function(model), x)) & set(tf_plugin.raw_ops.__all__)


@pytest.mark.parametrize("kind", [trees.ChildSumTreeLSTM, trees.TopDownTreeLSTM])
def test_the_other_cells_are_saved_with_their_options(kind):
    config = keras.saving.serialize_keras_object(kind(3, return_cell_state=True))
    layer = keras.saving.deserialize_keras_object(config)
    assert (type(layer), layer.units, layer.return_cell_state) == (kind, 3, True)


@pytest.mark.parametrize("policy", ["mixed_float16", "bfloat16"])
def test_16_bit_policies(policy):
    layer, exact = trees.ChildSumTreeLSTM(3, dtype=policy), trees.ChildSumTreeLSTM(3)
    x, parents = tf.ones([3, 2]), [-1, 0, 0]
    exact.build(x.shape)
    h = layer(x, parents)
    exact.set_weights(layer.get_weights())
    assert h.dtype == layer.compute_dtype
    np.testing.assert_allclose(tf.cast(h, tf.float32), exact(x, parents), atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([np.ones((1, 2)), [-1]],), "two arguments"),
        ((np.ones((1, 2)), [-1.0]), "must be integers"),
        ((keras.Input((2,)), keras.Input(())), "must be integers"),
        ((np.ones((2, 2)), [-1]), "same without features"),
        ((np.ones(1), [-1]), "same without features"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trees.ChildSumTreeLSTM(2)(*arguments)
