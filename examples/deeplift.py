"""DeepLIFT's rescale rule (Shrikumar et al. 2017), as an override of a network's activations.

It explains a classifier of scikit-learn's digits, whose activations are SiLUs. The attributions of
the pixels add up to the change in a score from a blank image, which gradient times input does not.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import gradients


def rescale(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    """Uses the slope of the chord from each baseline, which are the second half of the batch."""
    run, rise = (tf.subtract(*tf.split(each, 2)) for each in (op.inputs[0], op.outputs[0]))
    run, rise = tf.concat([run, run], 0), tf.concat([rise, rise], 0)
    chord = upstream * tf.math.divide_no_nan(rise, run)
    return tf.where(tf.abs(run) < 1e-4, gradients.original(op, upstream), chord)


def attribute(
    score: Callable[[tf.Tensor], tf.Tensor], x: Any, baseline: Any, activations: Sequence[Any]
) -> tf.Tensor:
    """`score` must be linear but for the `activations`, and treat each example on its own."""
    both = tf.concat([x, tf.broadcast_to(baseline, tf.shape(x))], 0)
    with tf.GradientTape() as tape, gradients.override(dict.fromkeys(activations, rescale)):
        tape.watch(both)
        scores = score(both)
    return tf.split(tape.gradient(scores, both), 2)[0] * (x - baseline)


def main() -> None:
    from sklearn import datasets

    keras.utils.set_random_seed(0)
    pixels, labels = datasets.load_digits(return_X_y=True)
    pixels, blank = (pixels / 16).astype(np.float32), np.zeros((1, 64), np.float32)
    hidden = [keras.layers.Dense(64, "silu") for _ in range(3)]
    model = keras.Sequential([keras.Input([64]), *hidden, keras.layers.Dense(10)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(pixels, labels, epochs=10, verbose=0)

    def score(x: tf.Tensor) -> tf.Tensor:
        return model(x)[:, 3]

    threes = pixels[labels == 3][:5]
    deeplift = attribute(score, threes, blank, [keras.activations.silu])
    plain = attribute(score, threes, blank, [])
    print("change in score  sum of DeepLIFT  sum of gradient times input")
    for row in zip(
        score(threes) - score(blank), np.sum(deeplift, 1), np.sum(plain, 1), strict=True
    ):
        print("{:15.4f}  {:15.4f}  {:27.4f}".format(*row))


if __name__ == "__main__":
    main()
