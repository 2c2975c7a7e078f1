"""What users ask of a posterior."""

import itertools
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tf_plugin import _checks, _files
from tf_plugin.bayes import (
    _data,
    _diagnostics,
    _export,
    _plot,
    _pooling,
    _predictive,
    _scores,
    _stored,
)
from tf_plugin.bayes._diagnostics import Diagnostics
from tf_plugin.bayes._directory import Directory
from tf_plugin.bayes._draws import Draws
from tf_plugin.bayes._likelihoods import Array, Function, Gaussian, Poisson, is_classifier
from tf_plugin.bayes._network import check_model, weight_names
from tf_plugin.optimizers import PosteriorSamples, Prediction, Uncertainty

_TRAIN_LONGER = "Train each chain for longer, with a later `burn_in`, or use `bayes.sample`."


class Posterior:
    """Draws of a model's weights, which predict together.

    `sample`, `Posterior.load` and `Posterior.from_samples` make one. Wherever a method takes `x`,
    that is arrays or a batched `tf.data.Dataset`, and its results are NumPy arrays in the structure
    of the model's outputs. Later changes to the model's weights have no effect on it.

    Example:
        >>> x = np.linspace(-3, 3, 100)[:, None]
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, "sigmoid")])
        >>> posterior = tf_plugin.bayes.sample(model, x, x > 0, "bernoulli", seed=0, verbose=False)
        >>> posterior.uncertainty([[-2.0], [2.0]]).probabilities.round(1)
        array([[0.], [1.]], dtype=float32)
        >>> posterior.draws(x).shape  # Chains, draws, examples and units.
        (4, 250, 100, 1)
    """

    def __init__(
        self, _draws: Draws, _diagnostics: Diagnostics, _training: _data.Table | None = None
    ) -> None:
        self._draws, self._diagnostics, self._training = _draws, _diagnostics, _training

    @classmethod
    def load(
        cls, directory: str | os.PathLike[str], model: keras.Model, likelihood: Any = None
    ) -> "Posterior":
        """Opens a run that `sample` finished in a directory.

        Args:
            directory: The `directory` of that run.
            model: A built model of the same architecture. Its frozen weights must have the values
                that they had then, since they are not stored. Its others do not matter.
            likelihood: That of the run, which is needed only if it had a function.

        Returns:
            The `Posterior` that `sample` returned.

        Raises:
            FileNotFoundError: If the directory holds no run.
            ValueError: If the run is unfinished or damaged, or the model does not match.
        """
        check_model(model)
        return cls(*_stored.load(Directory(directory), model, likelihood))

    @classmethod
    def from_samples(
        cls,
        chains: PosteriorSamples | Sequence[PosteriorSamples],
        likelihood: Any,
        x: Any = None,
        y: Any = None,
    ) -> "Posterior":
        """Pools chains that were collected during `fit`.

        Args:
            chains: One `PosteriorSamples`, or a list of them from models of one architecture.
            likelihood: As for `sample`.
            x: The training inputs. With them, convergence is judged on the outputs. Without them it
                is judged on the weights, which a neural network's chains seldom agree on.
            y: The training targets. The likelihood `"gaussian"` needs both, to find the noise.

        Returns:
            A `Posterior` with the latest samples of each chain, as many as the shortest has.

        Raises:
            ValueError: If a chain is empty or not finite, two are identical, or the noise is
                unknown.
        """
        chains = [chains] if isinstance(chains, PosteriorSamples) else list(chains)
        draws = _pooling.pool(chains, likelihood)
        if x is None:
            traces = _diagnostics.weight_traces(draws)
        else:
            inputs = _data.rows_of(next(_data.batches(x, y))[0], slice(_diagnostics.WATCHED))
            traces = _diagnostics.output_traces(draws, list(draws.read(inputs)))
        diagnostics = Diagnostics(traces, 0, _TRAIN_LONGER)
        posterior = cls(_pooling.with_noise(draws, x, y), diagnostics)
        if diagnostics.problems():
            warnings.warn(diagnostics.verdict(), _diagnostics.ConvergenceWarning, stacklevel=2)
        return posterior

    @property
    def converged(self) -> bool:
        """Whether each checked output has R-hat at most 1.05, and at least 100 effective draws."""
        return not self._diagnostics.problems()

    def summary(self) -> str:
        """Reports on convergence.

        Returns:
            A table of R-hat and the effective sample size (ESS), with advice if they do not pass.
        """
        chains, draws = self._draws.shape
        table, verdict = self._diagnostics.table(), self._diagnostics.verdict()
        return f"{chains} chains of {draws} draws\n{table}\n{verdict}"

    def predict(self, x: Any) -> Prediction:
        """Predicts a new observation, so its deviation includes the noise.

        For a classifier, the observation is the one-hot label, whose mean is the probabilities.

        Args:
            x: The inputs.

        Returns:
            A `Prediction` with the `mean` and the `stddev`.
        """

        def moments(index: int, means: Array) -> tuple[Array, Array]:
            noise = self._draws.noise(index, means.ndim)
            variance = 0 if noise is None else np.broadcast_to(noise**2, means.shape).mean(axis=0)
            return _predictive.moments(self._draws.heads.likelihoods[index], means, variance, 0)

        result = Prediction(*self._for_outputs(x, moments))
        self._warn_of_functions()
        return result

    def interval(
        self, x: Any, mass: float = 0.9, *, output: str | int | None = None
    ) -> tuple[Any, Any]:
        """Gives the central interval of a new observation, with its noise.

        Args:
            x: The inputs.
            mass: The probability that the observation falls in the interval.
            output: The name or number of one output. `None` gives all.

        Returns:
            The lower ends and the upper ends.

        Raises:
            ValueError: If the likelihood is not Gaussian or Poisson.
        """
        mass = _checks.real("mass", mass, "between 0 and 1", lambda mass: 0 < mass < 1)

        def ends(index: int, means: Array) -> list[Array]:
            likelihood = self._draws.heads.likelihoods[index]
            if not isinstance(likelihood, Gaussian | Poisson):
                raise self._unfit(index, "Gaussian or Poisson", "`uncertainty` or `draws`")
            noise, levels = self._draws.noise(index, means.ndim), [(1 - mass) / 2, (1 + mass) / 2]
            return [_predictive.quantile(likelihood, means, noise, level) for level in levels]

        low, high = self._for_outputs(x, ends, output)
        return low, high

    def uncertainty(self, x: Any, *, output: str | int | None = None) -> Uncertainty:
        """Averages a classifier's probabilities, and measures their uncertainty.

        Args:
            x: The inputs.
            output: The name or number of one output. `None` gives all.

        Returns:
            An `Uncertainty` with the mean `probabilities`, their `total` entropy in nats, and its
            `model` and `data` parts. The entropies of several Bernoulli units are summed.

        Raises:
            ValueError: If the likelihood is not categorical or Bernoulli.
        """

        def entropies(index: int, means: Array) -> Sequence[Array]:
            likelihood = self._draws.heads.likelihoods[index]
            if not is_classifier(likelihood):
                raise self._unfit(index, "categorical or Bernoulli", "`predict` or `interval`")
            return _predictive.entropies(likelihood, means, axis=0)

        return Uncertainty(*self._for_outputs(x, entropies, output))

    def draws(self, x: Any) -> Any:
        """Runs the model with every draw.

        Args:
            x: The inputs.

        Returns:
            The outputs, without noise, as `[chains, draws, examples, ...]`.
        """
        parts = zip(*(chunk.values for chunk in self._draws.read(x)), strict=True)
        outputs = [self._draws.by_chain(np.concatenate(part, axis=1)) for part in parts]
        return self._draws.heads.pack(outputs)

    def weight_draws(self) -> list[Array]:
        """Gives the sampled weights.

        Returns:
            An array of `[chains, draws, ...]` for each trainable weight, in the model's order.
        """
        return [weights.copy() for weights in self._draws.trained().values()]

    def noise_draws(self) -> Any:
        """Gives the learned standard deviation of Gaussian noise.

        Returns:
            An array of `[chains, draws, units]` for each output, or `None` if it learned none.
        """
        noises, heads = self._draws.noises, self._draws.heads
        return heads.pack(
            [noises[i].copy() if i in noises else None for i in range(len(heads.names))]
        )

    def evaluate(self, x: Any, y: Any = None) -> dict[str, float]:
        """Scores the predictions against observations.

        Args:
            x: The inputs.
            y: The targets, unless `x` is a dataset.

        Returns:
            The mean `log_likelihood` of an example. For a regression, also the `rmse` and the
            `coverage` of the 90% interval. For a classifier, also the `error` rate, the `brier`
            score, and the `calibration_error` over ten bins of confidence. With several outputs,
            these have the output's name in front, as in `price_rmse`.
        """
        terms, compared = _scores.compare(self._draws, self._draws.read(x, y, scores=True))
        scores = {"log_likelihood": float(terms.mean())}
        for index, comparison in compared.items():
            scores |= {self._draws.heads.key(index, k): v for k, v in comparison.scores().items()}
        return scores

    def plot(
        self, x: Any = None, y: Any = None, *, path: str | os.PathLike[str] | None = None
    ) -> Any:
        """Draws the traces on which the chains agree least and, given data, the calibration.

        Args:
            x: Inputs that were not trained on.
            y: Their targets, unless `x` is a dataset.
            path: A file to write, in the format that its suffix names.

        Returns:
            A Matplotlib `Figure`.
        """
        compared: dict[int, Any] = {}
        if x is not None:
            _, compared = _scores.compare(self._draws, self._draws.read(x, y, scores=True))
        named = {self._draws.heads.names[index]: each for index, each in compared.items()}
        figure = _plot.figure(self._diagnostics, named)
        if path is not None:
            with _files.replacing(Path(path)) as file:
                figure.savefig(file, format=Path(path).suffix[1:] or "png")
        return figure

    def to_arviz(self, x: Any = None, y: Any = None) -> Any:
        """Converts to ArviZ's format, with the log likelihoods that `arviz.loo` needs.

        Args:
            x: The training inputs. Only a posterior that was loaded or pooled needs them.
            y: The training targets, unless `x` is a dataset.

        Returns:
            What `arviz.from_dict` returns. Its `posterior` has the weights and the noise, and its
            `log_likelihood` has each example's as `y`, if the data is known.
        """
        try:
            import arviz
        except ImportError as error:
            raise ImportError("`to_arviz` needs ArviZ: pip install arviz") from error

        draws, trained = self._draws, self._draws.trained()
        names = weight_names([draws.network.weights[place] for place in trained])
        groups = {"posterior": dict(zip(names, self.weight_draws(), strict=True))}
        groups["posterior"] |= {draws.heads.key(i, "noise"): x for i, x in draws.noises.items()}
        if x is not None or self._training:
            chunks = (
                draws.chunks(self._training.features, self._training.y)
                if self._training and x is None
                else draws.read(x, y, scores=True)
            )
            terms = np.concatenate([chunk.log_likelihoods for chunk in chunks], axis=1)
            groups["log_likelihood"] = {"y": draws.by_chain(terms.astype(np.float64))}
        is_old = arviz.__version__.startswith("0.")
        return arviz.from_dict(**groups) if is_old else arviz.from_dict(groups)

    def as_model(self, max_samples: int | None = None) -> keras.Model:
        """Builds a plain Keras model that predicts with the draws, to be saved or served.

        It loads without tf_plugin, unless the sampled model has layers from it. It shares the
        frozen layers of that model, and holds them once.

        Args:
            max_samples: The most draws to hold, spread evenly over all chains. `None` holds all.

        Returns:
            A model whose output is a dict with the fields of `predict`, or for a classifier those
            of `uncertainty`. With several outputs, each key has the output's name in front.
        """
        count = self._draws.count
        kept = min(_checks.optional_integer("max_samples", max_samples, least=1) or count, count)
        self._warn_of_functions()
        return _export.as_model(self._draws, (2 * np.arange(kept) + 1) * count // (2 * kept))

    def _for_outputs(
        self, x: Any, fields_of: Callable[[int, Array], Sequence[Array]], output: Any = None
    ) -> list[Any]:
        """Each field of a statistic, in the structure of the outputs, or for one of them."""
        chunks = self._draws.read(x)
        first, heads = next(chunks), self._draws.heads
        indices = range(len(heads.names)) if output is None else [heads.index_of(output)]
        found: list[list[Any]] = [[] for _ in indices]
        for chunk in itertools.chain([first], chunks):
            for parts, index in zip(found, indices, strict=True):
                means = _predictive.means(heads.likelihoods[index], chunk.values[index])
                parts.append(fields_of(index, means))
        dtype = self._draws.network.dtype.name
        by_output = [
            [np.concatenate(field, dtype=dtype) for field in zip(*parts, strict=True)]
            for parts in found
        ]
        if output is not None:
            return by_output[0]
        return [heads.pack(field) for field in zip(*by_output, strict=True)]

    def _unfit(self, index: int, needed: str, instead: str) -> ValueError:
        heads = self._draws.heads
        choice = ", or choose another with `output`" if len(heads.names) > 1 else ""
        return ValueError(
            f"{heads.label(index)} has no {needed} likelihood. Use {instead}{choice}."
        )

    def _warn_of_functions(self) -> None:
        if any(isinstance(each, Function) for each in self._draws.heads.likelihoods):
            warnings.warn(
                "A likelihood function does not tell its noise, so `stddev` is that of the model's "
                "output alone, and a new observation varies more.",
                stacklevel=3,
            )
