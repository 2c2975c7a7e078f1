"""What `custom_op` needs to know of a forward pass that is native code on the host."""

import abc
from collections.abc import Mapping
from typing import Any

import tensorflow as tf


class HostFunction(abc.ABC):
    """It reads no variable, returns new tensors, and has no gradient but the rule it is given."""

    keeps_shape: bool  # Whether it maps each element of one array to one of the result.

    @abc.abstractmethod
    def convert(self, arguments: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """Makes tensors of the inputs among `arguments`."""

    @abc.abstractmethod
    def __call__(self, *inputs: tf.Tensor, **attributes: Any) -> Any:
        """Attributes that are left out have their defaults."""
