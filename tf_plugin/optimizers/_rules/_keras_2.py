"""The methods that the optimizers of Addons had from Keras 2."""

import re
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from tf_plugin.optimizers._fusion._gradients import name_of
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._sharing import value_of

# A mixin for subclasses of `FusedOptimizer` must be able to come before all their other bases.
if TYPE_CHECKING:
    Mixin = FusedOptimizer
else:
    Mixin = object

_ADAM_SLOTS = {"momentum": "m", "velocity": "v", "velocity_hat": "vhat"}


def gradients_and_variables(loss: Any, var_list: Any, grad_loss: Any, tape: Any) -> list[Any]:
    if tape is None and not callable(loss):
        raise ValueError("`loss` is a tensor, so pass the `tape` that recorded it")
    tape = tape or tf.GradientTape()
    if callable(loss):
        with tape:
            if not callable(var_list):
                tape.watch([value_of(x) for x in tf.nest.flatten(var_list)])
            loss = loss()
    variables = tf.nest.flatten(var_list() if callable(var_list) else var_list)
    return list(zip(tape.gradient(loss, variables, grad_loss), variables, strict=True))


def _named_slots(optimizer: Any, index: int) -> dict[str, tf.Variable]:
    """An optimizer keeps each kind of slot in a list, and names each slot after its variable."""
    variables = optimizer._trainable_variables
    prefix = re.sub("[/:]", "_", name_of(variables[index])) + "_"
    names = _ADAM_SLOTS if isinstance(optimizer, keras.optimizers.Adam) else {}
    slots = {}
    for kept in vars(optimizer).values():
        slot = kept[index] if isinstance(kept, list) and len(kept) == len(variables) else None
        if isinstance(slot, keras.Variable) and slot.name.startswith(prefix):
            name = slot.name.removeprefix(prefix)
            slots[names.get(name, name)] = slot.value
    inner = vars(optimizer).get("inner_optimizer")
    return slots if inner is None else _named_slots(inner, index) | slots


class Keras2Methods(Mixin):
    @property
    def lr(self) -> Any:
        """Another name for `learning_rate`."""
        return self.learning_rate

    @lr.setter
    def lr(self, value: Any) -> None:
        self.learning_rate = value

    @property
    def weights(self) -> list[Any]:
        """Another name for `variables`."""
        return self.variables

    def get_weights(self) -> list[Any]:
        """Copies the optimizer's state.

        Returns:
            An array for each of `variables`, as `set_weights` takes them.
        """
        return [variable.numpy() for variable in self.variables]

    # There is no `get_slot_names`, since a checkpoint would then try to save each slot twice.
    def get_slot(self, var: Any, slot_name: str) -> tf.Variable:
        """Finds something that the optimizer keeps for a variable.

        Args:
            var: A variable that it trains.
            slot_name: Such as `"m"`, `"v"` or `"average"`.

        Returns:
            The slot itself.

        Raises:
            KeyError: If there is no such slot. It lists those that there are.
        """
        index = self._trainable_variables_indices.get(self._var_key(var)) if self.built else None
        slots = {} if index is None else _named_slots(self, index)
        if slot_name not in slots:
            raise KeyError(f"{name_of(var)} has the slots {list(slots)}, and no {slot_name!r}")
        return slots[slot_name]

    def minimize(
        self,
        loss: Any,
        var_list: Any,
        grad_loss: Any = None,
        name: str | None = None,
        tape: tf.GradientTape | None = None,
    ) -> Any:
        """Computes the gradients of a loss, and takes a step.

        Args:
            loss: A function without arguments, or a tensor that `tape` has recorded.
            var_list: The variables to train, or a function that gives them.
            grad_loss: The gradient with respect to the loss; by default 1.
            name: It has no effect.
            tape: The tape, if `loss` is a tensor.

        Returns:
            The variable that counts the steps.
        """
        return self.apply_gradients(gradients_and_variables(loss, var_list, grad_loss, tape))
