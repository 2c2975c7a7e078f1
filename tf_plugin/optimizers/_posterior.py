"""Collects a chain's weights during `fit`, and runs the model with each of them."""

import contextlib
import dataclasses
import math
import os
import warnings
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tf_plugin import _checks
from tf_plugin.optimizers import _base, _predictive, _store
from tf_plugin.optimizers._predictive import Prediction, Uncertainty
from tf_plugin.optimizers._store import Array


class PosteriorSamples(keras.callbacks.Callback):
    """Keeps the model's weights after optimizer steps `burn_in + thin`, `burn_in + 2*thin`, ...

    Steps are the optimizer's own count, so they carry on across calls of `fit`. A sample holds
    non-trainable weights too. `len(samples)` tells how many are kept.

    Args:
        burn_in: How many steps to let pass first.
        thin: How many steps lie between samples.
        max_samples: Keeps only this many of the latest; `None` keeps all.
        directory: Keeps the samples there instead of in memory. Any that it already holds count
            as this chain's, so a restored run carries on.
    """

    def __init__(
        self,
        burn_in: int,
        thin: int,
        max_samples: int | None = None,
        directory: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self.burn_in = _checks.integer("burn_in", burn_in, least=0)
        self.thin = _checks.integer("thin", thin, least=1)
        self.max_samples = _checks.optional_integer("max_samples", max_samples, least=1)
        self.directory = None if directory is None else _local_path(directory)
        self._store = (
            _store.MemoryStore()
            if self.directory is None
            else _store.DirectoryStore(self.directory)
        )
        self._last_step: int | None = None
        self._skipped_exploring = False

    @classmethod
    def load(cls, directory: str | os.PathLike[str], model: keras.Model) -> "PosteriorSamples":
        """Opens stored samples for `model`, which must have weights of the same shapes."""
        manifest = _store.DirectoryStore(_local_path(directory)).manifest
        if manifest is None:
            raise FileNotFoundError(f"{directory} holds no posterior samples")
        samples = cls(manifest.burn_in, manifest.thin, directory=directory)
        samples.set_model(model)
        samples._check_model()
        return samples

    def __len__(self) -> int:
        return len(self._store.steps)

    def __bool__(self) -> bool:
        # Keras drops a lone callback that is false.
        return True

    @property
    def steps(self) -> list[int]:
        """The optimizer step after which each kept sample was taken."""
        return list(self._store.steps)

    @property
    def non_finite_step(self) -> int | None:
        """The step at which the weights were first found not to be finite, if they ever were."""
        return self._store.manifest.non_finite_step if self._store.manifest else None

    def get_weights(self, index: int) -> list[Array]:
        """One sample, as `model.set_weights` takes it."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"`index` must be that of one of the {len(self)} samples; got {index}")
        return [np.array(weight) for weight in self._store.read(self._store.steps[index])]

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._last_step = None

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # Not in on_train_begin, since a later callback may restore the optimizer there.
        if self._last_step is None:
            self._begin(self.model.optimizer, int(self.model.optimizer.iterations.numpy()))

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # Reading the weights at every step would be slow; the loss tells when to look.
        suspect = not math.isfinite(np.sum((logs or {}).get("loss", 0)))
        self._observe(self.model.optimizer, suspect)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self._last_step is not None:
            self._observe(self.model.optimizer, suspect=True)
        if self._skipped_exploring and len(self) == 0 and self.non_finite_step is None:
            _warn(
                "No sample was kept: each step that was due fell in a cycle's exploring phase. "
                "Train for whole cycles, with a `thin` no longer than their sampling phase.",
                UserWarning,
            )

    def observe(self, model: keras.Model, optimizer: Any) -> None:
        """For a training loop of your own: call it after each step, outside `tf.function`."""
        self.set_model(model)
        if self._last_step is None:
            self._begin(optimizer, max(int(optimizer.iterations.numpy()) - 1, 0))
        self._observe(optimizer, suspect=False)

    def predict(self, x: Any, *, batch_size: int | None = None) -> Prediction:
        """The mean and standard deviation of the model's output on `x` over the samples.

        `x` is anything that `model.predict` takes and that gives the same order each time it is
        read. For a classifier, the model should output probabilities. The model's own weights
        are left as they were.
        """
        with contextlib.closing(self._outputs(x, batch_size)) as outputs:
            return _predictive.prediction(outputs)

    def uncertainty(
        self, x: Any, *, from_logits: bool = False, batch_size: int | None = None
    ) -> Uncertainty:
        """A classifier's mean probabilities on `x`, with its total, model and data uncertainty.

        The last axis of the output holds exclusive classes, or one probability of "yes".
        """
        with contextlib.closing(self._outputs(x, batch_size)) as outputs:
            return _predictive.uncertainty(outputs, from_logits)

    def _begin(self, optimizer: Any, step: int) -> None:
        chain = _base.chain_key(getattr(optimizer, "inner_optimizer", optimizer))
        steps, manifest = self.steps, self._store.manifest
        if steps and manifest is not None:
            self._check_model()
            if manifest.chain != chain:
                raise ValueError(
                    f"{self._place()} holds samples of a chain with another seed. To resume it, "
                    "restore the model and its optimizer first; to start anew, use a new "
                    "`PosteriorSamples` and directory."
                )
            if step == 0:
                _warn(
                    f"{self._place()} holds samples up to step {steps[-1]}, and this run starts "
                    "at step 0. They are kept, and none is added until the run passes that step.",
                    UserWarning,
                )
        self._last_step = step
        # Finds out now, and not after the burn-in, if nothing can be written. A chain that was
        # restored to finite weights is sound again.
        if self.model.built and _finite(self.model.weights, self.model.get_weights()):
            self._describe(chain)

    def _describe(self, chain: int | None, non_finite_step: int | None = None) -> None:
        weights = _describe_weights(self.model)
        manifest = _store.Manifest(self.burn_in, self.thin, weights, chain, non_finite_step)
        if manifest != self._store.manifest:
            self._store.describe(manifest)

    def _observe(self, optimizer: Any, suspect: bool) -> None:
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        # With `steps_per_execution` a due step may lie inside the batch; its end stands in.
        step, last_step = int(optimizer.iterations.numpy()), self._last_step or 0
        self._last_step = step
        due = self._samples_due_by(step) > self._samples_due_by(last_step)
        if due and _base.was_exploring(optimizer, step):
            due, self._skipped_exploring = False, True
        if self.non_finite_step is not None or not (due or suspect):
            return
        weights = self.model.get_weights()
        if not _finite(self.model.weights, weights):
            self._describe(_base.chain_key(optimizer), non_finite_step=step)
            _warn(
                f"The weights are not finite at step {step}, so no more samples are kept. "
                "Try a smaller learning rate."
            )
        elif due and step > max(self._store.steps[-1:], default=0):
            self._describe(_base.chain_key(optimizer))
            self._store.write(step, weights)
            while self.max_samples and len(self) > self.max_samples:
                self._store.remove_oldest()

    def _outputs(self, x: Any, batch_size: int | None) -> Generator[Any, None, None]:
        steps, diverged = self._usable_steps(), self.non_finite_step is not None
        if hasattr(x, "__next__"):
            raise TypeError("`x` is read once for each sample, so it cannot be an iterator")
        if diverged:
            _warn(
                f"The chain's weights were not finite at step {self.non_finite_step}. This uses "
                "its earlier samples whose outputs are finite, which may be diverging already."
            )
        own_weights, used = self.model.get_weights(), False
        try:
            for step in steps:
                self.model.set_weights(self._store.read(step))
                outputs = self.model.predict(x, batch_size=batch_size, verbose=0)
                if not diverged or all(np.isfinite(y).all() for y in keras.tree.flatten(outputs)):
                    used = True
                    yield outputs
        finally:
            self.model.set_weights(own_weights)
        if not used:
            raise ValueError("No sample of the chain gives finite outputs")

    def _usable_steps(self) -> list[int]:
        steps = self.steps
        if not steps and self.non_finite_step is not None:
            raise ValueError(
                f"No samples: the weights were not finite at step {self.non_finite_step}."
            )
        if not steps:
            raise ValueError(
                f"No samples yet: the first is due at step {self.burn_in + self.thin}, or after "
                f"that in a sampling phase, and training has reached step {self._last_step or 0}."
            )
        self._check_model()
        return steps

    def _check_model(self) -> None:
        if self.model is None:
            raise ValueError("These samples have no model: use `PosteriorSamples.load`")
        assert self._store.manifest is not None
        stored, own = self._store.manifest.weights, _describe_weights(self.model)
        if len(stored) != len(own):
            raise ValueError(
                f"{self._place()} holds samples of {len(stored)} weights, and the model has "
                f"{len(own)}. It must have the same layers, and be built."
            )
        for theirs, weight in zip(stored, own, strict=True):
            if theirs != weight:
                raise ValueError(
                    f"{self._place()} holds {dataclasses.astuple(theirs)} where the model has "
                    f"{dataclasses.astuple(weight)}"
                )

    def _place(self) -> str:
        return str(self.directory or "This callback")

    def _samples_due_by(self, step: int) -> int:
        return max(step - self.burn_in, 0) // self.thin


def _local_path(directory: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(directory):
        raise ValueError(f"`directory` must be on a mounted file system; got {directory!r}")
    return Path(directory).expanduser()


def _describe_weights(model: keras.Model) -> tuple[_store.Weight, ...]:
    return tuple(_store.Weight(w.path, tuple(w.shape), w.dtype) for w in model.weights)


def _finite(variables: Sequence[keras.Variable], values: Sequence[Array]) -> bool:
    # Fixed weights, such as masks, may be infinite by design.
    return all(
        np.isfinite(value).all() if variable.trainable else not np.isnan(value).any()
        for variable, value in zip(variables, values, strict=True)
        if "float" in variable.dtype
    )


def _warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """A RuntimeWarning tells of numbers that are not finite, as in NumPy."""
    warnings.warn(message, category, stacklevel=2)
