"""Tells which package of Python's standard library a function comes from, by its syntax tree."""

import argparse
import ast
import sysconfig
import tokenize
from pathlib import Path

import keras
import numpy as np

from tf_plugin import trees

PACKAGES = "asyncio", "email", "importlib", "logging", "multiprocessing", "urllib", "xml"


def functions_of(package: str) -> trees.Forest:
    functions = []
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        with tokenize.open(path) as file:
            nodes = ast.walk(ast.parse(file.read()))
        functions += [n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    return trees.from_ast(functions)


def build_model(train: trees.Forest) -> keras.Model:
    labels, tokens = keras.Input((), dtype="string"), keras.Input((), dtype="string")
    parents = keras.Input((), dtype="int32")
    kinds, words = trees.Vocabulary.count(train.labels), trees.Vocabulary.count(train.tokens, 2)
    x = keras.layers.Embedding(len(kinds), 48)(kinds(labels))
    x += keras.layers.Embedding(len(words), 48)(words(tokens))
    h = trees.ChildSumTreeLSTM(48)(keras.layers.Dropout(0.3)(x), parents)
    logits = keras.layers.Dense(len(PACKAGES))(trees.TreePooling("max")(h, parents))
    model = keras.Model([labels, tokens, parents], logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    epochs = parser.parse_args().epochs
    keras.utils.set_random_seed(0)

    parts = [functions_of(package) for package in PACKAGES]
    forest = sum(parts, trees.Forest())
    classes = np.repeat(range(len(parts)), [len(part) for part in parts])
    held_out = np.random.default_rng(0).random(len(forest)) < 0.2
    train, test = (
        trees.dataset(
            forest[chosen],
            max_nodes=3000,
            inputs=("labels", "tokens"),
            tree_targets=classes[chosen],
            shuffle=True,
        )
        for chosen in (~held_out, held_out)
    )
    print(f"{len(forest)} functions, {forest.num_nodes} nodes")

    model = build_model(forest[~held_out])
    model.fit(train, epochs=epochs, shuffle=False)
    commonest = np.bincount(classes[held_out]).max() / held_out.sum()
    print(f"held-out accuracy: {model.evaluate(test, verbose=0)[1]:.1%}")
    print(f"always guessing the commonest package: {commonest:.1%}")


if __name__ == "__main__":
    main()
