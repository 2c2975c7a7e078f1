"""Collects a chain's weights during `fit`, and averages predictions over them."""

import collections
import warnings
from typing import Any, NamedTuple

import keras
import numpy as np
import numpy.typing as npt

from tf_plugin.optimizers import _arguments

Array = npt.NDArray[Any]


class Prediction(NamedTuple):
    """Statistics over the samples. Each is an array, or a structure of them like the output's."""

    mean: Any
    stddev: Any


class _Moments:
    """A running mean and spread (Welford), so that memory does not grow with the samples."""

    def __init__(self, first: Array) -> None:
        self._dtype = np.float64 if first.dtype == np.float64 else np.float32
        self._count = 1
        self._mean = first.astype(np.float64)
        self._squared_deviations = np.zeros_like(self._mean)

    def add(self, value: Array) -> None:
        self._count += 1
        deviation = value.astype(np.float64) - self._mean
        self._mean += deviation / self._count
        self._squared_deviations += deviation**2 * (1 - 1 / self._count)

    def mean(self) -> Array:
        return self._mean.astype(self._dtype)

    def stddev(self) -> Array:
        return np.sqrt(self._squared_deviations / self._count).astype(self._dtype)


class PosteriorSamples(keras.callbacks.Callback):
    """Keeps the model's weights after optimizer steps `burn_in + thin`, `burn_in + 2*thin`, ...

    Steps are the optimizer's own count, so they carry on across calls of `fit`. A sample holds
    non-trainable weights too. `len(samples)` tells how many are kept.

    Args:
        burn_in: How many steps to let pass first.
        thin: How many steps lie between samples.
        max_samples: Keeps only this many of the latest; `None` keeps all.
    """

    def __init__(self, burn_in: int, thin: int, max_samples: int | None = None) -> None:
        super().__init__()
        self.burn_in = _arguments.integer("burn_in", burn_in, least=0)
        self.thin = _arguments.integer("thin", thin, least=1)
        if max_samples is not None:
            max_samples = _arguments.integer("max_samples", max_samples, least=1)
        self._samples: collections.deque[tuple[int, list[Array]]] = collections.deque(
            maxlen=max_samples
        )
        self._last_step = 0

    def __len__(self) -> int:
        return len(self._samples)

    def __bool__(self) -> bool:
        # Keras drops a lone callback that is false.
        return True

    @property
    def steps(self) -> list[int]:
        """The optimizer step after which each kept sample was taken."""
        return [step for step, _ in self._samples]

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._last_step = self._optimizer_step()

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # With `steps_per_execution` a due step may lie inside the batch; its end stands in.
        step = self._optimizer_step()
        due = self._samples_due_by(step) > self._samples_due_by(self._last_step)
        self._last_step = step
        if not due:
            return
        weights = self.model.get_weights()
        if all(np.isfinite(weight).all() for weight in weights):
            self._samples.append((step, weights))
        else:
            warnings.warn(
                f"The weights are not finite at step {step}, so that sample is left out. "
                "Try a smaller learning rate.",
                RuntimeWarning,
                stacklevel=1,
            )

    def predict(self, x: Any, *, batch_size: int | None = None) -> Prediction:
        """The mean and standard deviation of the model's output on `x` over the samples.

        `x` is anything that `model.predict` takes and that gives the same order each time it is
        read. For a classifier, the model should output probabilities. The model's own weights
        are left as they were.
        """
        if not self._samples:
            raise ValueError(
                f"No samples yet: the first is due at step {self.burn_in + self.thin}, and `fit` "
                f"has reached step {self._last_step} with this callback."
            )
        if hasattr(x, "__next__"):
            raise TypeError("`x` is read once for each sample, so it cannot be an iterator")
        own_weights = self.model.get_weights()
        moments: list[_Moments] = []
        try:
            for _, weights in self._samples:
                self.model.set_weights(weights)
                outputs = self.model.predict(x, batch_size=batch_size, verbose=0)
                if moments:
                    for running, output in zip(moments, keras.tree.flatten(outputs), strict=True):
                        running.add(output)
                else:
                    moments = [_Moments(output) for output in keras.tree.flatten(outputs)]
        finally:
            self.model.set_weights(own_weights)
        return Prediction(
            mean=keras.tree.pack_sequence_as(outputs, [running.mean() for running in moments]),
            stddev=keras.tree.pack_sequence_as(outputs, [running.stddev() for running in moments]),
        )

    def _optimizer_step(self) -> int:
        return int(self.model.optimizer.iterations.numpy())

    def _samples_due_by(self, step: int) -> int:
        return max(step - self.burn_in, 0) // self.thin
