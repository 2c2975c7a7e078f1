"""`fit` gives the same losses, weights and optimizer state, accelerated or not."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from packaging.version import Version

import tf_plugin
from tests.graphs import op_types
from tests.nn.models import (
    LABELS,
    ROWS,
    STOCK,
    TOKENS,
    assert_same,
    both_ways,
    chain,
    classifier,
    compare_training,
    ops_of_a_step,
    text_classifier,
)
from tests.processes import run_python


def test_the_whole_step_is_native_and_the_optimizer_stays_the_users_own():
    model = compare_training(
        classifier,
        ROWS,
        optimizer=lambda: optimizers.AdamW(0.01, 0.1, global_clipnorm=0.5, use_ema=True),
        metrics=["accuracy"],
        class_weight={0: 0.5, 1: 2.0, 2: 1.0},
        builds=False,
    )
    counts = ops_of_a_step(model, ROWS)
    assert not counts.keys() & STOCK
    assert counts.keys() >= {"ApplyFusedUpdate", "FastDenseCrossEntropyGrad", "FastDropout"}
    assert type(model.optimizer) is optimizers.AdamW
    assert "_fusion" not in vars(model.optimizer)
    assert_same(
        *both_ways(model, lambda: (model.evaluate(ROWS, LABELS, 4, 0), model.predict(ROWS, 4, 0)))
    )


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: optimizers.AdamW(0.01, 0.1),
        lambda: optimizers.Nadam(0.01),
        lambda: optimizers.Ftrl(0.1),
        lambda: optimizers.RMSprop(0.01, momentum=0.5),
        lambda: optimizers.SGD(0.1, 0.9, clipnorm=0.01),
    ],
)
def test_repeated_rows_of_an_embedding_are_updated_as_keras_does(optimizer):
    def make():
        pooling = layers.GlobalAveragePooling1D()
        return chain(TOKENS, layers.Embedding(12, 4), pooling, layers.Dense(3))

    compare_training(make, TOKENS, optimizer=optimizer)


def test_a_language_model_with_masks_weights_an_ignored_class_and_a_metric():
    def make():
        return chain(TOKENS, layers.Embedding(10, 4, mask_zero=True), layers.Dense(10))

    targets, weights = np.where(TOKENS == 5, -1, TOKENS[::-1]), np.float32(TOKENS % 3)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    options = {"weighted_metrics": ["sparse_categorical_accuracy"], "sample_weight": weights}
    model = compare_training(make, TOKENS, targets, loss=loss, **options)
    # Earlier releases multiply the logits by the mask, which keeps the two gradients apart.
    if Version(keras.__version__) >= Version("3.15.1"):
        counts = ops_of_a_step(model, TOKENS, targets)
        assert (counts["FastDenseCrossEntropyGrad"], counts["FastCrossEntropyGrad"]) == (1, 0)


def test_a_loss_reads_the_logits_behind_a_softmax():
    def make():
        return chain(
            ROWS, layers.Dense(3, "softmax", kernel_initializer=keras.initializers.Identity(90))
        )

    model = compare_training(make, ROWS, loss="sparse_categorical_crossentropy")
    assert not ops_of_a_step(model, ROWS).keys() & STOCK


def test_a_label_out_of_range_is_refused_before_anything_changes():
    model = tf_plugin.accelerate(chain(ROWS, layers.Dense(2)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    before = model.get_weights()
    with pytest.raises(tf.errors.InvalidArgumentError, match="label value of 2"):
        model.train_on_batch(ROWS, LABELS)
    np.testing.assert_equal(model.get_weights(), before)


class Adversarial(keras.Model):
    def __init__(self):
        super().__init__()
        self.body, self.unused = classifier(), self.add_weight([2], "ones")

    def call(self, x, training=False):
        return self.body(x, training=training)

    def train_step(self, data):
        x, y = data
        for _ in range(2):
            with tf.GradientTape() as tape:
                tape.watch(x)
                logits = self.body(x, training=True)
                loss = self.compute_loss(x, y, logits)
            of_x, of_logits, *gradients = tape.gradient(loss, [x, logits, *self.trainable_weights])
            x += 0.1 * of_x
        self.optimizer.apply(gradients, self.trainable_weights)
        return {"own": loss, "slope": tf.norm(of_logits)}


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_a_custom_step_that_calls_the_parts_of_its_model():
    model = compare_training(
        Adversarial, ROWS, optimizer=lambda: optimizers.SGD(0.1, weight_decay=0.5)
    )
    assert not ops_of_a_step(model, ROWS).keys() & STOCK


def test_callbacks_that_change_things_and_several_steps_in_one_call():
    def callbacks(model):
        def change(epoch, _):
            model.optimizer.learning_rate = 0.1 / (1 + epoch)
            model.set_weights([0.9 * weight for weight in model.get_weights()])

        return [keras.callbacks.LambdaCallback(on_epoch_begin=change)]

    compare_training(classifier, ROWS, callbacks=callbacks, steps_per_execution=2)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy):
    keras.config.set_dtype_policy(policy)
    try:
        compare_training(classifier, ROWS, tolerance=2e-2)
    finally:
        keras.config.set_dtype_policy("float32")


def test_it_can_be_switched_on_twice_and_off_and_leaves_xla_and_eager_calls_alone():
    model = classifier()
    attributes = set(vars(model))

    def native(function):
        return {name for name in op_types(function, ROWS) if name in tf_plugin.raw_ops.__all__}

    assert tf_plugin.accelerate(tf_plugin.accelerate(model)) is model
    assert "FastDense" in native(lambda x: model(x))
    assert not native(tf.function(lambda x: model(x), jit_compile=True))
    assert not native(lambda x: tf.vectorized_map(lambda row: model(row[None]), x))
    tf_plugin.accelerate(model, False)
    assert not native(lambda x: model(x))
    assert set(vars(model)) == attributes
    with pytest.raises(TypeError, match="must be a Keras 3 model"):
        tf_plugin.accelerate(layers.Dense(2))


def test_a_base_class_that_comes_after_model_is_still_called():
    class Doubles(keras.Layer):
        def __call__(self, x):
            return 2 * super().__call__(x)

    class Model(keras.Model, Doubles):
        def call(self, x):
            return x

    model = tf_plugin.accelerate(Model())
    assert_same([2 * ROWS] * 2, [model(ROWS), tf.function(lambda x: model(x))(ROWS)])


LOAD = """
import sys, keras, numpy as np, tensorflow as tf
x, y = (np.load(f"{name}.npy") for name in "xy")
model = keras.saving.load_model("model.keras")
exported, own = map(tf.saved_model.load, ["exported", "own"])
results = [exported.serve(x), own.run(x)]
model.train_on_batch(x, y)
np.save("results.npy", [*results, model(x)])
assert "tf_plugin" not in sys.modules
"""


@pytest.mark.slow
def test_saved_files_load_and_resume_without_the_package(tmp_path):
    model = compare_training(text_classifier, TOKENS, optimizer="adam")
    module, spec = tf.Module(), tf.TensorSpec([None, 5], tf.int32)
    module.weights = [weight.value for weight in model.variables]
    module.run = tf.function(lambda x: model(x), input_signature=[spec])
    before = module.run(TOKENS)
    with pytest.raises(ValueError, match="traced from an accelerated model"):
        tf.saved_model.save(module, tmp_path / "early", module.run.get_concrete_function())
    tf.saved_model.save(module, tmp_path / "own")
    model.export(tmp_path / "exported", verbose=False)
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", TOKENS)
    np.save(tmp_path / "y.npy", LABELS)
    run_python("-c", LOAD, cwd=tmp_path)
    model.train_on_batch(TOKENS, LABELS)
    assert_same([before, before, model(TOKENS)], list(np.load(tmp_path / "results.npy")))
