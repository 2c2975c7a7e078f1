"""What users ask of a posterior."""

import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tf_plugin import _checks, _files
from tf_plugin._posterior import chains as pooling
from tf_plugin.bayes._likelihoods import Array, Count, Measurement, is_classifier
from tf_plugin.bayes._problem import _data
from tf_plugin.bayes._problem._network import check_model
from tf_plugin.bayes._results import _diagnostics, _export, _plot, _pooling, _predictive, _scores
from tf_plugin.bayes._results._diagnostics import Diagnostics
from tf_plugin.bayes._results._draws import Draws
from tf_plugin.bayes._sampling import _stored
from tf_plugin.bayes._sampling._directory import Directory
from tf_plugin.bayes._sampling._run import Run
from tf_plugin.optimizers import PosteriorSamples, Prediction, Uncertainty


class Posterior:
    """Draws of a model's weights, which predict together.

    `sample`, `Posterior.load` and `Posterior.from_samples` make one. Wherever a method takes `x`,
    that is what `model.predict` takes, if it is dense, and its results are NumPy arrays in the
    structure of the model's outputs. Later changes to the model have no effect on it.

    Examples:
        >>> x = np.linspace(-3, 3, 100)[:, None]
        >>> model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, "sigmoid")])
        >>> options = {"chains": 2, "seed": 0, "verbose": False}
        >>> posterior = tf_plugin.bayes.sample(model, x, x > 0, "bernoulli", **options)
        >>> posterior.uncertainty([[-2.0], [2.0]]).probabilities.round(1)
        array([[0.], [1.]], dtype=float32)
        >>> posterior.draws(x).shape  # Chains, draws, examples and units.
        (2, 500, 100, 1)
    """

    def __init__(
        self, _draws: Draws, _diagnostics: Diagnostics, _source: Run | _stored.Record | None = None
    ) -> None:
        self._draws, self._diagnostics, self._source = _draws, _diagnostics, _source

    @classmethod
    def load(
        cls, directory: str | os.PathLike[str], model: keras.Model, likelihood: Any = None
    ) -> "Posterior":
        """Opens a run that `sample` finished in a directory.

        Args:
            directory: The `directory` of that run.
            model: A built model with the same layers. Its frozen weights must have the values
                that they had then, since they are not stored. Its others do not matter.
            likelihood: That of the run, which is needed only if it had a function.

        Returns:
            The `Posterior` that `sample` returned.

        Raises:
            FileNotFoundError: If the directory holds no run.
            ValueError: If the run is unfinished or damaged, or the model or the likelihood does
                not match.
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
            ValueError: If a chain is empty or not finite, two differ in their models or share a
                seed, or the noise is unknown.
        """
        chains = [chains] if isinstance(chains, PosteriorSamples) else list(chains)
        draws = _pooling.pool(chains, likelihood, x, y)
        if x is None:
            traces = _diagnostics.weight_traces(draws)
        else:
            x, again = itertools.tee(x) if isinstance(x, Iterator) else (x, x)
            inputs = _data.rows_of(
                next(_data.batches(again, y)).inputs, slice(_diagnostics.WATCHED)
            )
            traces = _diagnostics.output_traces(draws, list(draws.read(inputs)))
        diagnostics = Diagnostics(traces, 0, None)
        return cls(_pooling.with_noise(draws, x, y), diagnostics)._warn_unless_converged()

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Writes what `sample` would have written to a `directory`, for `Posterior.load`.

        Args:
            directory: A local directory. It may hold this run already, with fewer draws.

        Raises:
            ValueError: If the directory holds another run.
        """
        place, source = Directory(directory), self._source
        record = source.record() if isinstance(source, Run) else source
        record = record or _stored.of_pooled(self._draws)
        _stored.save(place, record, self._draws, self._diagnostics)

    def sample_more(self, steps: int) -> "Posterior":
        """Carries the chains on with the tuning that they have, and adds their draws to these.

        Draws stay as many steps apart as before. If the run has a `directory`, they go there too.

        Args:
            steps: The further steps of each chain.

        Returns:
            This posterior. If its chains have not converged, a `ConvergenceWarning` says so.

        Raises:
            ValueError: If `sample` did not return this posterior, so that it has no data.
        """
        steps, run = _checks.integer("steps", steps, least=1), self._source
        if not isinstance(run, Run):
            raise ValueError(
                "Only a posterior from `bayes.sample` has the data to go on with. Open a stored "
                "run by calling `sample` again with its `directory`. Chains from `fit` go on there."
            )
        count = self._draws.shape[1] + math.ceil(steps / run.engine.plan.thin)
        self._draws, self._diagnostics = run.extend(count)
        return self._warn_unless_converged()

    @property
    def converged(self) -> bool:
        """Whether each checked number has R-hat at most 1.01, and enough effective draws.

        As in ArviZ, that is 100 for each chain, both in the bulk and in the tails.
        """
        return not self._diagnostics.problems()

    @property
    def temperature(self) -> float | None:
        """That which `sample` was given or chose. Chains that were pooled have none."""
        if isinstance(self._source, Run):
            return self._source.engine.density.temperature
        return self._source.manifest.get("temperature") if self._source else None

    def summary(self) -> str:
        """Reports on convergence.

        Returns:
            A table of R-hat and the effective sample size (ESS), with advice if they do not pass.
        """
        chains, draws = self._draws.shape
        table, verdict = self._diagnostics.table(), self._diagnostics.verdict()
        cold = "" if self.temperature in (1, None) else f" at temperature {self.temperature:g}"
        return f"{chains} chains of {draws} draws{cold}\n{table}\n{verdict}"

    def predict(self, x: Any) -> Prediction:
        """Predicts a new observation, so its deviation includes the noise.

        For a classifier, the observation is the one-hot label, whose mean is the probabilities.

        Args:
            x: The inputs.

        Returns:
            A `Prediction` with the `mean` and the `stddev`.
        """

        def moments(index: int, values: Array) -> tuple[Array, Array]:
            noise = self._draws.noise(index, values.ndim)
            return _predictive.moments(self._draws.heads.likelihoods[index], values, noise, 0)

        return Prediction(*self._for_outputs(x, moments))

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
            ValueError: If the likelihood is one of labels, or a function.
        """
        mass = _checks.real("mass", mass, "between 0 and 1", lambda mass: 0 < mass < 1)

        def ends(index: int, values: Array) -> list[Array]:
            likelihood = self._draws.heads.likelihoods[index]
            if not isinstance(likelihood, Measurement | Count):
                raise self._unfit(index, "measurement or count", "`uncertainty` or `draws`")
            noise, levels = self._draws.noise(index, values.ndim), [(1 - mass) / 2, (1 + mass) / 2]
            return [_predictive.quantile(likelihood, values, noise, level) for level in levels]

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

        def entropies(index: int, values: Array) -> Sequence[Array]:
            likelihood = self._draws.heads.likelihoods[index]
            if not is_classifier(likelihood):
                raise self._unfit(index, "categorical or Bernoulli", "`predict` or `interval`")
            return _predictive.entropies(likelihood, values, axis=0)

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

    def noise_draws(self, parameter: str | None = None) -> Any:
        """Gives what a likelihood has learned of the noise.

        Args:
            parameter: The name of an argument of the likelihood's class, such as `"df"`. `None`
                gives the size of the noise: its `stddev`, `scale` or `dispersion`.

        Returns:
            An array of `[chains, draws, units]` for each output, or `None` if it learned none.
        """
        if parameter is not None:
            _checks.choice("parameter", parameter, ["stddev", "scale", "df", "dispersion"])
        found = []
        for index, likelihood in enumerate(self._draws.heads.likelihoods):
            name = parameter or next(iter(likelihood._parameters), None)
            values = likelihood._values(self._draws.noises.get(index))
            found.append(values[name].copy() if name in likelihood._learned() else None)
        return self._draws.heads.pack(found)

    def evaluate(self, x: Any, y: Any = None, *, sample_weight: Any = None) -> dict[str, float]:
        """Scores the predictions against observations.

        Args:
            x: The inputs.
            y: The targets, unless `x` is a dataset.
            sample_weight: The weight of each example, or of each of its steps, in the means.

        Returns:
            The mean `log_likelihood` of an example. For a regression, also the `rmse` and the
            `coverage` of the 90% interval. For a classifier, also the `error` rate, the `brier`
            score, and the `calibration_error` over ten bins of confidence. With several outputs,
            these have the output's name in front, as in `price_rmse`.
        """
        chunks = self._draws.read(x, y, sample_weight, scores=True)
        log_likelihood, compared = _scores.compare(self._draws, chunks)
        scores = {"log_likelihood": log_likelihood}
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
        pooling.import_arviz()
        draws, trained = self._draws, self._draws.trained()
        names = pooling.weight_names([draws.network.weights[place] for place in trained])
        groups = {"posterior": dict(zip(names, trained.values(), strict=True))}
        groups["posterior"] |= _diagnostics.named_noises(draws)
        table = self._source.table if isinstance(self._source, Run) else None
        if x is not None or table:
            chunks = (
                draws.chunks(table.features, table.y, table.weights)
                if table and x is None
                else draws.read(x, y, scores=True)
            )
            terms = np.concatenate([chunk.log_likelihoods for chunk in chunks], axis=1)
            groups["log_likelihood"] = {"y": draws.by_chain(terms.astype(np.float64))}
        return pooling.to_arviz(groups)

    def as_model(self, max_samples: int | None = None) -> keras.Model:
        """Builds a plain Keras model that predicts with the draws, to be saved or served.

        It loads without tf_plugin, unless the sampled model has layers from it. It holds frozen
        layers once, and is checked against this posterior on a few examples.

        Args:
            max_samples: The most draws to hold, spread evenly over all chains. `None` holds all.

        Returns:
            A model whose output is a dict with the fields of `predict`, or for a classifier those
            of `uncertainty`. With several outputs, each key has the output's name in front.

        Raises:
            ValueError: If the model's layers have changed, or their configs do not reproduce them.
        """
        count = self._draws.count
        kept = min(_checks.optional_integer("max_samples", max_samples, least=1) or count, count)
        chosen, draws = (2 * np.arange(kept) + 1) * count // (2 * kept), self._draws
        served, example = _export.as_model(draws, chosen), draws.example()
        same = self if kept == count else Posterior(draws.subset(chosen), self._diagnostics)
        predicted = zip(*map(keras.tree.flatten, same.predict(example)), strict=True)
        expected = [
            same.uncertainty(example, output=index)
            if is_classifier(draws.heads.likelihoods[index])
            else Prediction(*fields)
            for index, fields in enumerate(predicted)
        ]
        _export.check(served, draws, expected)
        return served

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
                parts.append(fields_of(index, chunk.values[index].astype(np.float64)))
        dtype = self._draws.network.dtype.name
        by_output = [
            [
                None if x[0] is None else np.concatenate(x, dtype=dtype)
                for x in zip(*parts, strict=True)
            ]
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

    def _warn_unless_converged(self) -> "Posterior":
        if self._diagnostics.problems():
            verdict = self._diagnostics.verdict()
            warnings.warn(verdict, _diagnostics.ConvergenceWarning, stacklevel=3)
        return self
