"""Builds a plain Keras model that holds many draws."""

import copy
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tf_plugin._native import exports
from tf_plugin._posterior import identity
from tf_plugin._posterior.statistics import Prediction, Uncertainty
from tf_plugin._tf.keras_support.proxy import innermost
from tf_plugin.bayes._likelihoods import Array, is_classifier
from tf_plugin.bayes._problem import _split
from tf_plugin.bayes._results import _predictive
from tf_plugin.bayes._results._draws import Draws

_ELEMENTWISE = keras.layers.Activation, keras.layers.LeakyReLU, keras.layers.ReLU


def as_model(draws: Draws, chosen: Array) -> keras.Model:
    """`chosen` numbers the pooled draws to keep."""
    network, model = draws.network, innermost(draws.network.model)
    described = identity.shapes_of(network.whole), identity.layers(network.whole)
    identity.check("The model has changed, so this posterior", model, *described)
    inputs = features = _inputs(model, draws)
    base, head = _split.split(model, set(map(id, network.variables)))
    copier = _Copier({id(network.weights[place]): x for place, x in network.fixed.items()})
    if base is not None:
        features = keras.tree.flatten(copier.call(base, {}, "frozen", inputs))
    weights = dict(zip(map(id, network.variables), draws.take(chosen)[0], strict=True))
    if layers := _dense_stack(head):
        x = keras.tree.flatten(features)[0]
        stacked = [_side_by_side(layers, copier.fixed | weights, len(chosen), x)]
    else:
        copies = [
            copier.call(head, {key: x[i] for key, x in weights.items()}, f"draw_{i}", features)
            for i in range(len(chosen))
        ]
        parts = zip(*map(keras.tree.flatten, copies), strict=True)
        stacked = [keras.ops.stack(list(part), axis=1) for part in parts]
    outputs = {
        draws.heads.key(index, field): value
        for index, output in enumerate(stacked)
        for field, value in _fields(draws, index, output, chosen)._asdict().items()
        if value is not None
    }
    return keras.Model(inputs, outputs, name="posterior")


def check(served: keras.Model, draws: Draws, expected: Sequence[Prediction | Uncertainty]) -> None:
    """`expected` has the posterior's own result for each output, on its example."""
    found, slack = served(draws.example()), identity.tolerance(draws.network.whole) / 2
    for index, result in enumerate(expected):
        fields = {key: value for key, value in result._asdict().items() if value is not None}
        size = max(np.nan_to_num(abs(value)).max() for value in fields.values())
        for field, value in fields.items():
            own = np.asarray(found[key := draws.heads.key(index, field)])
            if own.shape != value.shape or not np.allclose(own, value, 0, slack * size, True):
                raise ValueError(
                    f"A copy of the model gives another {key!r} than the posterior. Check that "
                    "each layer's `get_config` has all of its settings, and that none has changed."
                )


def _inputs(model: keras.Model, draws: Draws) -> Any:
    if getattr(model, "inputs", None):
        given = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return keras.tree.map_structure(
            lambda x: keras.Input(x.shape[1:], dtype=x.dtype, name=x.name), given
        )
    flat = [
        keras.Input(x.shape[1:], dtype=x.dtype.name, name="_".join(map(str, path)) or None)
        for path, x in keras.tree.flatten_with_path(draws.example())
    ]
    return keras.tree.pack_sequence_as(draws.example(), flat)


def _fields(draws: Draws, index: int, stacked: Any, chosen: Array) -> Prediction | Uncertainty:
    likelihood = draws.heads.likelihoods[index]
    # The draws may differ by less than a step of int8.
    values = exports.unquantized(keras.ops.cast(stacked, draws.network.dtype.name))
    if is_classifier(likelihood):
        return Uncertainty(*_predictive.entropies(likelihood, values, axis=1))
    noise = draws.noise(index, len(values.shape))
    if noise is not None:  # The draws follow the rows here.
        noise = np.swapaxes(noise[chosen], 0, 1).astype(values.dtype)
    return Prediction(*_predictive.moments(likelihood, values, noise, 1))


class _Copier:
    """Calls copies of a model's layers. Those with only `fixed` weights, by `id`, are made once."""

    def __init__(self, fixed: dict[int, Any]) -> None:
        self.fixed = fixed
        self._shared: dict[int, Any] = {}

    def call(self, model: keras.Model, values: dict[int, Array], name: str, inputs: Any) -> Any:
        own: dict[int, Any] = {}
        made = []

        def copied(operation: Any) -> Any:
            if not isinstance(operation, keras.Layer):
                return operation
            layer = innermost(operation)
            varies = any(id(weight) in values for weight in layer.weights)
            copies = own if varies else self._shared
            if id(layer) not in copies:
                copies[id(layer)] = self._copy(layer, f"{name}_{layer.name}", varies)
                made.append((layer, copies[id(layer)]))
            # Some layers, such as those that augment, train unless they are told not to.
            return lambda *given, **named: copies[id(layer)](*given, **named | {"training": False})

        # In one flat graph, since Keras misreads a file whose nested models share layers.
        graph = _split.graph_of(model)
        outputs = graph._run_through_graph(inputs, copied) if graph else copied(model)(inputs)
        for old, new in made:
            if new is not old:
                new.set_weights([values.get(id(x), self.fixed.get(id(x))) for x in old.weights])
                for layer in new._flatten_layers():
                    if isinstance(layer, keras.layers.Normalization):
                        layer.finalize_state()
        return outputs

    def _copy(self, layer: Any, name: str, varies: bool) -> Any:
        inner = layer._flatten_layers()
        if not layer.weights and not any(hasattr(each, "adapt") for each in inner):
            return layer
        parts = [own for x in inner for own in (type(x), vars(x).get("activation"))]
        # So that a user's classes and activations need not be registered until a file is loaded.
        users = {
            x.__name__: x for x in parts if hasattr(x, "__name__") and x.__module__[:6] != "keras."
        }
        try:
            with keras.saving.custom_object_scope(users):
                if any(hasattr(each, "get_vocabulary") for each in inner):  # No config has that.
                    new = copy.deepcopy(layer)
                else:
                    config = layer.get_config()
                    # Keras would refuse to read a lambda back.
                    for key in config:
                        if getattr(vars(layer).get(key), "__name__", None) == "<lambda>":
                            config[key] = vars(layer)[key]
                    new = type(layer).from_config(config)
        except (NotImplementedError, TypeError, ValueError) as error:
            if varies:
                raise ValueError(
                    f"{layer.name!r} cannot be copied from its config: {error}"
                ) from error
            return layer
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
        # With draws side by side, a function of the user's own may take the wrong axis.
        activation = vars(layer).get("activation") or keras.activations.linear
        if getattr(keras.activations, getattr(activation, "__name__", ""), None) is not activation:
            return []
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
            [np.broadcast_to(weights[id(w)], (count, *w.shape)) for w in layer.weights]
        )
    return x
