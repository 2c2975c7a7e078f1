"""Tags parts of speech with a BiLSTM and a CRF, after Huang, Xu and Yu (2015).

It takes a CoNLL-U file, such as one from https://universaldependencies.org, and holds out its last
fifth. The baseline gives each word the tag that it had most often in training.
"""

import argparse
import collections
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_plugin
from tf_plugin import addons as tfa
from tf_plugin import trees

PADDING, UNKNOWN = 0, 1
Sentence = list[tuple[str, str]]  # Words, with their tags.


def shape_of(word: str) -> str:
    """Such as "Aa" for "Paris", and "9.9" for "3.14"."""
    kinds = (
        "9" if x.isdigit() else "A" if x.isupper() else "a" if x.isalpha() else "." for x in word
    )
    return "".join(kind for kind, _ in itertools.groupby(kinds))


# What the network is told of a word. All but the first still say something about a new one.
FEATURES: list[Callable[[str], str]] = [
    str.lower,
    lambda word: word[-3:].lower(),
    lambda word: word[-2:].lower(),
    lambda word: word[-1:].lower(),
    shape_of,
]


def features(word: str) -> list[tuple[int, str]]:
    return [(place, feature(word)) for place, feature in enumerate(FEATURES)]


def count_features(sentences: list[Sentence]) -> collections.Counter[tuple[int, str]]:
    return collections.Counter(x for each in sentences for word, _ in each for x in features(word))


def encode(sentences: list[Sentence], numbers: dict[Any, int], tags: list[str]) -> tf.data.Dataset:
    x = [[[numbers.get(x, UNKNOWN) for x in features(w)] for w, _ in each] for each in sentences]
    y = [[tags.index(tag) for _, tag in each] for each in sentences]
    ragged = tf.ragged.constant(x, ragged_rank=1), tf.ragged.constant(y)
    return tf.data.Dataset.from_tensor_slices(ragged).map(
        lambda x, y: (tuple(tf.unstack(x, axis=1)), y)
    )


def hide_rare_features(words: tf.data.Dataset, counts: list[int], seed: int) -> tf.data.Dataset:
    """A feature seen n times is unknown in one step of n + 1, so new words are trained for too."""
    chances = 1 / (1 + tf.constant([0] * (UNKNOWN + 1) + counts, tf.float32))
    generator = tf.random.Generator.from_seed(seed)  # A seeded op would repeat in each epoch.

    def hide(x: tf.Tensor) -> tf.Tensor:
        return tf.where(generator.uniform(tf.shape(x)) < tf.gather(chances, x), UNKNOWN, x)

    return words.map(lambda x, y: (tuple(map(hide, x)), y))


def build_model(feature_count: int, tag_count: int) -> keras.Model:
    layers = keras.layers
    inputs = tuple(keras.Input([None], dtype="int32") for _ in FEATURES)
    embedding = layers.Embedding(feature_count, 64, mask_zero=True)
    x = layers.Dropout(0.5)(layers.Add()([embedding(each) for each in inputs]))
    recurrent = layers.Bidirectional(layers.LSTM(64, return_sequences=True))
    recurrent.supports_masking = True  # Keras 3.16 would warn here, before the wrapper mends it.
    context = layers.Dropout(0.5)(recurrent(x))
    both = layers.Concatenate()([x, context])  # The CRF also sees the word itself.
    model = tfa.text.CRFModelWrapper(keras.Model(inputs, both), tag_count)
    model.compile(keras.optimizers.Adam(0.01), metrics=["accuracy"])
    return tf_plugin.accelerate(model)


def baseline_accuracy(train: list[Sentence], test: list[Sentence]) -> float:
    by_word: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for word, tag in (pair for sentence in train for pair in sentence):
        by_word[word.lower()][tag] += 1
    overall = collections.Counter(tag for sentence in train for _, tag in sentence)
    right = [
        by_word.get(word.lower(), overall).most_common(1)[0][0] == tag
        for sentence in test
        for word, tag in sentence
    ]
    return float(np.mean(right))


def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch", type=int, default=8, help="sentences in a step")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(arguments.seed)

    sentences = [
        list(zip(tree.tokens, tree.labels, strict=True))
        for tree in trees.stream(arguments.file, format="conllu", label_key="upos")
    ]
    if len(sentences) < 2 or arguments.epochs < 2:
        parser.error("it needs at least two sentences and two epochs")
    cut = len(sentences) * 4 // 5
    train, test = sentences[:cut], sentences[cut:]
    train_words, test_words = (sum(map(len, part)) for part in (train, test))
    counts, tags = count_features(train), sorted({tag for each in sentences for _, tag in each})
    numbers = {feature: number for number, feature in enumerate(counts, UNKNOWN + 1)}
    print(f"{train_words} words to train on, {test_words} held out, {len(tags)} tags")

    model = build_model(len(numbers) + UNKNOWN + 1, len(tags))
    examples = hide_rare_features(encode(train, numbers, tags), [*counts.values()], arguments.seed)
    batches = examples.shuffle(len(train)).padded_batch(arguments.batch)
    model.fit(batches, shuffle=False, verbose=2)  # The first epoch traces, so it is not timed.
    _, seconds = timed(
        model.fit, batches, initial_epoch=1, epochs=arguments.epochs, shuffle=False, verbose=2
    )
    print(f"training: {train_words * (arguments.epochs - 1) / seconds:,.0f} words a second")

    held_out = list(encode(test, numbers, tags).padded_batch(64))
    signature = [tuple(tf.TensorSpec([None, None], tf.int32) for _ in FEATURES)]
    tag = tf.function(lambda x: model(x), signature)
    tag(held_out[0][0])
    predicted, seconds = timed(lambda: [tag(x).numpy() for x, _ in held_out])
    right = sum(
        np.sum((guess == y) & (x[0] != PADDING))
        for guess, (x, y) in zip(predicted, held_out, strict=True)
    )
    print(f"tagging: {test_words / seconds:,.0f} words a second")
    print(f"held-out accuracy: {right / test_words:.1%}")
    print(f"most frequent tag: {baseline_accuracy(train, test):.1%}")


if __name__ == "__main__":
    main()
