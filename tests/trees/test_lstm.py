"""The Tree-LSTMs against a recursive reference."""

import numpy as np
import pytest
import tensorflow as tf

from tests.trees import reference
from tf_plugin import raw_ops, trees

LAYERS = {
    "child_sum": trees.ChildSumTreeLSTM,
    "nary": trees.NaryTreeLSTM,
    "top_down": trees.TopDownTreeLSTM,
}
every_cell = pytest.mark.parametrize("cell", LAYERS)


def layer_with(cell, weights, dtype="float64", **options):
    units = len(weights[2]) // 4
    if cell == "nary":
        options["arity"] = len(weights[1]) // units
    layer = LAYERS[cell](units, dtype=dtype, return_cell_state=True, **options)
    layer.build((None, len(weights[0])))
    layer.set_weights(weights)
    return layer


def values_and_gradients(layer, x, parents, upstream):
    x = tf.cast(x, layer.compute_dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        states = tf.stack(layer(x, parents))
    gradients = tape.gradient(states, [x, *layer.weights], tf.cast(upstream, x.dtype))
    return states, [tf.convert_to_tensor(gradient) for gradient in gradients]


def check(
    cell, rng, parents, features, units, dtype="float64", run=values_and_gradients, **options
):
    weights = reference.random_weights(rng, features, units, 3 if cell == "nary" else 1)
    inputs = [rng.normal(size=(*parents.shape, features)), *weights]
    upstream = rng.normal(size=(2, *parents.shape, units))
    states, gradients = run(
        layer_with(cell, weights, dtype, **options), inputs[0], parents, upstream
    )

    def expected(index, value):
        x, *rest = (value if i == index else other for i, other in enumerate(inputs))
        return reference.lstm(cell, x, parents, *rest, **options)

    tolerance = 1e-12 if dtype == "float64" else 2e-5
    np.testing.assert_allclose(states, expected(0, inputs[0]), atol=tolerance, rtol=tolerance)
    for index, (value, gradient) in enumerate(zip(inputs, gradients, strict=True)):
        direction = rng.normal(size=value.shape)
        change = reference.derivative(lambda v, i=index: expected(i, v), value, direction)
        error = np.sum(gradient.numpy() * direction) - np.sum(change * upstream)
        assert abs(error) <= 10 * tolerance * np.linalg.norm(gradient), index


@every_cell
@pytest.mark.parametrize("leaf_inputs_only", [False, True])
@pytest.mark.parametrize(
    "form", [pytest.param("native", marks=pytest.mark.kernel), "portable"], indirect=True
)
def test_random_forests_under_random_numberings(cell, leaf_inputs_only, form):
    rng = np.random.default_rng(1)
    for dtype in ["float32", "float64"] * (4 if form == "native" else 1):
        parents = reference.random_forest(
            rng, rng.integers(1, 12, 4), 3 if cell == "nary" else None
        )
        features, units = rng.integers(1, 40, 2)
        check(cell, rng, parents, features, int(units), dtype, leaf_inputs_only=leaf_inputs_only)


@pytest.mark.kernel
@every_cell
@pytest.mark.parametrize("sizes", [[9] * 40, [300]], ids=["trees shared", "levels shared"])
def test_sizes_that_take_several_blocks_and_threads(cell, sizes):
    rng = np.random.default_rng(2)
    check(cell, rng, reference.random_forest(rng, sizes, 3), 170, 57, "float32")


@pytest.mark.parametrize(
    ("cell", "jit_compile", "form"),
    [
        ("child_sum", False, "native"),
        ("nary", True, "native"),
        ("top_down", True, "native"),
        ("child_sum", True, "portable"),
        ("nary", False, "portable"),
        ("top_down", False, "portable"),
    ],
    indirect=["form"],
)
@pytest.mark.slow
def test_padded_batches(cell, jit_compile, form):
    rng = np.random.default_rng(3)
    parents = reference.padded_forest(rng, [7, 0, 1, 9], 9, 3)
    run = tf.function(values_and_gradients, autograph=False, jit_compile=jit_compile)
    check(cell, rng, parents, 3, 4, run=run, leaf_inputs_only=cell == "nary")


def test_the_forget_gate_sees_the_parents_input(form):
    layer = layer_with("child_sum", [np.array([[0.0, 0, 1, 1]]), np.zeros((1, 4)), np.zeros(4)])
    _, c = layer([[2.0], [1.0]], [-1, 0])
    assert float(c[0, 0]) == pytest.approx(0.81742, abs=1e-5)


@every_cell
def test_trees_in_one_batch_are_as_each_alone(cell, form):
    rng = np.random.default_rng(4)
    layer = layer_with(cell, reference.random_weights(rng, 3, 2, 2 if cell == "nary" else 1))
    x, upstream = rng.normal(size=(7, 3)), rng.normal(size=(2, 7, 2))
    states, gradients = values_and_gradients(layer, x, [-1, -1, 1, 1, 5, 6, -1], upstream)
    total = [0, 0, 0]
    for part, parents in [(slice(1), [-1]), (slice(1, 4), [-1, 0, 0]), (slice(4, 7), [1, 2, -1])]:
        alone, (of_x, *of_weights) = values_and_gradients(
            layer, x[part], parents, upstream[:, part]
        )
        np.testing.assert_allclose(alone, states[:, part], atol=1e-14)
        np.testing.assert_allclose(of_x, gradients[0][part], atol=1e-14)
        total = [a + b for a, b in zip(total, of_weights, strict=True)]
    for summed, together in zip(total, gradients[1:], strict=True):
        np.testing.assert_allclose(summed, together, atol=1e-13)


def test_ignored_rows_may_hold_anything(form):
    rng = np.random.default_rng(5)
    layer = layer_with("nary", reference.random_weights(rng, 2, 2, 2), leaf_inputs_only=True)
    x = np.ones((1, 4, 2))
    x[0, [0, 3]] = np.nan
    states, gradients = values_and_gradients(layer, x, [[-1, 0, 0, -2]], np.ones((2, 1, 4, 2)))
    assert all(np.isfinite(value).all() for value in (states, *gradients))
    assert not gradients[0].numpy()[0, [0, 3]].any()


@every_cell
@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)])
def test_an_empty_batch(cell, shape, form):
    layer = layer_with(cell, reference.random_weights(np.random.default_rng(0), 3, 2))
    arguments = np.zeros((*shape, 3)), np.zeros(shape, np.int32), np.zeros((2, *shape, 2))
    states, gradients = values_and_gradients(layer, *arguments)
    assert states.shape == (2, *shape, 2)
    assert not any(gradient.numpy().any() for gradient in gradients)


def test_a_chain_100_000_deep_is_an_lstm():
    rng = np.random.default_rng(6)
    weights = reference.random_weights(rng, 2, 3)
    x, chain = rng.normal(size=(100_000, 2)), np.arange(-1, 99_999)
    upstream = rng.normal(size=(2, 100_000, 3))
    down, of_down = values_and_gradients(layer_with("top_down", weights), x, chain, upstream)
    # An LSTM forgets, so the end of the chain depends on its last few hundred nodes alone.
    np.testing.assert_allclose(
        down[:, -1], reference.lstm("top_down", x[-300:], chain[:300], *weights)[:, -1], atol=1e-9
    )
    for cell in ("child_sum", "nary"):
        up, of_up = values_and_gradients(
            layer_with(cell, weights), x[::-1], chain, upstream[:, ::-1]
        )
        np.testing.assert_allclose(up[:, ::-1], down, atol=1e-12)
        np.testing.assert_allclose(of_up[2], of_down[2], rtol=1e-8)


def test_a_node_with_100_000_children(form):
    weights = [np.array([[0.0, 0, 1, 1]]), np.zeros((1, 4)), np.zeros(4)]
    x, star = np.ones((100_001, 1)), np.minimum(np.arange(-1, 100_000), 0)
    upstream = np.zeros((2, 100_001, 1))
    upstream[1, 0] = 1
    states, (of_x, *_) = values_and_gradients(layer_with("child_sum", weights), x, star, upstream)
    leaf, forget = np.tanh(1) / 2, reference.sigmoid(1)
    assert float(states[1, 0, 0]) == pytest.approx(leaf + 100_000 * forget * leaf)
    np.testing.assert_allclose(of_x[1:], forget * (1 - np.tanh(1) ** 2) / 2)


@pytest.mark.slow
def test_second_derivatives():
    rng = np.random.default_rng(7)
    layer, parents = layer_with("child_sum", reference.random_weights(rng, 2, 2)), [2, 2, -1, 0]
    x, direction = tf.constant(rng.normal(size=(2, 4, 2)))

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x, parents)[0] ** 2)
        return tape.gradient(loss, x)

    with tf.GradientTape() as tape:
        tape.watch(x)
        slope = tf.reduce_sum(gradient(x) * direction)
    expected = (gradient(x + 1e-6 * direction) - gradient(x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(tape.gradient(slope, x), expected, atol=1e-7)


@pytest.mark.slow
def test_forward_mode_which_traces_the_second_derivative():
    rng = np.random.default_rng(7)
    weights, parents = reference.random_weights(rng, 2, 2, 2), [2, 2, -1, 0]
    x, direction = tf.constant(rng.normal(size=(2, 4, 2)))
    with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
        h, _ = layer_with("nary", weights)(x, parents)
    change = reference.derivative(
        lambda x: reference.lstm("nary", x, parents, *weights)[0], x.numpy(), direction.numpy()
    )
    np.testing.assert_allclose(accumulator.jvp(h), change, atol=1e-12)


@every_cell
def test_a_compiled_forward_pass_suits_the_native_backward_pass(cell, as_off_the_cpu):
    rng = np.random.default_rng(8)
    weights = reference.random_weights(rng, 2, 3, 1 + (cell == "nary"))
    inputs = dict(zip(["kernel", "recurrent_kernel", "bias"], weights, strict=True))
    inputs.update(x=rng.normal(size=(2, 6, 2)), parents=reference.padded_forest(rng, [6, 3], 6, 2))
    compiled = tf.function(
        lambda: raw_ops.TreeLSTM(**inputs, cell=cell), autograph=False, jit_compile=True
    )
    for ours, native in zip(compiled(), raw_ops.TreeLSTM(**inputs, cell=cell), strict=True):
        np.testing.assert_allclose(ours, native, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *[(name, (3, 3)) for name in ("x", "h", "c", "gates", "h_gradient", "c_gradient")],
        *[
            (name, shape)
            for name in ("kernel", "recurrent_kernel", "bias")
            for shape in [(), (2, 7)]
        ],
    ],
)
def test_the_raw_ops_check_every_shape(name, shape):
    shapes = {
        "x": (3, 5),
        "kernel": (5, 8),
        "recurrent_kernel": (4, 10),
        "bias": (8,),
        "gates": (3, 8),
    }
    shapes |= dict.fromkeys(["h", "c", "h_gradient", "c_gradient"], (3, 2)) | {name: shape}
    inputs = {key: tf.zeros(value) for key, value in shapes.items()}
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} must"):
        raw_ops.TreeLSTMGrad(**inputs, parents=[-1, 0, 0], cell="nary")
