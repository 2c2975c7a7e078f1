"""Reproduces the feed-forward MNIST experiment of Li, Chen, Carlson and Carin 2016.

    python examples/mnist_li2016.py mnist.npz [RUN ...]

The file is the one that `keras.datasets.mnist` downloads. Each run takes a few minutes.
"""

import argparse
import time
from pathlib import Path

import keras
import numpy as np

from tf_plugin import accelerate
from tf_plugin.optimizers import PSGLD, SGLD, PosteriorSamples

BATCH, BURN_IN, THIN, HALVING_EPOCHS = 100, 300, 100, 20
# The optimizer, its first step size, and whether it samples at 1/N as the authors' code does.
RUNS = {
    "psgld-cold": (PSGLD, 5e-4, True),
    "psgld": (PSGLD, 5e-4, False),
    "sgld-cold": (SGLD, 0.1, True),
    "rmsprop": (keras.optimizers.RMSprop, 5e-4, False),
}


def run(name: str, data: dict[str, np.ndarray], epochs: int) -> str:
    x, x_test = (np.float32(data[k]).reshape(-1, 784) / 126 for k in ("x_train", "x_test"))
    y, y_test = data["y_train"], data["y_test"]
    kind, rate, cold = RUNS[name]
    batches = -(-len(x) // BATCH)
    schedule = keras.optimizers.schedules.ExponentialDecay(
        rate, HALVING_EPOCHS * batches, 0.5, staircase=True
    )
    samples = PosteriorSamples(BURN_IN, THIN) if kind in (PSGLD, SGLD) else None
    options = {"data_size": len(x), "prior_stddev": 1, "temperature": 1 / len(x) if cold else 1}

    hidden = [keras.layers.Dense(400, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input([784]), *hidden, keras.layers.Dense(10, "softmax")])
    optimizer = kind(schedule, **options if samples else {})
    model.compile(optimizer, "sparse_categorical_crossentropy", steps_per_execution=THIN)
    accelerate(model)
    start = time.perf_counter()
    model.fit(x, y, batch_size=BATCH, epochs=epochs, callbacks=samples, verbose=2)
    trained = time.perf_counter()
    if samples:
        probabilities = samples.predict(x_test, batch_size=2500).mean
    else:
        probabilities = model.predict(x_test, batch_size=2500, verbose=0)
    predicted = time.perf_counter()

    error = np.mean(probabilities.argmax(axis=1) != y_test)
    log_loss = -np.log(np.maximum(probabilities[np.arange(len(y_test)), y_test], 1e-15)).mean()
    times = f"{trained - start:8.0f} s{predicted - trained:8.0f} s"
    return f"{name:<12}{error:8.2%}{log_loss:10.4f}{times}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="*", help=f"any of {', '.join(RUNS)}; the default is all")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(RUNS):
        parser.error(f"no run is named {unknown.pop()}; choose from {', '.join(RUNS)}")
    try:
        with np.load(arguments.data) as archive:
            data = {name: archive[name] for name in ("x_train", "y_train", "x_test", "y_test")}
    except (OSError, KeyError, ValueError, TypeError) as error:
        parser.error(f"{arguments.data} is not Keras's mnist.npz: {error}")

    rows = [f"{'':<12}{'error':>8}{'log loss':>10}{'fit':>10}{'predict':>10}"]
    for name in arguments.runs or RUNS:
        keras.utils.set_random_seed(arguments.seed)
        rows.append(run(name, data, arguments.epochs))
        print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
