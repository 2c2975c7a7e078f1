"""Tells which package of Python's standard library a function comes from, by its syntax tree.

It trains the model with and without the labels of the edges, and reports what they add.
"""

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=1, help="how many times to train each model")
    arguments = parser.parse_args()

    parts = [functions_of(package) for package in PACKAGES]
    forest = sum(parts, trees.Forest())
    classes = np.repeat(range(len(parts)), [len(part) for part in parts])
    held_out = np.random.default_rng(0).random(len(forest)) < 0.2
    print(f"{len(forest)} functions, {forest.num_nodes} nodes, {held_out.sum()} functions held out")

    def accuracy(columns: tuple[str, ...], seed: int) -> float:
        keras.utils.set_random_seed(seed)
        train, test = (
            trees.dataset(
                forest[chosen],
                max_nodes=3000,
                inputs=columns,
                tree_targets=classes[chosen],
                shuffle=True,
            )
            for chosen in (~held_out, held_out)
        )
        model = build_model(forest[~held_out], columns)
        model.fit(train, epochs=arguments.epochs, shuffle=False, verbose=0)
        result = model.evaluate(test, verbose=0)[1]
        print(f"seed {seed}, from {', '.join(columns)}: {result:.1%}")
        return result

    without, with_edges = (
        np.mean([accuracy(columns, seed) for seed in range(arguments.seeds)])
        for columns in (("labels", "tokens"), ("labels", "tokens", "edges"))
    )
    commonest = np.bincount(classes[held_out]).max() / held_out.sum()
    print(f"held-out accuracy: {with_edges:.1%}")
    gain = 100 * (with_edges - without)
    print(f"without edge labels: {without:.1%}, so they add {gain:+.1f} points")
    print(f"always guessing the commonest package: {commonest:.1%}")


if __name__ == "__main__":
    main()
