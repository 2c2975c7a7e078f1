"""Builds a plain Keras model that holds many draws."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tf_plugin.bayes import _predictive, _split
from tf_plugin.bayes._draws import Draws
from tf_plugin.bayes._likelihoods import Array, is_classifier
from tf_plugin.optimizers import Prediction, Uncertainty

_ELEMENTWISE = keras.layers.Activation, keras.layers.LeakyReLU, keras.layers.ReLU


def as_model(draws: Draws, chosen: Array) -> keras.Model:
    """`chosen` numbers the pooled draws to keep."""
    network, heads = draws.network, draws.heads
    specs = draws.inputs()
    names = ["_".join(map(str, path)) for path, _ in keras.tree.flatten_with_path(specs)]
    if _split.graph_of(network.model):
        names = [each.name for each in network.model.inputs]
    flat = [
        keras.Input(spec.shape[1:], dtype=spec.dtype.name, name=name or None)
        for spec, name in zip(keras.tree.flatten(specs), names, strict=True)
    ]
    inputs = features = keras.tree.pack_sequence_as(specs, flat)
    # Only what differs from the user's model is copied, so that a large frozen part is not.
    fixed = {
        id(network.weights[place]): np.asarray(value)
        for place, value in network.fixed.items()
        if not np.array_equal(value, network.weights[place].numpy())
    }
    if network.base is not None:
        features = keras.tree.flatten(_called(network.base, fixed, "frozen", inputs))
    weights = {
        id(variable): draws.pooled(values)[chosen]
        for variable, values in zip(network.variables, draws.weights, strict=True)
    }
    if not fixed and (layers := _dense_stack(network.head)):
        stacked = [_side_by_side(layers, weights, len(chosen), keras.tree.flatten(features)[0])]
    else:
        copies = [
            _called(
                network.head, fixed | {k: x[i] for k, x in weights.items()}, f"draw_{i}", features
            )
            for i in range(len(chosen))
        ]
        parts = zip(*map(keras.tree.flatten, copies), strict=True)
        stacked = [keras.ops.stack(list(part), axis=1) for part in parts]

    outputs: dict[str, Any] = {}
    for index, likelihood in enumerate(heads.likelihoods):
        means = likelihood._mean(keras.ops.cast(stacked[index], network.dtype.name))
        if is_classifier(likelihood):
            fields = Uncertainty(*_predictive.entropies(likelihood, means, axis=1))._asdict()
        else:
            variance = _noise_variance(draws, index, chosen)
            fields = Prediction(*_predictive.moments(likelihood, means, variance, 1))._asdict()
        outputs |= {heads.key(index, field): value for field, value in fields.items()}
    return keras.Model(inputs, outputs, name="posterior")


def _noise_variance(draws: Draws, index: int, chosen: Array) -> Any:
    if index not in draws.noises:
        return (draws.heads.noise(index, {}) or 0.0) ** 2
    variance = np.mean(draws.pooled(draws.noises[index])[chosen] ** 2, axis=0)
    return variance.item() if variance.size == 1 else variance


def _called(model: keras.Model, values: dict[int, Array], name: str, inputs: Any) -> Any:
    """Calls a copy of the model in which the weights with these `id`s have these values."""

    pairs: dict[int, tuple[Any, Any]] = {}

    def copy(layer: Any) -> Any:
        if not any(id(weight) in values for weight in getattr(layer, "weights", ())):
            return layer
        if id(layer) not in pairs:
            pairs[id(layer)] = layer, _rebuilt(layer, f"{name}_{layer.name}")
        return pairs[id(layer)][1]

    # In one flat graph, since Keras misreads a file whose nested models share layers.
    graph = _split.graph_of(model)
    outputs = graph._run_through_graph(inputs, copy) if graph else copy(model)(inputs)
    for old, new in pairs.values():
        new.set_weights([values[id(x)] if id(x) in values else x.numpy() for x in old.weights])
        for layer in new._flatten_layers():
            if isinstance(layer, keras.layers.Normalization):
                layer.finalize_state()
    return outputs


def _rebuilt(layer: Any, name: str) -> Any:
    parts = [own for x in layer._flatten_layers() for own in (type(x), vars(x).get("activation"))]
    # So that a user's own classes and activations need not be registered until a file is loaded.
    users = {
        x.__name__: x for x in parts if hasattr(x, "__name__") and x.__module__[:6] != "keras."
    }
    with keras.saving.custom_object_scope(users):
        new = type(layer).from_config(layer.get_config())
    new.name = name
    return new


def _dense_stack(model: keras.Model) -> list[Any]:
    """The layers, if the model is only plain dense ones on vectors, and their activations."""
    graph = _split.graph_of(model)
    if graph is None or len(graph.outputs) > 1 or len(graph.inputs) > 1:
        return []
    nodes = [graph._nodes_by_depth[depth][0] for depth in sorted(graph._nodes_by_depth)][::-1]
    layers: list[Any] = []
    for node in nodes[1:]:
        layer, is_vector = node.operation, len(node.input_tensors[0].shape) == 2
        is_dense = type(layer) is keras.layers.Dense and len(layer.weights) == 1 + layer.use_bias
        flattens = type(layer) is keras.layers.Flatten and not is_vector
        if (is_dense and is_vector) or flattens or type(layer) in _ELEMENTWISE:
            layers.append(layer)
        elif type(layer) is not keras.layers.Dropout:
            return []
    return layers


def _side_by_side(layers: Sequence[Any], weights: dict[int, Array], count: int, x: Any) -> Any:
    """One layer for all draws, which is far quicker to build, save and run than their copies."""
    for layer in layers:
        if not layer.weights:
            x = layer(x)
            continue
        wide = keras.layers.EinsumDense(
            "bi,dio->bdo" if len(x.shape) == 2 else "bdi,dio->bdo",
            output_shape=(count, layer.units),
            activation=layer.activation,
            bias_axes="do" if layer.use_bias else None,
            kernel_initializer="zeros",
            dtype=layer.dtype_policy,
        )
        x = wide(x)
        wide.set_weights(
            [np.broadcast_to(weights.get(id(w), w), (count, *w.shape)) for w in layer.weights]
        )
    return x
