"""Top-down layers that start from a state for each tree, against a plain cell along each path."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.trees import reference
from tf_plugin import trees

FEATURES, UNITS = 3, 5
FLAT = np.array([3, -1, 1, -1, 0, 3, -1], np.int32)
PADDED = np.array([[2, -2, -1, 0], [-2, -2, -2, -2], [-1, 0, 0, -2]], np.int32)


def along_paths(step, x, parents, states):
    """Every node's output. `step(row, states)` is a recurrent cell."""
    if parents.ndim == 2:
        rows = [
            along_paths(step, x[i], row, [s[i:] for s in states]) for i, row in enumerate(parents)
        ]
        return tf.stack(rows)

    def visit(node):
        if parents[node] >= 0:
            return step(x[node][None], visit(parents[node])[1])
        tree = np.sum(parents[:node] == -1)
        return step(x[node][None], [state[tree][None] for state in states])

    blank = tf.zeros([UNITS], x.dtype)
    return tf.stack([blank if p == -2 else visit(node)[0][0] for node, p in enumerate(parents)])


def lstm_step(layer):
    def step(row, states):
        gates = row @ layer.kernel + states[0] @ layer.recurrent_kernel + layer.bias
        i, o, u, f = tf.split(gates, 4, 1)
        c = tf.sigmoid(i) * tf.tanh(u) + tf.sigmoid(f) * states[1]
        h = tf.sigmoid(o) * tf.tanh(c)
        return h, [h, c]

    return step


def inputs(parents, count):
    rng = np.random.default_rng(0)
    states = [tf.constant(2 * rng.normal(size=(3, UNITS))) for _ in range(count)]
    return tf.constant(rng.normal(size=(*parents.shape, FEATURES))), states


def with_gradients(function, sources):
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = function()
        loss = tf.reduce_sum(tf.sin(3 * outputs + 1))
    return [outputs, *map(tf.convert_to_tensor, tape.gradient(loss, sources))]


def check(layer, step, parents, count, form):
    x, states = inputs(parents, count)
    layer.build(x.shape)
    sources = [x, *states, *(weight.value for weight in layer.weights)]
    expected = with_gradients(lambda: along_paths(step, x, parents, states), sources)

    def run():
        return with_gradients(lambda: layer(x, parents, initial_state=states), sources)

    with tf_plugin.portable() if "portable" in form else contextlib.nullcontext():
        actual = tf.function(run, jit_compile=True)() if "xla" in form else run()
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-9)


@pytest.mark.kernel
@pytest.mark.parametrize("parents", [FLAT, PADDED])
def test_the_kernel(parents):
    layer = trees.TopDownTreeLSTM(UNITS, bias_initializer="random_normal", dtype="float64")
    check(layer, lstm_step(layer), parents, 2, "eager")


@pytest.mark.parametrize(
    ("parents", "form"), [(FLAT, "portable"), (PADDED, "xla"), (PADDED, "portable xla")]
)
def test_the_other_forms(parents, form):
    layer = trees.TopDownTreeLSTM(UNITS, dtype="float64")
    check(layer, lstm_step(layer), parents, 2, form)


@pytest.mark.parametrize(("name", "parents", "count"), [("GRU", FLAT, 1), ("LSTM", PADDED, 2)])
def test_a_cell(name, parents, count):
    cell = getattr(keras.layers, f"{name}Cell")(UNITS, dtype="float64")
    check(trees.TreeRNN(cell, "down", dtype="float64"), cell, parents, count, "eager")


def test_the_kernel_and_the_portable_form_agree_on_a_large_batch_of_leaf_inputs():
    rng = np.random.default_rng(0)
    parents = reference.random_forest(rng, [20] * 15)
    x, *states = (tf.constant(rng.normal(size=(n, 48))) for n in (300, 15, 15))
    layer = trees.TopDownTreeLSTM(48, leaf_inputs_only=True, dtype="float64")
    layer.build(x.shape)
    sources = [x, *states, *(weight.value for weight in layer.weights)]
    native = with_gradients(lambda: layer(x, parents, initial_state=states), sources)
    with tf_plugin.portable():
        portable = with_gradients(lambda: layer(x, parents, initial_state=states), sources)
    for got, wanted in zip(native, portable, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-9)


def test_second_derivatives():
    layer = trees.TopDownTreeLSTM(UNITS, dtype="float64")
    x, states = inputs(FLAT, 2)

    def second(function):
        return with_gradients(lambda: with_gradients(function, states)[2], states)[1:]

    actual = second(lambda: layer(x, FLAT, initial_state=states))
    expected = second(lambda: along_paths(lstm_step(layer), x, FLAT, states))
    np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_an_encoder_feeds_a_decoder_in_a_model_that_trains_and_is_saved(tmp_path):
    keras.utils.set_random_seed(0)
    # Only the encoder sees the word that the decoder's nodes must give.
    forest = trees.parse("(0 (0 a) (0 a)) (1 (1 b))")
    vocabulary = trees.Vocabulary.count(forest.tokens)
    tokens, parents = keras.Input((), dtype="string"), keras.Input((), dtype="int32")
    x = keras.layers.Embedding(len(vocabulary), 4)(vocabulary(tokens))
    encoded = trees.ChildSumTreeLSTM(UNITS, return_cell_state=True)(x, parents)
    h, c = (trees.RootState()(part, parents) for part in encoded)
    y = trees.TopDownTreeLSTM(UNITS)(x * 0, parents, initial_state=[h, c])
    y += trees.TreeRNN(keras.layers.SimpleRNNCell(UNITS), "down")(x * 0, parents, initial_state=h)
    model = keras.Model([tokens, parents], keras.layers.Dense(2, "softmax")(y))
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    batches = trees.dataset(forest, 2, node_targets="labels")
    model.fit(batches.repeat(40), shuffle=False, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded(next(iter(batches))[0]).numpy().argmax(1).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("parents", [FLAT, PADDED])
@pytest.mark.parametrize("rows", [1, 4])
def test_there_must_be_a_row_for_each_tree(parents, rows):
    x, state = tf.ones([*parents.shape, FEATURES]), tf.ones([rows, UNITS])
    with pytest.raises(tf.errors.InvalidArgumentError, match="a row for each tree"):
        trees.TopDownTreeLSTM(UNITS)(x, parents, initial_state=[state, state])


def test_states_that_do_not_suit_the_layer_are_refused():
    x, state = tf.ones([7, FEATURES]), tf.ones([3, UNITS])
    for states in (state, [state, state[:, 1:]], [state, state[0]]):
        with pytest.raises(ValueError, match=r"shapes \[trees, 5\], \[trees, 5\]; got"):
            trees.TopDownTreeLSTM(UNITS)(x, FLAT, initial_state=states)
    for layer in (trees.ChildSumTreeLSTM(UNITS), trees.TreeRNN(keras.layers.GRUCell(UNITS))):
        with pytest.raises(ValueError, match="is for TopDownTreeLSTM"):
            layer(x, FLAT, initial_state=state)
    weights = tf.ones([FEATURES, 4]), tf.ones([1, 4]), tf.ones([4])
    arguments = dict(zip(("kernel", "recurrent_kernel", "bias"), weights, strict=True))
    for cell, message in [("nary", "needs the cell 'top_down'"), ("top_down", "x must have shape")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tf_plugin.raw_ops.TreeLSTM(
                x=x, parents=FLAT, cell=cell, with_initial_state=True, **arguments
            )


def test_stacked_cells_keep_their_nested_states():
    keras.utils.set_random_seed(0)
    cell = keras.layers.StackedRNNCells([keras.layers.LSTMCell(2), keras.layers.LSTMCell(3)])
    x = tf.random.normal([2, 3, 4])
    states = [[tf.random.normal([2, size]) for _ in "hc"] for size in (2, 3)]
    found = trees.TreeRNN(cell, "down")(x, [[-1, 0, 1]] * 2, initial_state=states)
    for step in range(3):
        expected, states = cell(x[:, step], states)
        np.testing.assert_allclose(found[:, step], expected, atol=1e-6)
