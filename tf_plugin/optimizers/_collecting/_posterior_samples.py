"""Collects a chain's weights during `fit`, and runs the model with each of them."""

import contextlib
import dataclasses
import math
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._posterior import classifier, inputs, twins
from tf_plugin._posterior.directory import local_path
from tf_plugin._posterior.runner import Runner, join_rows
from tf_plugin._posterior.statistics import Array, Prediction, RunningMoments, Uncertainty
from tf_plugin._tf import keras_support
from tf_plugin.optimizers._collecting import _chain_identity, _resuming, _store
from tf_plugin.optimizers._collecting._manifest import Manifest

# Bounds memory. Stored samples are read anew for each chunk of the inputs, so it is not small.
_CHUNK_BYTES = 2**27


class PosteriorSamples(keras.callbacks.Callback):
    """A Keras callback that keeps a sampler's weights during `fit`, and predicts with them.

    It keeps a sample after optimizer steps `burn_in + thin`, `burn_in + 2*thin` and so on. Steps
    are the optimizer's own count, so they carry on across calls of `fit`. A sample holds all of
    the model's weights, including non-trainable ones. `len(samples)` is the number kept.

    One callback or directory holds one chain, which is the sequence of weights from one run of a
    sampler. A restored run carries that chain on. Training any other chain raises a `ValueError`.

    Args:
        burn_in: The number of steps (batches, not epochs) to discard at the start.
        thin: The number of steps from one sample to the next.
        max_samples: How many of the latest samples to keep. `None` keeps all.
        directory: A local directory in which to keep the samples. `None` keeps them in memory.

    Raises:
        ValueError: If `burn_in` is negative, `thin` or `max_samples` is less than 1, or
            `directory` is a URL.
        NotADirectoryError: If `directory` is a file.

    Examples:
        >>> x = np.linspace(-1, 1, 200, dtype="float32")[:, None]
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        >>> model.compile(tf_plugin.optimizers.SGLD(0.2, data_size=len(x)), "mse")
        >>> samples = tf_plugin.optimizers.PosteriorSamples(30, thin=5, directory="chain")
        >>> _ = model.fit(x, 2 * x, batch_size=20, epochs=5, callbacks=[samples], verbose=0)
        >>> samples.steps
        [35, 40, 45, 50]
        >>> stored = tf_plugin.optimizers.PosteriorSamples.load("chain", model)
        >>> mean, stddev = stored.predict(np.float32([[1.0]]))
        >>> round(mean.item())
        2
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
        self.directory = None if directory is None else local_path(directory)
        self._store = _store.DirectoryStore(self.directory) if self.directory else _store.Store()
        self._prepared: tuple[Any, Runner] | None = None
        self._last_step: int | None = None  # None until a run is accepted.
        self._first_step = 0
        self._own_model: keras.Model | None = None
        self._optimizer_id: int | None = None
        self._skipped_exploring = False
        self._warned: set[str] = set()

    @classmethod
    def load(cls, directory: str | os.PathLike[str], model: keras.Model) -> "PosteriorSamples":
        """Opens the samples that an earlier run stored in a directory.

        Args:
            directory: The `directory` of that run.
            model: A built model with the same layers and settings. Its current weights do not
                matter, nor do layers that act only in training, such as dropout.

        Returns:
            A `PosteriorSamples` that is ready to predict with `model`.

        Raises:
            FileNotFoundError: If no run has used the directory.
            ValueError: If the model does not match, or `posterior.json` cannot be read.
        """
        manifest = _store.DirectoryStore(local_path(directory)).manifest
        if manifest is None:
            raise FileNotFoundError(f"{directory} holds no posterior samples")
        samples = cls(manifest.burn_in, manifest.thin, directory=directory)
        samples.set_model(model)
        samples._runner()
        samples._own_model = model
        return samples

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": None}

    def __len__(self) -> int:
        return len(self._store.steps)

    def __bool__(self) -> bool:
        # Keras drops a lone callback that is false.
        return True

    @property
    def steps(self) -> list[int]:
        """The optimizer step after which each kept sample was taken."""
        return self._store.steps

    @property
    def non_finite_step(self) -> int | None:
        """The step at which the weights were first found not to be finite, if they ever were."""
        return self._store.manifest.non_finite_step if self._store.manifest else None

    def get_weights(self, index: int) -> list[Array]:
        """Reads the weights of one sample.

        Args:
            index: The sample's position, from 0 for the oldest. -1 is the latest.

        Returns:
            A list of new NumPy arrays, which `model.set_weights` takes.

        Raises:
            IndexError: If there is no such sample.
        """
        with self._store.reading() as steps:
            if not -len(steps) <= index < len(steps):
                raise IndexError(
                    f"`index` must be that of one of the {len(steps)} samples; got {index}"
                )
            return [np.array(weight) for weight in self._store.read(steps[index])]

    def set_model(self, model: keras.Model) -> None:
        """Sets the model whose weights are kept. Keras calls this before it trains.

        Args:
            model: A Keras 3 model.

        Raises:
            TypeError: If the model is from `tf_keras`, which is Keras 2.
        """
        if keras_support.is_from_legacy_keras(model):
            raise TypeError(
                "`PosteriorSamples` needs a Keras 3 model, and this one is of `tf_keras`, which is "
                "Keras 2. Build it with `import keras`, or unset TF_USE_LEGACY_KERAS."
            )
        super().set_model(model)

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._last_step = None

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # Not in on_train_begin, since a later callback may restore the optimizer there.
        if self._last_step is None:
            optimizer = _chain_identity.unscaled(self.model.optimizer)
            self._first_step = int(optimizer.iterations.numpy())
            # Otherwise the first batch builds them, and the run begins after it.
            if self.model.built and _chain_identity.optimizers_in(optimizer):
                self._begin(optimizer, self._first_step)

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        optimizer = _chain_identity.unscaled(self.model.optimizer)
        if self._last_step is None:
            self._begin(optimizer, self._first_step)
        # Reading the weights at every step would be slow; the loss tells when to look.
        self._observe(optimizer, suspect=not math.isfinite(np.sum((logs or {}).get("loss", 0))))

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self._last_step is None:
            return
        self._observe(_chain_identity.unscaled(self.model.optimizer), suspect=True)
        if len(self) or self.non_finite_step is not None:
            return
        if self._skipped_exploring:
            self._warn_once(
                "exploring",
                "No sample was kept: each step that was due fell in a cycle's exploring phase. "
                "Train for whole cycles, with a `thin` no longer than their sampling phase.",
            )
        else:
            self._warn_once(
                "burn-in",
                f"No sample was kept: `fit` ended at step {self._last_step}, and with a burn-in of "
                f"{self.burn_in} the next is due at step {self._next_due_step()}. Train on, or "
                "lower `burn_in` or `thin`, which count batches and not epochs.",
            )

    def observe(self, model: keras.Model, optimizer: Any) -> None:
        """Keeps a sample if one is due, in a training loop of your own.

        Call it after each step, outside `tf.function`.

        Args:
            model: The model that is being trained.
            optimizer: The sampler that has just taken the step.

        Raises:
            ValueError: If the samples so far belong to another chain.
        """
        self.set_model(model)
        optimizer = _chain_identity.unscaled(optimizer)
        step = int(optimizer.iterations.numpy())
        if self._last_step is None or step < self._last_step or id(optimizer) != self._optimizer_id:
            self._begin(optimizer, max(step - 1, 0))
        self._observe(optimizer, suspect=False)

    def predict(self, x: Any, *, batch_size: int | None = None) -> Prediction:
        """Runs the model with every sample, and gives its output's mean and standard deviation.

        It reads `x` once. It never changes the model's weights, so several threads may call it at
        once. A classifier should output probabilities, because the mean of logits is not the
        posterior's prediction.

        Args:
            x: The inputs: anything that `model.predict` takes, or an iterator of batches.
            batch_size: The number of examples in a batch, if `x` is arrays. `None` chooses from 32
                to 65,536 to suit the model.

        Returns:
            A `Prediction`, whose `mean` and `stddev` are shaped like the model's output.

        Raises:
            ValueError: If no sample has been kept, the chain diverged, or `x` is empty or repeats
                for ever.
        """

        def start(outputs: Any) -> Any:
            return outputs, {i: RunningMoments() for i in range(len(keras.tree.flatten(outputs)))}

        return Prediction(*self._statistics(x, batch_size, start))

    def uncertainty(
        self, x: Any, *, from_logits: bool = False, batch_size: int | None = None
    ) -> Uncertainty:
        """Averages a classifier's probabilities over the samples, and measures their uncertainty.

        The last axis of every output must hold mutually exclusive classes, as from a softmax, or
        one probability, as from a single sigmoid.

        Args:
            x: The inputs: anything that `model.predict` takes, or an iterator of batches.
            from_logits: Whether the model outputs logits instead of probabilities.
            batch_size: The number of examples in a batch, if `x` is arrays. `None` chooses from 32
                to 65,536 to suit the model.

        Returns:
            An `Uncertainty` with the mean `probabilities`, their `total` entropy in nats, and its
            `model` and `data` parts. Each has the structure of the model's output.

        Raises:
            ValueError: If no sample has been kept, or an output does not match `from_logits`.
        """
        return self.uncertainty_of(
            classifier.ALL, x, from_logits=from_logits, batch_size=batch_size
        )

    def uncertainty_of(
        self, output: Any, x: Any, *, from_logits: bool = False, batch_size: int | None = None
    ) -> Uncertainty:
        """Computes `uncertainty` for one output of a model that has several.

        Args:
            output: The output's dict key, its list index or the name of its layer. For nested
                outputs, give a tuple of keys and indices.
            x: The inputs: anything that `model.predict` takes, or an iterator of batches.
            from_logits: Whether that output is logits instead of probabilities.
            batch_size: The number of examples in a batch, if `x` is arrays. `None` chooses from 32
                to 65,536 to suit the model.

        Returns:
            An `Uncertainty` with the mean probabilities and the entropies of that output.

        Raises:
            ValueError: If no sample has been kept, the model has no such output, or the output
                does not match `from_logits`.
        """

        def start(outputs: Any) -> Any:
            return classifier.classifiers(self.model, outputs, output, from_logits)

        return Uncertainty(*self._statistics(x, batch_size, start))

    def _begin(self, optimizer: Any, step: int) -> None:
        """Accepts or refuses a run. It finds out now, not after the burn-in, if it cannot write."""
        self._last_step = None
        twins.check_uses_its_weights(self.model)
        manifest = Manifest(
            self.burn_in,
            self.thin,
            max_samples=self.max_samples,
            earlier=[],
            start=_chain_identity.start_digest(self.model, optimizer) if step == 0 else None,
            **_chain_identity.describe(self.model, optimizer, on_disk=self.directory is not None),
        )
        finite = _finite(self.model.weights, self.model.get_weights())
        try:
            _resuming.admit(self._store, self._place(), self.model, manifest, step, finite)
        except ValueError:
            if self._own_model is not None:
                self.set_model(self._own_model)  # Its samples are not the refused model's.
            raise
        self._own_model = self.model
        self._last_step, self._optimizer_id = step, id(optimizer)
        for sampler in _chain_identity.samplers_in(optimizer):
            sampler._warn_of_training(self.model)
        if _chain_identity.only_optimizes(optimizer):
            names = " and ".join(
                type(each).__name__ for each in _chain_identity.optimizers_in(optimizer)
            )
            self._warn_once(
                "optimizer",
                f"{names} is not a sampler, so `PosteriorSamples` keeps weights that are not from "
                "the posterior, and their spread is too small. Use `PSGLD`, `SGLD` or `SGHMC`.",
            )

    def _observe(self, optimizer: Any, suspect: bool) -> None:
        # With `steps_per_execution` a due step may lie inside the batch; its end stands in.
        step = int(optimizer.iterations.numpy())
        due, self._last_step = step >= self._next_due_step(), step
        if self.non_finite_step is not None or not (due or suspect):
            return
        samplers = _chain_identity.samplers_in(optimizer)
        if due and any(sampler._was_exploring() for sampler in samplers):
            due, self._skipped_exploring = False, True
            if not suspect:
                return
        weights = self.model.get_weights()
        if not _finite(self.model.weights, weights):
            assert self._store.manifest is not None
            self._store.describe(dataclasses.replace(self._store.manifest, non_finite_step=step))
            _warn(
                f"The weights are not finite at step {step}, so no more samples are kept. "
                "Try a smaller learning rate."
            )
        elif due and step > max(self.steps[-1:], default=0):
            self._store.write(step, weights)
            for sampler in samplers:
                sampler._check_state()

    def _statistics(self, x: Any, batch_size: int | None, start: Callable[[Any], Any]) -> list[Any]:
        """`start` takes outputs, and gives some of them with a running statistic by flat index."""
        self._check_usable()
        batches, found = self._batches(x, batch_size), []
        # A state must run on from each batch to the next, for each sample in turn.
        most_bytes = math.inf if self._runner().states else _CHUNK_BYTES
        with contextlib.closing(batches), self._store.reading() as steps:
            for chunk in inputs.chunks(batches, most_bytes):
                running: dict[int, Any] = {}
                for group in self._results(chunk, steps):
                    if not running:
                        structure, running = start(group)
                    parts = keras.tree.flatten(group)
                    for index, statistic in running.items():
                        statistic.add(parts[index])
                found.append([statistic.result() for statistic in running.values()])
        by_output = [zip(*results, strict=True) for results in zip(*found, strict=True)]
        return [
            keras.tree.pack_sequence_as(structure, [join_rows(parts, 0) for parts in field])
            for field in zip(*by_output, strict=True)
        ]

    def _batches(self, x: Any, batch_size: int | None) -> Generator[Any, None, None]:
        size = _checks.optional_integer("batch_size", batch_size, least=1)
        is_wide = any(weight.dtype == "float64" for weight in self.model.weights)
        return inputs.batches(
            x,
            size=lambda first: size or self._runner().batch_size(first),
            floats="float64" if is_wide else keras.config.floatx(),
        )

    def _results(self, batches: Sequence[Any], steps: Sequence[int]) -> Iterator[Any]:
        def read(chosen: slice) -> tuple[list[Array], Any]:
            samples = map(self._store.read, steps[chosen])
            return list(map(np.stack, zip(*samples, strict=True))), ()

        return self._runner().results(batches, len(steps), read)

    def _runner(self) -> Runner:
        model, prepared = self.model, self._prepared
        if model is None:
            raise ValueError("These samples have no model: use `PosteriorSamples.load`")
        eagerly = bool(model.run_eagerly or tf.config.functions_run_eagerly())
        options: dict[str, Any] = {"eagerly": eagerly, "jit_compile": bool(model.jit_compile)}
        if prepared is None or prepared[0] != (model, options):
            assert self._store.manifest is not None
            _chain_identity.check_model(self._place(), self._store.manifest, model, training=False)
            runner = Runner(model, lambda m, x, _: m.predict_step(x), model.weights, **options)
            prepared = self._prepared = (model, options), runner
        return prepared[1]

    def _check_usable(self) -> None:
        if self.non_finite_step is not None:
            raise ValueError(
                f"The chain's weights were not finite at step {self.non_finite_step}, so its "
                "samples may have been diverging. Resume it from an earlier checkpoint, or start "
                "anew, with a smaller learning rate."
            )
        if not len(self):
            raise ValueError(
                f"No samples yet: the first is due at step {self.burn_in + self.thin}, or after "
                f"that in a sampling phase, and training has reached step {self._last_step or 0}."
            )
        self._runner()

    def _seeds(self) -> set[int]:
        return _chain_identity.seeds(self._store.manifest) if self._store.manifest else set()

    def _place(self) -> str:
        return str(self.directory or "This callback")

    def _next_due_step(self) -> int:
        passed = max((self._last_step or 0) - self.burn_in, 0) // self.thin
        return self.burn_in + (passed + 1) * self.thin

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _warn(message, UserWarning)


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
