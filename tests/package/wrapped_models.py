"""Many kinds of Keras model, each with data to train it on."""

import random
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_random = np.random.default_rng(0)
ROWS = 10  # With batches of 4, the last is short.
X, Y = (_random.normal(size=(ROWS, n)).astype("float32") for n in (3, 2))
LABELS, TOKENS = _random.integers(0, 2, (ROWS, 1)), _random.integers(0, 4, (ROWS, 5))
registered = keras.saving.register_keras_serializable("tests")


class Case(NamedTuple):
    model: keras.Model
    x: Any = X
    y: Any = Y
    options: Any = None  # For `compile`.

    def compile(self, model):
        options = {"loss": "mse"} if self.options is None else self.options
        model.compile(keras.optimizers.SGD(0.05, momentum=0.5), **options)
        return model


def chain(*parts, shape=(3,), dtype=None):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *parts])


def regularised():
    first = layers.Dense(4, "gelu", kernel_regularizer="l2", activity_regularizer="l1")
    return Case(chain(first, layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(2)))


def unbuilt():
    return Case(keras.Sequential([layers.Dense(4, "tanh"), layers.Dense(2)]))


def named_outputs():
    inputs = {"a": keras.Input((3,), name="a"), "b": keras.Input((3,), name="b")}
    h = layers.Dense(4, "relu", name="trunk")(inputs["a"] * inputs["b"])
    outputs = [layers.Dense(1, "sigmoid", name="cls")(h), layers.Dense(2, name="box")(h)]
    options = {"loss": {"cls": "bce", "box": "mse"}, "metrics": {"cls": ["accuracy"]}}
    targets = {"cls": LABELS, "box": Y}
    return Case(keras.Model(inputs, outputs), {"a": X, "b": X + 1}, targets, options)


def saturated():
    """The loss is right only if it is computed from the logits."""
    head = layers.Dense(2, "softmax", kernel_initializer=keras.initializers.RandomNormal(0, 50))
    return Case(chain(head), X, LABELS, {"loss": "sparse_categorical_crossentropy"})


def mixed_precision():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        return Case(chain(layers.Dense(4, "tanh"), layers.Dense(2, dtype="float32")))
    finally:
        keras.config.set_dtype_policy("float32")


def masked():
    parts = layers.Embedding(4, 3, mask_zero=True), layers.Dense(1, "tanh")
    return Case(chain(*parts, shape=(5,), dtype="int32"), TOKENS, np.float32(TOKENS[..., None]))


@registered
class Counting(keras.Model):
    """Has weights, a loss and a metric of its own."""

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.body, self.activity = layers.Dense(2, "tanh"), keras.metrics.Mean("activity")

    def build(self, shape):
        self.body.build(shape)
        self.scale = self.add_weight((2,), "ones")

    def call(self, x):
        y = self.body(x) * self.scale
        self.add_loss(0.1 * tf.reduce_mean(y * y))
        self.activity.update_state(tf.abs(y))
        return y


@registered
class OwnSteps(Counting):
    """Trains its layers without `call`, and builds on Keras's methods by `super()`."""

    def compile(self, optimizer, weight):
        super().compile(optimizer, loss="mae")
        self.weight = weight

    def error(self, x, y):
        return self.weight * tf.reduce_mean((self.body(x) * self.scale - y) ** 2)

    def train_step(self, data):
        with tf.GradientTape() as tape:
            error = self.error(*data)
        self.optimizer.apply(tape.gradient(error, self.trainable_weights), self.trainable_weights)
        return {"error": error}

    def predict_step(self, data):
        return super().predict_step(data) + 1


@registered
class OwnLoss(keras.Model):
    """A functional model of the user's own class."""

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        return 3 * super().compute_loss(x, y, y_pred, sample_weight)


def own_loss():
    x = keras.Input((3,))
    return Case(OwnLoss(x, layers.Dense(2, "tanh")(x)))


CASES = {
    **{f.__name__: f for f in (regularised, unbuilt, named_outputs, saturated, mixed_precision)},
    "masked": masked,
    "subclassed": lambda: Case(Counting()),
    "own_steps": lambda: Case(OwnSteps(), options={"weight": 2.0}),
    "own_loss": own_loss,
}


def make(name):
    """The same weights and random state each time."""
    random.seed(1)
    case = CASES[name]()
    if name != "unbuilt":
        case.model(case.x)
    return case
