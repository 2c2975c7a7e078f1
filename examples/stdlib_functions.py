"""Tells which package of Python's standard library a function comes from, by its syntax tree.

It writes the functions as JSON records such as {"label": 1, "ast": {...}}, and trains on that file,
with and without the labels of the edges. It then exports a model that takes such records as text.
"""

import argparse
import ast
import sysconfig
import tempfile
import tokenize
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import trees

PACKAGES = "asyncio", "email", "importlib", "logging", "multiprocessing", "urllib", "xml"
COLUMNS = "labels", "tokens", "edges"


def functions_of(package: str) -> trees.Forest:
    functions = []
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        with tokenize.open(path) as file:
            nodes = ast.walk(ast.parse(file.read()))
        functions += [n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    return trees.from_ast(functions)


def write_records(path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for label, package in enumerate(PACKAGES):
            for function in functions_of(package):
                tree = trees.unparse(function, "json", drop=["fields"]).strip()
                file.write(f'{{"label": {label}, "ast": {tree}}}\n')


def build_model(train: trees.Forest, columns: tuple[str, ...]) -> keras.Model:
    strings = [keras.Input((), dtype="string", name=column) for column in columns]
    parents = keras.Input((), dtype="int32")
    x = 0
    for column, values in zip(columns, strings, strict=True):
        vocabulary = trees.Vocabulary.count(getattr(train, column), min_count=2)
        x += keras.layers.Embedding(len(vocabulary), 48)(vocabulary(values))
    h = trees.ChildSumTreeLSTM(48)(keras.layers.Dropout(0.3)(x), parents)
    logits = keras.layers.Dense(len(PACKAGES))(trees.TreePooling("max")(h, parents))
    model = keras.Model([*strings, parents], logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    return model


def train_and_test(
    train: trees.Forest, test: trees.Forest, columns: tuple[str, ...], seed: int, epochs: int
) -> tuple[keras.Model, float]:
    keras.utils.set_random_seed(seed)
    train_batches, test_batches = (
        trees.dataset(part, max_nodes=3000, inputs=columns, tree_targets="label", shuffle=True)
        for part in (train, test)
    )
    model = build_model(train, columns)
    model.fit(train_batches, epochs=epochs, shuffle=False, verbose=0)
    accuracy = model.evaluate(test_batches, verbose=0)[1]
    print(f"seed {seed}, from {', '.join(columns)}: {accuracy:.1%}")
    return model, accuracy


def export(model: keras.Model, folder: Path) -> None:
    """Saves a model that maps records to classes. A record needs no label."""

    def classify(records: tf.Tensor) -> tf.Tensor:
        batch = trees.decode(records, "json", tree_key="ast", edges=True)
        strings = [batch[column].flat_values for column in COLUMNS]
        return tf.argmax(model([*strings, trees.flat_parents(batch["parents"])]), 1)

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", classify, [tf.TensorSpec([None], tf.string)])
    archive.write_out(str(folder), verbose=False)


def run(folder: Path, epochs: int, seeds: int) -> None:
    records = folder / "functions.jsonl"
    write_records(records)
    forest = trees.read(records, tree_key="ast", fields=["label"])
    held_out = np.random.default_rng(0).random(len(forest)) < 0.2
    train, test = forest[~held_out], forest[held_out]
    print(f"{len(forest)} functions, {forest.num_nodes} nodes, {len(test)} functions held out")

    accuracies = np.zeros((2, seeds))
    for row, columns in enumerate([COLUMNS[:2], COLUMNS]):
        for seed in range(seeds):
            model, accuracies[row, seed] = train_and_test(train, test, columns, seed, epochs)
    without, with_edges = accuracies.mean(1)
    classes = test.fields["label"][test.parents == -1]
    print(f"held-out accuracy: {with_edges:.1%}")
    gain = 100 * (with_edges - without)
    print(f"without edge labels: {without:.1%}, so they add {gain:+.1f} points")
    print(f"always guessing the commonest package: {np.bincount(classes).max() / len(test):.1%}")

    export(model, folder / "served")
    lines = tf.boolean_mask(records.read_bytes().splitlines(), held_out)
    served = tf.saved_model.load(folder / "served")
    guesses = served.serve(lines).numpy()
    print(f"the last model, served on lines of JSON: {np.mean(guesses == classes):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=1, help="how many times to train each model")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to keep the file and the model"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        run(folder, arguments.epochs, arguments.seeds)


if __name__ == "__main__":
    main()
