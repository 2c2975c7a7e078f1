"""The data of each model. keras_models.py and torch_models.py have a function of the same name."""

from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    batch: int
    shape: tuple[int, ...]  # Of one example.
    classes: int
    words: int = 0  # If the inputs are tokens.
    labels_each_token: bool = False

    def data(self, batch: int) -> tuple[Any, Any]:
        rng, shape = np.random.default_rng(0), (batch, *self.shape)
        x = rng.integers(0, self.words, shape, np.int32) if self.words else rng.random(shape, "f")
        return x, rng.integers(0, self.classes, shape if self.labels_each_token else batch)


WORKLOADS = {
    "lenet": Workload(64, (28, 28, 1), 10),
    "resnet": Workload(64, (32, 32, 3), 10),
    "mobilenet": Workload(16, (128, 128, 3), 10),
    "mlp": Workload(256, (100,), 10),
    "transformer": Workload(8, (128,), 2, 8000),
    "language_model": Workload(2, (512,), 16000, 16000, labels_each_token=True),
    "lstm": Workload(32, (200,), 2, 20000),
}
# These need keras-hub, and transformers for their twins.
FROM_HUBS = {
    "distilbert": Workload(8, (128,), 2, 30522),
    "gpt2": Workload(2, (256,), 50257, 50257, labels_each_token=True),
}
RESNET_WIDTHS = 16, 16, 16, 32, 32, 32, 64, 64, 64
