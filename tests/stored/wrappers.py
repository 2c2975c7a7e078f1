"""Usage: python -m tests.stored.wrappers FOLDER. Stores wrapped models in every way that users do.

A folder that exists is never written again.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tf_plugin import elementwise, gradients

X = np.float32([[1, -2], [0.5, 3], [-1, 1]])


@keras.saving.register_keras_serializable(package="stored")
class Scaled(keras.Model):
    def build(self, shape):
        self.dense, self.tail = layers.Dense(2, "relu"), layers.Dense(2)
        self.dense.build(shape)
        self.tail.build(shape)
        self.scale = self.add_weight([2], "random_normal")

    def call(self, x):
        return self.tail(self.dense(x)) * self.scale


def chain(*parts):
    return keras.Sequential([keras.Input([2]), *parts])


def functional():
    x = keras.Input([2])
    return keras.Model(x, layers.Dense(2)(layers.Dense(2, "relu")(x)))


def scoped(model):
    return gradients.with_overrides(model, {})


MODELS = {
    # Its own layout looks most like that of a wrapper.
    "nested_chain": lambda: elementwise.fuse(chain(chain(layers.Dense(2, "relu")))),
    "functional": lambda: gradients.guided_backprop(functional()),
    "subclassed": lambda: scoped(Scaled()),
    "twice": lambda: elementwise.fuse(scoped(functional())),
    "inside": lambda: chain(elementwise.fuse(layers.Dense(2, "relu")), scoped(functional())),
}


def built(name):
    model = MODELS[name]()
    model.compile("adam", "mse")
    model(X)
    model.optimizer.build(model.trainable_variables)
    return model


def after_a_step(model):
    model.train_on_batch(X, X)
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()])


def main(folder):
    folder.mkdir()
    keras.utils.set_random_seed(0)
    expected = {}
    for name in MODELS:
        model = built(name)
        after_a_step(model)
        model.save(folder / f"{name}.keras")
        model.save_weights(folder / f"{name}.weights.h5")
        tf.train.Checkpoint(model=model).write(folder / name)
        expected[name] = after_a_step(model)
    np.savez(folder / "next_weights.npz", **expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
