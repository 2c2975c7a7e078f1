"""The default prior, which follows the units of the data and the width of each layer.

Standard weights are those that the model would have if its inputs and targets were standardised.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior.identity import digest
from tf_plugin._posterior.runner import traced
from tf_plugin.bayes._likelihoods import Array, Function, Units
from tf_plugin.bayes._problem import _data, _prior, _targets, _wiring
from tf_plugin.bayes._problem._density import Density, gathered
from tf_plugin.bayes._problem._heads import Heads, as_arrays
from tf_plugin.bayes._problem._network import Network
from tf_plugin.bayes._problem._prior import Coordinates, Prior

# Variances, times the number of inputs. Logits must reach further than standardised targets.
_FIRST_GAIN, _HIDDEN_GAIN, _LAST_GAIN, _LOGIT_GAIN = 8.0, 2.0, 20.0, 100.0
_LINEAR_STDDEV = 2.5
_MOST_MIXED = 256  # Columns. With more, mixing them would cost more than a batch does.
_MIXING_POWER, _MIXING_FLOOR = 0.25, 0.01
_MOST_ROWS, _BATCH_ELEMENTS = 2**16, 2**18
_RANGE = 4  # In deviations. A column that is seldom far from its mean is not blown up beyond it.
_NEWTON_STEPS, _HALVINGS = 30, 40
_PRIOR_DRAWS, _CHECKED_ROWS = 12, 128
_MOST_REACH = 4  # In widths of the range that holds 90% of the prior's outputs.
_MOST_SIZE = 20  # Of inputs that the prior cannot follow, or of their inverse.


class _Bias(NamedTuple):
    """The flat weights that shift a kernel's product, each by `gain` times its value."""

    place: slice
    gain: float = 1.0


@dataclasses.dataclass
class _Kernel:
    place: slice
    shape: tuple[int, ...]
    is_table: bool
    is_last: bool
    pads: bool
    bias: _Bias | None
    is_first: bool = False  # Whether it multiplies the data, or frozen features of that.
    has_units: bool = False  # Whether it is scaled to the targets.


def output_units(network: Network, heads: Heads, targets: Any, probe: Any) -> list[Units | None]:
    """What each output must be like to fit its targets, where that is known."""
    outputs = as_arrays(network.outputs(network.current_values(), probe[0]))
    found: list[Units | None] = []
    for index, likelihood in enumerate(heads.likelihoods):
        of_y = _targets.units_of(likelihood, targets[index])
        if isinstance(likelihood, Function):
            found.append(likelihood.locations(probe[1][index].y, of_y, outputs[index]))
        else:
            found.append(likelihood._output_units(of_y, outputs[index]))
    return found


def choose(
    network: Network,
    data: Any,
    units: Sequence[Units | None],
    mean: float | str,
    stored: Mapping[str, Array] | None,
    classifies: bool,
) -> Prior:
    """`data` is the features and the checked targets of all rows."""
    centre, rows = _prior.means(network, mean), counted_rows(data)
    identity = f"auto {digest([centre])}"
    if stored:
        return Prior.restored(identity, stored)
    survey = _Survey(network, units)
    coordinates = survey.coordinates(_batches(data[0], rows), classifies)
    if not survey.meets_data and mean == 0:
        _check_unscaled(network, gathered(data[0], rows[:_CHECKED_ROWS]))
    if mean != 0:
        centre = coordinates.to_standard(centre)
    stddev = np.repeat(survey.stddevs(len(rows)), network.sizes)
    return Prior(identity, centre, stddev, coordinates, is_auto=True)


def check_reach(density: Density, units: Sequence[Units | None], features: Any) -> None:
    """Refuses a prior whose draws come nowhere near the targets."""
    prior, random = density.prior, np.random.default_rng(0)
    drawn = [
        density.network.outputs(
            density.weights_of(random.normal(prior.mean, prior.stddev)), features
        )
        for _ in range(_PRIOR_DRAWS if any(units) else 0)
    ]
    for index, wanted in enumerate(units):
        if wanted:
            values = np.reshape([x[index].value for x in drawn], (-1, len(wanted.centre)))
            low, middle, high = np.nanquantile(np.float64(values), [0.05, 0.5, 0.95], axis=0)
            needed = abs(wanted.centre - middle) + wanted.spread
            if len(short := np.flatnonzero(needed > _MOST_REACH * (high - low))):
                unit = short[0]
                raise ValueError(
                    f"{density.heads.label(index)} is from {low[unit]:.3g} to {high[unit]:.3g} "
                    f"under the default prior, but the targets need {wanted.centre[unit]:.6g} give "
                    f"or take {wanted.spread[unit]:.3g}, so the prior would overrule the data. "
                    "Standardise the targets, or end the model in a plain `Dense` layer and leave "
                    "`prior_mean` at 0, or give a `prior_stddev` that suits the weights."
                )


def _check_unscaled(network: Network, features: Any) -> None:
    """No kernel was seen to take the inputs, so the prior suits only those of about unit size."""
    is_normalised = any("Normalization" in type(x).__name__ for x in network.head._flatten_layers())
    if is_normalised or not any("kernel" in variable.name for variable in network.variables):
        return
    for part in keras.tree.flatten(features):
        size = np.sqrt(np.mean(np.square(np.float64(part)))) if part.dtype.is_floating else 0
        if size and not 1 / _MOST_SIZE < size < _MOST_SIZE:
            raise ValueError(
                f"The inputs are about {size:.3g} in size, and the default prior cannot tell which "
                "weights multiply them, as when a `tf.function` hides the layers. Standardise the "
                "inputs, or give a `prior_stddev` that suits the weights."
            )


class _Survey:
    def __init__(self, network: Network, units: Sequence[Units | None]) -> None:
        self._network, self._units = network, units
        ends = np.cumsum(network.sizes).tolist()
        self.places = list(map(slice, [0, *ends[:-1]], ends))
        self._scale, self._shift = np.ones(ends[-1]), np.zeros(ends[-1])
        self._kernels: dict[int, _Kernel] = {}
        self.meets_data = False
        self._inputs, self._slopes = traced(self._trace_inputs), traced(self._trace_slopes)

    def coordinates(self, batches: Sequence[Any], classifies: bool) -> Coordinates:
        places, centres, mixings = [], [], {}
        for index, columns in self._columns(batches).items():
            kernel = self._kernels[index]
            if (found := self._standardise_inputs(kernel, columns)) is not None:
                assert kernel.bias is not None
                places.append([kernel.place.start, kernel.bias.place.start, found.shape[1]])
                centres.append(found[:, 0] / kernel.bias.gain)
                is_dense = len(kernel.shape) == 2 and kernel.bias.place in self.places
                is_hidden = kernel.is_first and not kernel.is_last
                if classifies and is_dense and is_hidden and kernel.shape[0] <= _MOST_MIXED:
                    inputs = self._inputs(self._network.current_values(), batches[0])[index]
                    scales = self._scale[kernel.place][:: kernel.shape[1]]
                    mixings[kernel.place.start] = _mixing(inputs.numpy() * scales)
        if any(self._units) and any(kernel.is_last for kernel in self._kernels.values()):
            self._standardise_outputs(batches[0])
        table = np.array(places, int).reshape(-1, 3)
        return Coordinates(self._scale, self._shift, table, centres, mixings)

    def stddevs(self, rows: int) -> list[float]:
        found = [1.0] * len(self.places)
        for index, variable in enumerate(self._network.variables):
            kernel, fan_in = self._kernels.get(index), math.prod(variable.shape[:-1])
            if kernel and kernel.is_table:
                continue
            if kernel and kernel.is_first and kernel.is_last:
                # A linear model with many rows for each weight needs little help from a prior.
                found[index] = min(math.sqrt(max(rows / fan_in, 1) / fan_in), _LINEAR_STDDEV)
                if kernel.bias and kernel.bias.place in self.places:
                    found[self.places.index(kernel.bias.place)] = _LINEAR_STDDEV
            elif kernel or "kernel" in variable.name:
                gain = _FIRST_GAIN if kernel and kernel.is_first else _HIDDEN_GAIN
                if kernel and kernel.is_last:
                    gain = _LAST_GAIN if kernel.has_units else _LOGIT_GAIN
                found[index] = math.sqrt(gain / fan_in)
        return found

    def _trace_inputs(self, values: Any, features: Any) -> dict[int, tf.Tensor]:
        outputs = [output.value for output in self._network.outputs(values, features)]
        products = _wiring.products(values)
        last = _wiring.last_products(outputs, filter(_wiring.is_lookup, products.values()))
        for index, op in products.items():
            is_table, place = _wiring.is_lookup(op), self.places[index]
            bias = _Bias(place) if is_table else self._bias_of(index)
            shape = tuple(values[index].shape)
            self._kernels[index] = _Kernel(
                place, shape, is_table, op.name in last, _wiring.pads(op), bias
            )
        inputs = {i: _wiring.multiplied(op) for i, op in products.items()}
        return {
            index: tf.reshape(tf.cast(tensor, tf.float64), [-1, tensor.shape[-1]])
            for index, tensor in inputs.items()
            if not self._kernels[index].is_table
            and tensor.shape.rank
            and tensor.shape[-1] in (values[index].shape[-2], values[index].shape[0])
        }

    def _bias_of(self, index: int) -> _Bias | None:
        """The layer's next variable that has one number for each of the kernel's units."""
        kernel, *later = self._network.variables[index : index + 3]
        for number, other in enumerate(later, index + 1):
            is_beside = other.path.rpartition("/")[0] == kernel.path.rpartition("/")[0]
            is_vector = len(other.shape) == 1 or other.name == "bias"
            if is_beside and is_vector and other.shape[-1] == kernel.shape[-1]:
                return _Bias(self.places[number])
        return None

    def _columns(self, batches: Sequence[Any]) -> dict[int, Array]:
        """The mean, deviation and range of each column that a kernel takes. Hidden ones are NaN."""
        current = self._network.current_values()
        first = self._inputs(current, batches[0])
        spoiled = self._inputs([x * math.nan for x in current], batches[0])
        is_data = {i: np.equal(first[i], spoiled[i]).all(axis=0) for i in first}
        origins = {i: first[i].numpy()[0] for i in first if is_data[i].any()}
        parts: dict[int, list[Any]] = {index: [] for index in origins}
        for batch in batches if origins else ():
            inputs = self._inputs(current, batch)
            for index, origin in origins.items():
                x = np.where(is_data[index], inputs[index].numpy(), np.nan) - origin
                parts[index].append(
                    [0 * origin + len(x), x.sum(0), (x**2).sum(0), x.min(0), x.max(0)]
                )
        found = {}
        for index, own in parts.items():
            counts, sums, squares, lows, highs = np.stack(own, axis=1)
            mean, square = sums.sum(0) / counts.sum(0), squares.sum(0) / counts.sum(0)
            stddev = np.sqrt(np.maximum(square - mean**2, 0))
            found[index] = np.stack([origins[index] + mean, stddev, highs.max(0) - lows.min(0)])
        return found

    def _standardise_inputs(self, kernel: _Kernel, columns: Array) -> Array | None:
        """Scales the kernel, and gives the centre that each of its rows meets, if it has a bias."""
        mean, stddev, extent = columns
        varies = extent > 4 * np.finfo(self._network.dtype.name).eps * abs(mean)
        is_hidden = np.isnan(mean)
        is_constant = ~varies & ~is_hidden
        # A hidden unit that is never active looks like a column of zeros.
        if not varies.any() and not (is_constant & (mean != 0)).all():
            return None
        kernel.is_first, self.meets_data = not is_hidden.any(), True
        is_centred = varies.copy()
        if not kernel.bias and len(kernel.shape) == 2 and (is_constant & (mean != 0)).any():
            row = np.flatnonzero(is_constant & (mean != 0))[0]  # An intercept among the columns.
            start = kernel.place.start + row * kernel.shape[1]
            kernel.bias = _Bias(slice(start, start + kernel.shape[1]), mean[row])
        centres = kernel.bias is not None and not kernel.pads
        size = np.maximum(stddev, extent / _RANGE) if centres else np.hypot(mean, stddev)
        if centres and varies.any():  # Together the columns weigh as much as standardised ones.
            size *= np.sqrt(np.mean((stddev[varies] / size[varies]) ** 2))
        if varies.any() and any(x.shape.rank > 1 for x in self._network.fixed.values()):
            # Learned features share their units, and one that is nearly dead must stay so.
            size = np.maximum(size, np.median(size[varies]))
        # The data says nothing of a column of zeros, so it gets as little say as any.
        unseen = np.where(mean == 0, size[varies].max(initial=0), abs(mean))
        size = np.where(varies, size, np.where(is_hidden, 1, unseen))

        axis = len(kernel.shape) - 2 if kernel.shape[-2] == len(mean) else 0

        def spread_out(of_columns: Array) -> Array:
            of_columns = _targets.padded(of_columns, len(kernel.shape) - axis)
            return np.broadcast_to(of_columns, kernel.shape)

        self._scale[kernel.place] /= spread_out(size).ravel()
        if not centres:
            return None
        return spread_out(np.where(is_centred, mean, 0)).reshape(
            -1, math.prod(kernel.shape[axis + 1 :])
        )

    def _trace_slopes(self, values: Any, features: Any) -> tuple[Any, ...]:
        """How far the outputs' means are from their centres, in spreads, and two gradients.

        They are those of the sum of the gaps and of half their squares, for each last product.
        """
        outputs, gaps = self._network.outputs(values, features), []
        for output, units in zip(outputs, self._units, strict=True):
            if units:
                by_unit = tf.reshape(tf.cast(output.value, tf.float64), [-1, len(units.centre)])
                gaps.append((tf.reduce_mean(by_unit, axis=0) - units.centre) / units.spread)
        gap = tf.concat(gaps, axis=0)
        slopes: dict[int, list[tf.Tensor]] = {}
        for index, op in _wiring.products(values).items():
            for total in tf.reduce_sum(gap), tf.nn.l2_loss(gap):
                if (
                    self._kernels[index].is_last
                    and (found := tf.gradients(total, op.outputs)[0]) is not None
                ):
                    found = tf.reshape(tf.cast(found, tf.float64), [-1, found.shape[-1]])
                    slopes.setdefault(index, []).append(tf.reduce_sum(found, axis=0))
        return gap, slopes

    def _standardise_outputs(self, features: Any) -> None:
        """With the last kernels at zero, Newton's method finds biases that centre the outputs."""
        last = {index: kernel for index, kernel in self._kernels.items() if kernel.is_last}
        weights = _prior.flattened(self._network.current_values())

        def tried(levels: dict[int, Any]) -> tuple[Array, dict[int, list[Array]]]:
            for index, kernel in last.items():
                weights[kernel.place] = 0
                if kernel.bias:
                    _fill(weights, kernel.bias.place, levels[index] / kernel.bias.gain)
            values = self._network.unflattened(tf.constant(weights, self._network.dtype))
            return keras.tree.map_structure(np.asarray, self._slopes(values, features))

        # Above zero, where a final ReLU has a slope.
        levels: dict[int, Any] = dict.fromkeys(last, 0.5)
        gap, slopes = tried(levels)
        for _ in range(_NEWTON_STEPS):
            steps = {
                i: _ratio(pull, slope**2) for i, (slope, pull) in slopes.items() if last[i].bias
            }
            for share in 0.5 ** np.arange(_HALVINGS if steps and abs(gap).max() > 1e-3 else 0):
                moved = levels | {i: levels[i] - share * step for i, step in steps.items()}
                new_gap, new_slopes = tried(moved)
                if np.sum(new_gap**2) < np.sum(gap**2) * (1 - share / 4):
                    levels, gap, slopes = moved, new_gap, new_slopes
                    break
            else:
                break
        at_zero = np.concatenate([-x.centre / x.spread for x in self._units if x])
        if abs(gap).max() > 0.5 and not ((abs(gap) < 0.5) | np.isclose(gap, at_zero)).all():
            return
        for index, (slope, pull) in slopes.items():
            kernel = last[index]
            if len(slope) != kernel.shape[-1]:
                continue
            kernel.has_units = bool(slope.any())
            # Without a bias, the kernel must also make up what is left of the gap.
            size = np.where(slope == 0, 1, np.hypot(_ratio(1, slope), _ratio(pull, slope**2)))
            self._scale[kernel.place] *= np.resize(size, math.prod(kernel.shape))
            if kernel.bias:
                _fill(
                    self._shift, kernel.bias.place, levels[index] * (slope != 0) / kernel.bias.gain
                )
                if kernel.bias.place in self.places and not kernel.is_table:
                    _fill(self._scale, kernel.bias.place, size)


def _mixing(inputs: Array) -> Array:
    """Moves a kernel's prior towards the directions in which its inputs vary together.

    Labels say little about the other directions, where the draws would only blur the logits. The
    products vary as much as before.
    """
    centred = inputs - inputs.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    if not variances.sum() > 0:
        return np.eye(len(axes))
    shares = variances / variances.sum()
    gains = (shares * len(shares) + _MIXING_FLOOR) ** _MIXING_POWER
    return np.asarray((axes * gains) @ axes.T / np.sqrt(shares @ gains**2))


def _ratio(above: Any, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(below), where=below != 0)


def _fill(flat: Array, place: slice, of_units: Any) -> None:
    flat[place] = np.resize(of_units, place.stop - place.start)


def counted_rows(data: Any) -> Array:
    """The rows that have any weight, shuffled so that the first stand for all."""
    counts = np.zeros(_data.count(data), bool)
    for target in data[1]:
        counts |= target.weight is None or np.reshape(target.weight, (len(counts), -1)).any(axis=1)
    if not counts.any():
        raise ValueError("No observation counts: each one is masked, ignored or has the weight 0")
    return np.random.default_rng(0).permutation(np.flatnonzero(counts))


def _batches(features: Any, rows: Array) -> list[Any]:
    width = sum(math.prod(part.shape[1:]) for part in keras.tree.flatten(features))
    size = int(np.clip(_BATCH_ELEMENTS // max(width, 1), 32, 4096))
    rows = rows[: min(_MOST_ROWS, 64 * size)]
    return [gathered(features, own) for own in np.array_split(rows, math.ceil(len(rows) / size))]
