"""An optimizer for each group of layers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.optimizers._fusion._fuse import _fused_class
from tf_plugin.optimizers._fusion._gradients import name_of
from tf_plugin.optimizers._fusion._optimizer import FusedOptimizer
from tf_plugin.optimizers._fusion._state import Fusion
from tf_plugin.optimizers._fusion._wrappers import ExplainsEach
from tf_plugin.optimizers._rules._keras_2 import Keras2Methods


def _fused_in_place(optimizer: Any) -> Any:
    """Not a copy, since users keep their optimizers, to change each one's learning rate."""
    if isinstance(optimizer, str | dict):
        optimizer = keras.optimizers.get(optimizer)
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise TypeError(f"Each optimizer must be a Keras 3 optimizer; got {optimizer!r}")
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer) or optimizer.loss_scale_factor:
        raise ValueError(
            "A loss has one scale. Put a LossScaleOptimizer around the MultiOptimizer."
        )
    has_a_rule = type(optimizer).update_step is not keras.optimizers.Optimizer.update_step
    if has_a_rule and not isinstance(optimizer, FusedOptimizer):
        optimizer.__class__ = _fused_class(optimizer.__class__)
        vars(optimizer)["_fusion"] = Fusion()
    return optimizer


def _weights_of(layers: Any) -> list[Any]:
    layers = layers if isinstance(layers, list | tuple) else [layers]
    if not all(isinstance(layer, keras.Layer) for layer in layers):
        raise TypeError(f"Pair each optimizer with a layer, a model or a list; got {layers!r}")
    return [weight for layer in layers for weight in layer.weights]


def _is_same_path(first: str, second: str) -> bool:
    """Whether a path starts with its model's name depends on how the model was built."""
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")


@dataclasses.dataclass(frozen=True)
class _Group:
    """The variables of one optimizer: those of live layers, or else those that a spec names."""

    layers: Any = None
    paths: Sequence[str] = ()
    # Whether each trainable variable was a member, if the optimizer was built when it was saved.
    # A subclassed model's layers get new names when it is loaded.
    members: Sequence[bool] = ()

    def current_paths(self) -> list[str]:
        if self.layers is None:
            return list(self.paths)
        return [name_of(weight) for weight in _weights_of(self.layers)]

    def find(self, variables: Sequence[Any]) -> list[bool]:
        if self.layers is not None:
            own = {id(x) for weight in _weights_of(self.layers) for x in (weight, weight.value)}
            return [id(variable) in own for variable in variables]
        if len(self.members) == len(variables):
            return list(self.members)
        return [any(_is_same_path(name_of(x), path) for path in self.paths) for x in variables]


@keras.saving.register_keras_serializable(package="Addons")
class MultiOptimizer(ExplainsEach, Keras2Methods, FusedOptimizer):
    """Trains each group of layers with an optimizer of its own, and leaves other layers alone.

    The optimizers stay your own objects, and become fused.

    Args:
        optimizers_and_layers: Pairs of an optimizer and a layer, a model or a list of them.
        optimizer_specs: In place of the pairs, results of `create_optimizer_spec`.
        name: The optimizer's name.
        **kwargs: There are none. Give options such as `clipnorm` to the optimizers.

    Raises:
        RuntimeError: Unless exactly one of the first two arguments is given.

    Examples:
        >>> body, head = keras.layers.Dense(4), keras.layers.Dense(1)
        >>> pairs = [(keras.optimizers.Adam(1e-5), body), (keras.optimizers.Adam(1e-2), head)]
        >>> model = keras.Sequential([keras.Input([3]), body, head])
        >>> model.compile(tf_plugin.addons.optimizers.MultiOptimizer(pairs), "mse")
    """

    built: bool
    _groups: list[_Group]
    _members: list[Sequence[bool]]  # For each group, as `_Group.members`.

    def __init__(
        self,
        optimizers_and_layers: Sequence[tuple[Any, Any]] | None = None,
        optimizer_specs: Sequence[dict[str, Any]] | None = None,
        name: str = "MultiOptimizer",
        **kwargs: Any,
    ) -> None:
        if (optimizers_and_layers is None) == (optimizer_specs is None):
            raise RuntimeError("Give either `optimizers_and_layers` or `optimizer_specs`")
        if kwargs:
            raise ValueError(f"Give {sorted(kwargs)} to the inner optimizers")
        super().__init__(learning_rate=lambda: 0.0, name=name)
        pairs = [(x, _Group(layers)) for x, layers in optimizers_and_layers or ()]
        for spec in optimizer_specs or ():
            pairs.append(
                (spec["optimizer"], _Group(None, spec["weights"], spec.get("members", ())))
            )
        self.optimizers = [_fused_in_place(optimizer) for optimizer, _ in pairs]
        if len(set(map(id, self.optimizers))) < len(pairs):
            raise ValueError("An optimizer is in two pairs. Pair it once, with a list of layers.")
        self.__dict__.update(_groups=[group for _, group in pairs], _members=[() for _ in pairs])
        for group in self._groups:
            group.current_paths()  # This checks the layers.

    @classmethod
    def create_optimizer_spec(cls, optimizer: Any, layers_or_model: Any) -> dict[str, Any]:
        """Describes one pair by the paths of its variables.

        Args:
            optimizer: A Keras optimizer.
            layers_or_model: A built layer or model, or a list of them.

        Returns:
            A dict with the keys "optimizer" and "weights".
        """
        return {"optimizer": optimizer, "weights": _Group(layers_or_model).current_paths()}

    @property
    def optimizer_specs(self) -> list[dict[str, Any]]:
        """For each pair, what `create_optimizer_spec` gives."""
        pairs = zip(self.optimizers, self._groups, strict=True)
        return [{"optimizer": x, "weights": group.current_paths()} for x, group in pairs]

    @property
    def learning_rate(self) -> Any:
        raise AttributeError("A MultiOptimizer has no learning rate; each of its `optimizers` has")

    @learning_rate.setter
    def learning_rate(self, _: Any) -> None:
        raise AttributeError("A MultiOptimizer has no learning rate; each of its `optimizers` has")

    @property
    def variables(self) -> list[Any]:
        return [*self._variables, *(x for each in self.optimizers for x in each.variables)]

    def explain(self) -> str:
        """Says how each optimizer's step runs.

        Returns:
            A text, as for the result of `fuse`.
        """
        return super().explain()

    def set_weights(self, weights: Sequence[Any]) -> None:
        for variable, weight in zip(self.variables, weights, strict=True):
            variable.assign(weight)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        members = [group.find(variables) for group in self._groups]
        if not any(map(any, members)):
            raise ValueError("None of the trainable variables belongs to the layers of a pair")
        super().build(variables)
        self.__dict__["_members"] = members
        for optimizer, places in self._shares(variables):
            if not optimizer.built:
                optimizer.build([variables[place] for place in places])

    def _shares(self, variables: Sequence[Any]) -> list[tuple[Any, list[int]]]:
        """Each optimizer that trains some of the variables, with their places in the list."""
        indices = [self._trainable_variables_indices.get(self._var_key(x)) for x in variables]
        if None in indices:
            unknown = name_of(variables[indices.index(None)])
            raise ValueError(f"The optimizer was built without the variable {unknown}")
        shares = [[i for i, index in enumerate(indices) if own[index]] for own in self._members]
        return [pair for pair in zip(self.optimizers, shares, strict=True) if pair[1]]

    @tf.autograph.experimental.do_not_convert
    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        grads = list(grads)
        variables = (
            self._trainable_variables if trainable_variables is None else trainable_variables
        )
        variables = list(variables)
        if not grads:  # As in Keras, this is no step.
            return
        if len(grads) != len(variables):
            raise ValueError(f"Got {len(grads)} gradients for {len(variables)} variables")
        if all(gradient is None for gradient in grads):
            raise ValueError("No variable has a gradient")
        self.build(variables)
        for optimizer, places in self._shares(variables):
            if any(grads[i] is not None for i in places):
                optimizer.apply([grads[i] for i in places], [variables[i] for i in places])
        self._iterations.assign_add(1)

    def finalize_variable_values(self, var_list: Sequence[Any]) -> None:
        for optimizer, places in self._shares(var_list) if self.built else ():
            optimizer.finalize_variable_values([var_list[place] for place in places])

    def _make_lazy(self) -> None:
        """`fuse` has done it for each optimizer."""

    def get_config(self) -> dict[str, Any]:
        specs = [
            spec
            | {"optimizer": keras.optimizers.serialize(spec["optimizer"]), "members": list(own)}
            for spec, own in zip(self.optimizer_specs, self._members, strict=True)
        ]
        return {"name": self.name, "optimizer_specs": specs}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        with keras.saving.custom_object_scope(custom_objects or {}):
            return cls(**config)
