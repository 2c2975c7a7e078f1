"""A wrapped model, layer, loss or activation does what the plain one does."""

import functools
import io
import itertools
import random
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.package.wrapped_models import CASES, LABELS, X, Y, chain, make, registered
from tf_plugin import gradients
from tf_plugin.elementwise import fuse


def scoped(model):
    return gradients.with_overrides(model, {})


every_wrapper = pytest.mark.parametrize("wrap", [fuse, scoped], ids=["fuse", "with_overrides"])
every_model = pytest.mark.parametrize("name", CASES)


def assert_close(actual, expected, tolerance=1e-5):
    keras.tree.assert_same_structure(actual, expected)
    for a, b in zip(keras.tree.flatten(actual), keras.tree.flatten(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def trained(case, model):
    random.seed(2)
    history = model.fit(case.x, case.y, batch_size=4, epochs=2, shuffle=False, verbose=0).history
    return {
        "history": history,
        "scores": model.evaluate(case.x, case.y, verbose=0, return_dict=True),
        "predictions": model.predict(case.x, verbose=0),
        "weights": model.get_weights(),
    }


def state_of(model):
    return [variable.numpy() for variable in (*model.weights, *model.optimizer.variables)]


@functools.cache
def plain(name):
    """The trained model and its results."""
    case = make(name)
    # So few steps take less time than a trace. But eagerly, Keras scores that one model otherwise.
    case.compile(case.model).run_eagerly = name != "named_outputs"
    return case.model, trained(case, case.model)


@every_wrapper
@every_model
@pytest.mark.filterwarnings("ignore:.compile.* was not called", "ignore:Skipping variable loading")
@pytest.mark.slow
def test_it_trains_and_is_stored_as_the_original(name, wrap, tmp_path):
    reference, expected = plain(name)
    case = make(name)
    wrapped = case.compile(wrap(case.model))
    tolerance = 2e-3 if name == "mixed_precision" else 1e-5
    # The wrappers' base class stores them and builds their optimizers, so they take those in turn.
    is_its_turn = wrap is [fuse, scoped][list(CASES).index(name) % 2]
    if wrapped.built and not is_its_turn:
        wrapped.optimizer.build(wrapped.trainable_weights)  # Or the step would be traced twice.
    assert_close(trained(case, wrapped), expected, tolerance)
    assert not case.model.compiled
    assert type(wrapped.optimizer) is type(reference.optimizer)
    if is_its_turn:
        check_files(name, wrap, wrapped, tolerance, tmp_path)


def check_files(name, wrap, wrapped, tolerance, tmp_path):
    reference, case = plain(name)[0], make(name)

    def fresh(wrap):
        case = make(name)
        model = case.compile(wrap(case.model))
        model(case.x)
        model.optimizer.build(model.trainable_variables)
        return model

    for source, wrap_target in ((wrapped, lambda model: model), (reference, wrap)):
        source.save_weights(tmp_path / "m.weights.h5")
        (target := fresh(wrap_target)).load_weights(tmp_path / "m.weights.h5")
        assert_close(state_of(target), state_of(source), 0)
        checkpoint = tf.train.Checkpoint(model=source).write(tmp_path / "checkpoint")
        tf.train.Checkpoint(model=(target := fresh(wrap_target))).read(checkpoint).expect_partial()
        assert_close(state_of(target), state_of(source), 0)

    for model, file in ((wrapped, "wrapped.keras"), (reference, "plain.keras")):
        model.save(tmp_path / file)
    loaded, control = (
        keras.saving.load_model(tmp_path / f"{x}.keras") for x in ("wrapped", "plain")
    )
    assert (type(loaded), loaded.compiled) == (type(wrapped), control.compiled)
    assert_close(loaded(case.x), wrapped(case.x))
    if control.compiled:
        assert_close(state_of(loaded), state_of(control), tolerance)


@every_wrapper
@every_model
def test_it_describes_itself_as_the_original(name, wrap):
    def description(model):
        names = "name built trainable dtype_policy layers weights input inputs output outputs"
        names += " input_shape output_shape output_names metrics_names supports_masking"
        printed = io.StringIO()
        model.summary(print_fn=printed.write)
        found = [getattr(model, name, "absent") for name in names.split()]
        return repr(found), printed.getvalue(), model.get_layer(index=0)

    model = make(name).model
    assert description(wrap(model)) == description(wrap(wrap(model))) == description(model)


@every_wrapper
@pytest.mark.slow
def test_a_compiled_model_gives_a_compiled_one(wrap):
    case = make("named_outputs")
    wrapped = wrap(case.compile(case.model))
    assert_close(trained(case, wrapped), plain("named_outputs")[1])


@every_wrapper
def test_a_checkpoint_waits_for_weights_that_are_made_later(wrap, tmp_path):
    source = make("subclassed").model
    source.scale.assign([2, 3])
    target = wrap(type(source)())
    tf.train.Checkpoint(model=target).read(tf.train.Checkpoint(model=source).write(tmp_path / "c"))
    target(X)
    assert_close(target(X), source(X))


@every_wrapper
def test_later_changes_to_the_original_are_followed(wrap):
    norm, dropout = layers.BatchNormalization(momentum=0.0), layers.Dropout(0.9)
    wrapped = wrap(model := chain(norm, dropout))
    wrapped(X, training=True)
    wrapped.trainable, dropout.rate = False, 0.0
    assert_close(wrapped(X + 5, training=True), model(X + 5, training=True))
    assert_close(norm.moving_mean, X.mean(0))


@every_wrapper
def test_stateless_calls_use_the_weights_that_they_are_given(wrap):
    wrapped = wrap(chain(layers.Dense(1, "relu", use_bias=False)))
    for weight in (1.0, -2.0):
        output, _ = wrapped.stateless_call([tf.fill([3, 1], weight)], [], X)
        assert_close(output, np.maximum(weight * X.sum(1, keepdims=True), 0))


@every_wrapper
@pytest.mark.slow
def test_layers_inside_a_model(wrap):
    def run(wrap, eagerly=False):
        random.seed(0)
        x = keras.Input((3,))
        shared = wrap(layers.Dense(3, "tanh", activity_regularizer="l2"))
        h = layers.RepeatVector(2)(shared(shared(x)))
        h = layers.TimeDistributed(wrap(layers.Dense(2, "elu")))(h)
        h = layers.Bidirectional(wrap(layers.GRU(2, return_sequences=True)))(h)
        h = layers.RNN(wrap(layers.GRUCell(2)))(h)
        heads = [wrap(layers.Dense(1, "sigmoid", name="cls")), wrap(layers.Dense(2, name="box"))]
        model = keras.Model(x, [head(h) for head in heads])
        model.compile("sgd", {"cls": "bce", "box": "mse"}, run_eagerly=eagerly)
        model.optimizer.build(model.trainable_weights)  # Or the step would be traced twice.
        box = model.get_layer("box")
        scores = model.train_on_batch(X, {"cls": LABELS, "box": Y}, return_dict=True)
        return scores, box.units, box.kernel.numpy(), box.output.shape[1]

    assert_close(run(wrap), run(lambda layer: layer, eagerly=True))


@every_wrapper
def test_a_layer_keeps_its_default_for_training(wrap):
    class Doubling(keras.Layer):
        def call(self, x, training=True):
            return 2 * x if training else x

    assert_close(wrap(Doubling())(X), 2 * X)


@every_wrapper
def test_a_wrapper_and_its_original_can_be_in_one_model(wrap, tmp_path):
    x, dense = keras.Input((3,)), layers.Dense(3, "tanh")
    keras.Model(x, [wrap(dense)(x), dense(x), wrap(dense)(x)]).save(tmp_path / "m.keras")
    assert_close(keras.saving.load_model(tmp_path / "m.keras")(X), [dense(X)] * 3)
    assert_close(chain(wrap(dense), dense)(X), dense(dense(X)))
    with pytest.raises(ValueError, match="used 2 times"):
        keras.Model(x, [dense(x), layers.Dense(1, name=dense.name)(x)])


class TwoLayers(keras.Model):
    def __init__(self, first, second):
        super().__init__()
        # Keras visits the attributes by name, and `layers` between these two.
        self.a, self.z = first, second

    def call(self, x):
        return self.z(self.a(x))


@every_wrapper
@pytest.mark.parametrize("join", [chain, TwoLayers])
def test_weights_files_do_not_depend_on_which_layers_are_wrapped(wrap, join, tmp_path):
    def model(*wrapped):
        made = join(*(wrap(layers.Dense(3)) if each else layers.Dense(3) for each in wrapped))
        made(X)
        return made

    models = [model(True, False), model(False, True), model(False, False), model(True, True)]
    for source, target in itertools.pairwise(models):
        source.save_weights(tmp_path / "m.weights.h5")
        target.load_weights(tmp_path / "m.weights.h5")
        assert_close(target.get_weights(), models[0].get_weights(), 0)


@every_wrapper
def test_a_class_with_its_own_fit_and_settings(wrap):
    class Task(TwoLayers):
        scale = 1.0

        def call(self, x):
            return self.scale * super().call(x)

        def fit(self, *arguments, **keywords):
            return super().fit(*arguments, **keywords)

    task = wrap(Task(layers.Dense(2, "gelu"), layers.Dense(2)))
    task.scale = 0.0
    task.compile("sgd", "mse")
    history = task.fit(X, Y, validation_data=(X, Y), verbose=0).history
    assert history["val_loss"] == [pytest.approx(np.mean(Y**2))]


@every_wrapper
def test_call_sees_the_optimizer_and_what_the_users_methods_set(wrap):
    class Annealed(TwoLayers):
        def compile(self, scale):
            super().compile("sgd", "mse")
            self.scale, self._shift = scale, 1.0

        def call(self, x):
            step = keras.ops.cast(self.optimizer.iterations, "float32")
            return super().call(x) * self.scale * step + self._shift

    def run(wrap):
        random.seed(0)
        model = Annealed(layers.Dense(2), layers.Dense(2))
        model.predict_step = lambda data: 7 * data
        model = wrap(model)
        model.compile(2.0)
        losses = model.fit(X, Y, epochs=2, shuffle=False, verbose=0).history["loss"]
        return losses, model.predict(X, verbose=0)

    assert_close(run(wrap), run(lambda model: model))


def test_a_legacy_file_that_would_not_load_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="save its `original`"):
        fuse(chain(layers.Dense(1))).save(tmp_path / "m.h5")
    assert not list(tmp_path.iterdir())


def test_rules_reach_layers_that_the_users_methods_call():
    case = make("own_steps")
    frozen = gradients.with_overrides(case.model, {"Tanh": lambda op, upstream: 0 * upstream})
    before = case.model.body.kernel.numpy()
    case.compile(frozen).fit(X, Y, verbose=0)
    assert_close(case.model.body.kernel, before, 0)
    assert (case.model.scale.numpy() != 1).all()
    case.model.weight = 1.0
    with tf.GradientTape() as tape:
        error = frozen.error(X, Y)
    assert not tape.gradient(error, case.model.body.kernel).numpy().any()


def test_a_fused_loss_has_weights_masks_and_its_reduction():
    true, errors = tf.zeros([2, 1]), tf.constant([[1.0], [3.0]])
    mse = fuse(keras.losses.MeanSquaredError())
    assert mse(true, errors, sample_weight=[1.0, 0.0]) == 0.5
    model = chain(layers.Identity(), shape=(1,))
    model.compile(loss=mse, weighted_metrics=[fuse(keras.metrics.MeanAbsoluteError())])
    scores = model.evaluate(errors, true, 1, 0, np.float32([1, 3]), return_dict=True)
    assert scores == {"loss": 14.0, "mean_absolute_error": 2.5}
    assert fuse(keras.losses.MeanSquaredError(None))(true, errors).numpy().tolist() == [1, 9]
    assert_close(mse(true[None], layers.Masking(3.0)(errors[None])), 1)


@pytest.mark.parametrize(
    "loss", [keras.losses.BinaryCrossentropy(), keras.losses.binary_crossentropy]
)
def test_fused_losses_and_activations_pass_logits_on(loss):
    probability = fuse(keras.activations.sigmoid)(tf.constant([[40.0]]))
    assert_close(np.ravel(fuse(loss)(tf.zeros([1, 1]), probability)), np.float32([40]))


@registered
def bent(x):
    return x * tf.sigmoid(2 * x)


@registered
@fuse
def fused_first(y_true, y_pred):
    return tf.reduce_mean(tf.abs(y_true - y_pred) ** 3, -1)


@pytest.mark.parametrize("loss", [fuse(keras.losses.LogCosh("sum")), fused_first])
def test_fused_activations_losses_and_metrics_are_saved(loss, tmp_path):
    model = chain(layers.Dense(2, fuse(bent)), layers.Activation(fuse(keras.activations.mish)))
    model.compile("sgd", loss, metrics=[fuse(keras.metrics.MeanAbsoluteError()), fused_first])
    expected = model.evaluate(X, Y, verbose=0, return_dict=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        model.save(tmp_path / "m.keras")
        loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert_close(loaded.evaluate(X, Y, verbose=0, return_dict=True), expected)
    assert loaded.layers[0].activation.explain(X).rows[0].region == 1
    assert loaded.loss.explain(Y, Y).rows[0].node
