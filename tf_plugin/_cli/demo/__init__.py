"""`tf-plugin demo`: a Bayesian convolutional network on handwritten digits."""

import os
from pathlib import Path

import numpy as np

from tf_plugin._cli.demo import curve, figure, scores, training
from tf_plugin._cli.demo.data import DemoError, load_digits, load_mnist
from tf_plugin._text import escaped

__all__ = ["DemoError", "run"]


def run(data: Path | None, epochs: int | None, seed: int, output: Path) -> None:
    if epochs is not None and epochs < 1:
        raise DemoError(f"--epochs must be at least 1; got {epochs}")
    if not 0 <= seed < 2**32:
        raise DemoError(f"--seed must be from 0 to {2**32 - 1}; got {seed}")
    if output.is_dir() or not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise DemoError(f"--output must be a file in a folder that can be written; got {output}")
    digits = load_digits() if data is None else load_mnist(data)
    epochs = epochs or digits.default_epochs
    sizes = f"{len(digits.y_train):,} to train on, {len(digits.y_test):,} to test on"
    print("Training one small network: sampled with chains of pSGLD, then optimised with RMSprop.")
    print(f"{escaped(digits.name)}: {sizes}\n", flush=True)

    gain = training.gain_of_accelerating(digits)
    print(f"With `accelerate`, a step of pSGLD is {gain:.1f} times as fast as in plain Keras.\n")
    predictors = {
        "pSGLD average": training.sample_posterior(digits, epochs, seed),
        "RMSprop": training.train_baseline(digits, epochs, seed),
    }
    rotated = figure.rotated_digits(digits)
    fitted = curve.fit(seed)
    print(f"\n{'':<15}  test error  log loss  calibration error  rotated log loss")
    x = np.concatenate([digits.x_test, *rotated.images])
    probabilities = {}
    for name, predict in predictors.items():
        upright, probabilities[name] = np.split(predict(x), [len(digits.x_test)])
        result = scores.score(upright, digits.y_test)
        turned = scores.rotated_log_loss(probabilities[name], rotated.labels)
        print(
            f"{name:<15}{result.error:12.2%}{result.log_loss:10.4f}{result.calibration:19.2%}"
            f"{turned:18.2f}"
        )
    figure.draw(rotated, probabilities, fitted, output)
    print(f"\nWrote {escaped(str(output))}, which shows each model's doubt away from its data.")
