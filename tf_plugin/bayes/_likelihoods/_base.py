"""What every likelihood answers."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tf_plugin import _checks

Array = npt.NDArray[Any]
LEAST_PROBABILITY = 1e-30


class Output(NamedTuple):
    """One output of a model on a batch, with the notes that Keras leaves on it."""

    value: Any
    logits: Any = None  # What a final softmax or sigmoid was given.
    mask: Any = None


class Units(NamedTuple):
    """The usual value of each unit of a last axis, and how much it varies."""

    centre: Array
    spread: Array


class Learned(NamedTuple):
    """A parameter's excess over its `floor` has a half-Cauchy prior of this `width`."""

    floor: Any
    width: Any


class Likelihood:
    """The methods that check raise a `ValueError` whose text follows the output's name.

    A `noise` holds the learned parameters along its last axis, one after the other, with a number
    of each for each unit. It is `None` if there are none.
    """

    _parameters: ClassVar[tuple[str, ...]] = ()  # Fields that are learned if they are `None`.

    def _check_output(self, output: Output) -> None:
        """`output` holds NumPy arrays."""

    def _ignored(self, y: Array, output: Output) -> Array | None:
        """Where `y` itself says that it holds no observation."""
        return None

    def _targets(self, y: Array, output: Output) -> Array:
        """Checks `y`, and gives it the form that `_log_density` takes."""
        shape = output.value.shape[1:]
        if [size for size in y.shape[1:] if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(
                f"has shape {list(shape)} for each example, but `y` has {list(y.shape[1:])}. For "
                'class labels, use the likelihood "categorical".'
            )
        return y.reshape(len(y), *shape).astype(output.value.dtype)

    def _log_density(self, y: tf.Tensor, output: Output, noise: Any) -> tf.Tensor:
        raise NotImplementedError

    def _mean(self, value: Any) -> Any:
        """The mean of an observation. Like `_variance`, it also takes Keras's symbolic tensors."""
        return value

    def _variance(self, value: Any, noise: Any) -> Any:
        raise NotImplementedError

    def _distribution(self, value: Array, noise: Any) -> Callable[[Array], Array]:
        """The probability that an observation is at most the argument."""
        raise NotImplementedError

    def _output_units(self, of_y: Units, output: Output) -> Units | None:
        """The output that suits such targets, or `None` if the output has no units."""
        return None

    def _prior_of(self, parameter: str, of_scale: Learned) -> Learned:
        """`of_scale` suits a parameter that has the units of the targets."""
        return of_scale

    def _learned(self) -> list[str]:
        return [name for name in self._parameters if getattr(self, name) is None]

    def _values(self, noise: Any) -> dict[str, Any]:
        """Each parameter, whether it is given or learned."""
        found = {name: getattr(self, name) for name in self._parameters}
        for number, name in enumerate(learned := self._learned()):
            units = noise.shape[-1] // len(learned)
            found[name] = noise[..., number * units : (number + 1) * units]
        return found

    def _check_parameters(self) -> None:
        for name in self._parameters:
            object.__setattr__(self, name, _checks.optional_positive(name, getattr(self, name)))


class Linked(Likelihood):
    """Its output is in a range, or is the logits of that."""

    from_logits: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "from_logits", _checks.flag("from_logits", self.from_logits))
        self._check_parameters()

    def _check_output(self, output: Output) -> None:
        name = type(self).__name__
        if self.from_logits and output.logits is not None:
            raise ValueError("is probabilities already. Leave out `from_logits=True`.")
        if not self.from_logits and (needed := self._unmet_range(output.value)):
            raise ValueError(
                f"must be {needed} for a {name} likelihood, but has values from "
                f"{output.value.min():.3g} to {output.value.max():.3g}. If its last layer has no "
                f"activation, use `bayes.{name}(from_logits=True)`."
            )

    def _unmet_range(self, value: Array) -> str | None:
        raise NotImplementedError


def ops_for(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else keras.ops
