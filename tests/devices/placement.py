"""Where each area's data goes on a machine with an accelerator. test_devices.py runs this file."""

import contextlib
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.devices import stand_in
from tests.devices.workloads import NODES, PADDED, PARENTS, PHOTOS, WORKLOADS, uniform, ways_to_run
from tests.elementwise import libraries
from tests.graphs import op_types
from tf_plugin import elementwise, gradients, image, optimizers, trees
from tf_plugin._cli import main

# The schedule of a tree is made of indices alone, so it stays on the host.
DATA_OPS = set(tf_plugin.raw_ops.__all__) - {"TreeSchedule"}


def forward_and_backward(function):
    def run(*inputs):
        sources = [x for x in inputs if x.dtype.is_floating and inputs[0].dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            output = function(*inputs)
        found = tape.gradient(output, [*sources, *tape.watched_variables()]) if sources else []
        return [output, *map(tf.convert_to_tensor, found)]

    return run


def loose_spec(array):
    has_features = array.ndim > 1 and array.dtype != np.int32
    return tf.TensorSpec(
        [*[None] * (array.ndim - 1), array.shape[-1] if has_features else None], array.dtype
    )


def test_the_stand_in_sees_a_native_op_fetch_its_input():
    with pytest.raises(AssertionError, match=str(PHOTOS.nbytes)):
        stand_in.assert_stays_on_device(
            lambda photos: tf_plugin.raw_ops.ProjectiveWarp(
                images=photos,
                transforms=[[1, 0, 0, 0, 1, 0, 0, 0]],
                output_shape=[4, 4],
                fill_value=0,
                interpolation="nearest",
            ),
            PHOTOS,
        )


@pytest.mark.parametrize("name", WORKLOADS)
def test_data_stays_on_the_device_and_gives_the_cpus_result(name):
    make, arrays = WORKLOADS[name]

    def made():
        random.seed(0)
        return forward_and_backward(make())

    with tf.device("CPU:0"):
        expected = made()(*map(tf.identity, arrays))
    inputs = list(map(tf.identity, arrays))
    # A translation's mask along one axis is as small as the indices of a tree.
    indices = NODES if name.startswith("translate") or arrays[-1].dtype == np.int32 else 0
    for way in ways_to_run(name):
        function = made() if way == "eager" else tf.function(made(), list(map(loose_spec, arrays)))
        results = stand_in.assert_stays_on_device(function, *inputs, indices=indices)
        for found, wanted in zip(results, expected, strict=True):
            found, wanted = (x.numpy().astype(float) for x in (found, wanted))
            tolerance = 2e-2 if arrays[0].itemsize == 2 else 1e-3
            assert np.linalg.norm(found - wanted) <= tolerance * np.linalg.norm(wanted)


def turn(x):
    return image.rotate(x, 0.3, "bilinear")


@pytest.mark.parametrize("first", ["device", "cpu"])
@pytest.mark.parametrize(
    ("op", "function"),
    [("ProjectiveWarp", turn), ("FusedElementwise", elementwise.fuse(lambda x: tf.tanh(x) * x))],
)
def test_one_function_serves_the_device_the_cpu_and_tf_data(op, function, first):
    shared, photos = tf.function(lambda x: function(x)), tf.identity(PHOTOS)

    def inner_scope(x):
        with tf.device("CPU:0"):
            return shared(x)

    def on_the_cpu():
        dataset = tf.data.Dataset.from_tensors(PHOTOS).map(shared)
        assert op.encode() in dataset._as_serialized_graph().numpy()
        assert op in op_types(inner_scope, photos)
        with tf.device("CPU:0"):
            assert op in op_types(shared, photos)

    def on_the_device():
        stand_in.assert_stays_on_device(shared, photos)
        assert op not in op_types(lambda x: shared(x), photos)

    for check in [on_the_device, on_the_cpu][:: 1 if first == "device" else -1]:
        check()
    assert shared.experimental_get_tracing_count() == 2


def test_eager_data_that_is_on_the_cpu_stays_there():
    with tf.device("CPU:0"):
        photos = tf.identity(PHOTOS)
    assert turn(photos).device.endswith("CPU:0")


def image_model():
    inputs = keras.Input(PHOTOS.shape[1:])
    x = image.RandomWarp(rotation=0.2)(inputs / 100)
    theta = keras.layers.Dense(6)(keras.layers.GlobalAveragePooling2D()(x))
    x = gradients.BinaryThreshold(0.5)(image.SpatialTransformer((20, 20))([x, theta]))
    model = keras.Model(inputs, keras.layers.Dense(1, "tanh")(keras.layers.Flatten()(x)))
    return elementwise.fuse(model), PHOTOS, uniform(2, 1)


def tree_model():
    tokens, parents = (keras.Input((None,), dtype="int32") for _ in range(2))
    states = trees.NaryTreeLSTM(32)(keras.layers.Embedding(50, 32)(tokens), parents)
    model = keras.Model([tokens, parents], trees.RootState()(states, parents))
    return gradients.with_overrides(model, {}), (abs(PADDED), PADDED), uniform(6, 32)


@pytest.mark.parametrize("make", [image_model, tree_model])
def test_fit(make):
    model, x, y = make()
    model.compile(optimizers.PSGLD(1e-3, data_size=100, prior_stddev=1.0), "mse", jit_compile=False)
    model.optimizer.build(model.trainable_weights)  # Or the step would be traced twice.
    before, batches = model.get_weights(), tf.data.Dataset.from_tensors((x, y))
    stand_in.assert_stays_on_device(
        lambda: model.fit(batches, shuffle=False, verbose=0), indices=NODES
    )
    assert not np.array_equal(before[-1], model.get_weights()[-1])


# `test_fit` runs the portable form of both models.
@pytest.mark.parametrize(
    ("make", "device"), [(image_model, "STAND_IN"), (image_model, "CPU"), (tree_model, "CPU")]
)
def test_the_ops_of_a_step_under_a_strategy(make, device):
    names = [each.name for each in tf.config.list_logical_devices(device)]
    strategy = tf.distribute.MirroredStrategy(names, tf.distribute.ReductionToOneDevice())
    with strategy.scope():
        model, x, _ = make()
        sampler = optimizers.SGHMC(1e-3, data_size=100)
        sampler.build(model.trainable_variables)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x, training=True))
        sampler.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    native = DATA_OPS.intersection(op_types(lambda x: strategy.run(step, (x,)), x))
    if device == "CPU":
        assert "ApplySGHMC" in native
        assert native & {"ProjectiveWarpGrad", "TreeLSTMGrad"}
    else:
        assert not native


class Sentiment(keras.Model):
    def __init__(self, vocabulary):
        super().__init__()
        self.vocabulary, self.embedding = vocabulary, keras.layers.Embedding(len(vocabulary), 8)
        self.lstm, self.root = trees.ChildSumTreeLSTM(4), trees.RootState()

    def call(self, inputs):
        tokens, parents = inputs
        return self.root(self.lstm(self.embedding(self.vocabulary(tokens)), parents), parents)


@pytest.mark.parametrize("padded", [False, True])
def test_a_subclassed_tree_model_trains_with_keras_defaults(padded):
    forest = trees.parse("(1 (0 a) (1 good)) (0 (0 a) (0 (0 dull) (0 film)))")
    model = Sentiment(trees.Vocabulary.count(forest.tokens))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batches = trees.dataset(forest, 2, tree_targets="labels", padded=padded)
    losses = model.fit(batches, epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_a_tree_model_keeps_xla_if_it_is_asked_for_or_known_to_suit():
    model = Sentiment(trees.Vocabulary(["a"]))
    model.compile("adam", "mse", jit_compile=True)
    assert model.jit_compile
    for parents, suits in [(PADDED, True), (PARENTS, False)]:
        model((np.zeros_like(parents), parents))
        model.compile("adam", "mse")
        assert model.jit_compile == suits


def test_only_what_a_backend_claims_goes_to_the_host():
    backend = elementwise.Backend.load(libraries.toy())
    fused = elementwise.fuse(lambda x: tf.exp(tf.cumsum(tf.nn.relu(x + x))) - 1, backend)
    x = uniform(3, 100)
    rows = {row.op: row for row in fused.explain(x).rows}
    assert rows["relu"].backend == "toy"
    assert rows["exp"].reason == "its data stays on the STAND_IN"
    assert [each.size for each in stand_in.copies_to_host(fused, x)] == [x.nbytes]
    np.testing.assert_allclose(fused(x), np.expm1(np.cumsum(2 * x, 0)), rtol=1e-5, atol=1e-6)
    with tf.device(stand_in.DEVICE), pytest.warns(UserWarning, match="not used off the CPU"):
        stand_in.assert_stays_on_device(fused, x)


@pytest.mark.parametrize("scope", [contextlib.nullcontext, lambda: tf.device(stand_in.DEVICE)])
def test_bad_parents_are_still_an_error(scope):
    layer = trees.ChildSumTreeLSTM(4)
    with scope(), pytest.raises(tf.errors.InvalidArgumentError, match="cycle"):
        tf.function(layer)(tf.ones([3, 2]), tf.constant([-1, 2, 1]))


def test_info(capsys):
    assert main(["info"]) == 0
    table = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["ProjectiveWarp", "portable", "portable"] in table
    assert ["TreeSchedule", "CPU", "kernel", "portable"] in table
