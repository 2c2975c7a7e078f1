"""Trains a network in float32, then runs its element-wise ops on the toy int8 accelerator.

    python examples/mnist_in_int8.py mnist.npz

It needs a C compiler. Launches and transfers are the device's own counts, for each batch.
"""

import argparse
import ctypes
import math
import subprocess
import tempfile
from pathlib import Path

import keras
import numpy as np

from tf_plugin import elementwise

BATCH = 100


def build_toy() -> ctypes.CDLL:
    source = Path(__file__).with_name("toy_accelerator.c")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/libtoy.so"
        compiler = ["cc", "-O2", "-shared", "-fPIC", "-I", elementwise.include_dir()]
        subprocess.run([*compiler, str(source), "-lm", "-o", path], check=True)
        return ctypes.CDLL(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the file that keras.datasets.mnist downloads")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    try:
        with np.load(arguments.data) as data:
            x, x_test = (np.float32(data[k]) / 255 for k in ("x_train", "x_test"))
            y, y_test = data["y_train"], data["y_test"]
    except (OSError, KeyError, ValueError, TypeError) as error:
        parser.error(f"{arguments.data} is not Keras's mnist.npz: {error}")

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(x.shape[1:]),
            keras.layers.Flatten(),
            keras.layers.Dense(128, "relu"),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(10, "softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, y, batch_size=BATCH, epochs=arguments.epochs, verbose=0)
    in_float32 = model.predict(x_test, BATCH, verbose=0).argmax(1)

    library = build_toy()
    fused = elementwise.fuse(model, elementwise.Backend.load(library))
    fused.compile(jit_compile=False)
    in_int8 = fused.predict(x_test, BATCH, verbose=0).argmax(1)
    launches, uploads, downloads = (
        ctypes.c_long.in_dll(library, f"toy_{name}").value / math.ceil(len(y_test) / BATCH)
        for name in ("launches", "uploads", "downloads")
    )
    print(fused.explain(), "\n\nformat   accuracy  changed answers  launches  transfers")
    for name, answers, counts in [
        ("float32", in_float32, (0, 0)),
        ("int8", in_int8, (launches, uploads + downloads)),
    ]:
        accuracy, changed = np.mean(answers == y_test), np.sum(answers != in_float32)
        print(f"{name:8}{accuracy:9.2%}{changed:17}{counts[0]:10g}{counts[1]:11g}")


if __name__ == "__main__":
    main()
