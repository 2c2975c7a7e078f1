"""Five-class sentiment on the Stanford Sentiment Treebank, with a binary Tree-LSTM.

The settings follow Tai, Socher and Manning (2015), but without pretrained word vectors. The folder
holds train.txt, dev.txt and test.txt, from https://nlp.stanford.edu/sentiment/.
"""

import argparse
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import trees

BATCH = 25


class SparseAdagrad(keras.optimizers.Adagrad):
    """Updates only the words in the batch. Keras's passes over the whole embedding each step."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if not isinstance(gradient, tf.IndexedSlices):
            return super().update_step(gradient, variable, learning_rate)
        rows, places = tf.unique(gradient.indices)
        summed = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
        squares = self._accumulators[self._get_variable_index(variable)].value
        squares.scatter_add(tf.IndexedSlices(summed**2, rows))
        step = learning_rate * summed * tf.math.rsqrt(tf.gather(squares, rows) + self.epsilon)
        variable.scatter_sub(tf.IndexedSlices(step, rows))


def words(forest: trees.Forest) -> list[str]:
    return [token.lower() for token in forest.tokens]


def build_model(vocabulary: trees.Vocabulary) -> keras.Model:
    tokens, parents = keras.Input((), dtype="string"), keras.Input((), dtype="int32")
    small = keras.initializers.RandomUniform(-0.05, 0.05)
    l2 = keras.regularizers.L2(1e-4 / 2)
    x = keras.layers.Embedding(len(vocabulary), 300, small)(vocabulary(tokens))
    lstm = trees.NaryTreeLSTM(
        150, leaf_inputs_only=True, kernel_regularizer=l2, recurrent_regularizer=l2
    )
    h = lstm(keras.layers.Dropout(0.5)(x), parents)
    logits = keras.layers.Dense(5, kernel_regularizer=l2)(keras.layers.Dropout(0.5)(h))
    model = keras.Model([tokens, parents], logits)
    model.compile(
        SparseAdagrad(0.05, initial_accumulator_value=0, epsilon=1e-12),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="sum"),
    )
    return model


def root_accuracy(model: keras.Model, forest: trees.Forest) -> float:
    predicted = model.predict(trees.dataset(forest, 256, inputs=words), verbose=0).argmax(1)
    return float(np.mean((predicted == forest.labels.astype(int))[forest.parents == -1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(arguments.seed)

    train, dev, test = (trees.read(arguments.folder / f"{n}.txt") for n in ("train", "dev", "test"))
    # Words seen once count as unknown, which gives that embedding something to learn from.
    model = build_model(trees.Vocabulary.count(words(train), min_count=2))

    def score(epoch: int, logs: dict[str, Any]) -> None:
        logs["dev_root_accuracy"] = root_accuracy(model, dev)

    best = keras.callbacks.EarlyStopping(
        "dev_root_accuracy", patience=arguments.epochs, mode="max", restore_best_weights=True
    )
    model.fit(
        trees.dataset(train, BATCH, inputs=words, node_targets="labels", shuffle=True),
        epochs=arguments.epochs,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=score), best],
        shuffle=False,
    )
    print(f"best epoch: {best.best_epoch + 1}, with dev root accuracy {best.best:.1%}")
    print(f"test root accuracy: {root_accuracy(model, test):.1%}")


if __name__ == "__main__":
    main()
