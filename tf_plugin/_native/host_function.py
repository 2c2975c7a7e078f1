"""What `custom_op` needs to know of a forward pass that is native code on the host."""

import abc
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf


class Form(NamedTuple):
    """One way to run the op: in C, or in stock ops."""

    forward: Callable[..., Any]
    rule: Callable[..., Any] | None  # It applies unless the user sets one.


class HostFunction(abc.ABC):
    """It reads no variable, returns new tensors, and has no gradient but that of a rule."""

    keeps_shape: bool  # Whether it maps each element of one array to one of the result.
    has_portable_form: bool
    save_library: Callable[[str | os.PathLike[str]], None]

    @abc.abstractmethod
    def convert(self, arguments: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """Makes tensors of the inputs among `arguments`."""

    @abc.abstractmethod
    def form_for(self, inputs: Sequence[tf.Tensor]) -> Form:
        """The form for a call here and now."""

    def __call__(self, *inputs: tf.Tensor, **attributes: Any) -> Any:
        """Attributes that are left out have their defaults."""
        return self.form_for(inputs).forward(*inputs, **attributes)
