"""Runs the `portable` function of a `c_op`, and differentiates it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs, private
from tf_plugin._tf.graphs.own_rules import trusted


def run(
    name: str,
    function: Callable[..., Any],
    inputs: Sequence[tf.Tensor],
    attributes: Mapping[str, Any],
    declared: Sequence[tf.TensorSpec],
) -> list[tf.Tensor]:
    """Raises `ValueError` unless the results are as declared, as far as their sizes are known."""
    result = graphs.autographed(function)(*inputs, **attributes)
    outputs = list(result) if isinstance(result, list | tuple) else [result]
    if len(outputs) != len(declared) or not all(
        isinstance(output, tf.Tensor) and spec.is_compatible_with(output)
        for output, spec in zip(outputs, declared, strict=True)
    ):
        raise ValueError(
            f"The `portable` function of {name!r} must return {_described(declared)}, as its C "
            f"function does; got {_described(outputs)}"
        )
    # Each output must be a new tensor, and the function may have returned an input.
    return [tf.raw_ops.Identity(input=output) for output in outputs]


def _described(values: Sequence[Any]) -> str:
    return " and ".join(
        f"{x.dtype.name} of shape {x.shape}"
        if isinstance(x, tf.Tensor | tf.TensorSpec)
        else type(x).__name__
        for x in values
    )


def rule_of(
    forward: Callable[..., Any], attribute_names: Collection[str], places: Collection[int]
) -> Callable[..., Any]:
    """The rule that differentiates `forward`, for the inputs at `places`."""

    @trusted
    def portable_rule(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
        inputs = list(map(tf.identity, op.inputs))  # One tensor may be several of them.
        sources = {i: inputs[i] for i in places if graphs.is_differentiable(inputs[i])}
        # Forward mode calls a rule to transpose it, and meanwhile keeps new tapes from recording.
        in_any_mode = private.forwardprop_util.push_forwardprop_state()
        with in_any_mode, graphs.recording(), tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = forward(*inputs, **{name: op.get_attr(name) for name in attribute_names})
        reached = [i for i, given in enumerate(upstream) if given is not None]
        targets = [tf.nest.flatten(outputs)[i] for i in reached]
        found = tape.gradient(targets, sources, [upstream[i] for i in reached], "zero")
        return [tf.convert_to_tensor(found[i]) if i in found else None for i in range(len(inputs))]

    return portable_rule
