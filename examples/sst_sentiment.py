"""Five-class sentiment on the Stanford Sentiment Treebank, with a binary Tree-LSTM.

The settings follow Tai, Socher and Manning (2015), but without pretrained word vectors. The folder
holds train.txt, dev.txt and test.txt, from https://nlp.stanford.edu/sentiment/.

The trained model is exported, and a new process then serves it on the raw lines of test.txt.
"""

import argparse
import subprocess
import sys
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


def lower(tokens: Any) -> tf.Tensor:
    """Training and serving share this op, so that they spell every word alike."""
    return tf.strings.lower(tokens, "utf-8")


def words(forest: trees.Forest) -> list[str]:
    return [word.decode() for word in lower(forest.tokens).numpy()]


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


def export(model: keras.Model, path: Path) -> None:
    """Saves a function from trees in brackets to the class probabilities of their sentences."""

    def from_text(texts: tf.Tensor) -> tf.Tensor:
        batch = trees.decode(texts, "ptb")
        parents = trees.flat_parents(batch["parents"])
        logits = model([lower(batch["tokens"].flat_values), parents], training=False)
        return tf.nn.softmax(logits[parents == -1])

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", from_text, [tf.TensorSpec([None], tf.string)])
    archive.write_out(str(path), verbose=False)


def serve(path: Path, file: Path) -> None:
    """Needs only the exported folder, and the plugin's ops."""
    served = tf.saved_model.load(str(path))
    lines = tf.data.TextLineDataset(str(file)).filter(lambda line: tf.strings.strip(line) != "")
    predicted = np.concatenate([np.argmax(served.serve(texts), 1) for texts in lines.batch(256)])
    truth = [int(tree.labels[0]) for tree in trees.stream(file)]
    print(f"served from raw text, root accuracy: {np.mean(predicted == truth):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, default="sst_model", help="the folder to export to")
    parser.add_argument("--serve", action="store_true", help="only serve the exported model")
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.model, arguments.folder / "test.txt")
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
    print(f"test root accuracy: {root_accuracy(model, test):.1%}", flush=True)

    export(model, arguments.model)
    options = ["--serve", f"--model={arguments.model}", "--", str(arguments.folder)]
    process = [sys.executable, __file__, *options]
    print(subprocess.run(process, stdout=subprocess.PIPE, text=True, check=True).stdout, end="")


if __name__ == "__main__":
    main()
