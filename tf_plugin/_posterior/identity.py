"""Whether a model is the one that stored draws belong to. Its current weights do not matter."""

import contextlib
import hashlib
import itertools
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._posterior import runner
from tf_plugin._posterior.statistics import Array
from tf_plugin._tf.keras_support.proxy import innermost

Shapes = Sequence[tuple[tuple[int, ...], str]]  # The shape and the dtype of each weight.
Response = dict[str, Any]
# Axes are left to the response, since releases of Keras number them differently.
_IRRELEVANT = re.compile(
    "name|trainable|dtype|seed|unroll|use_cudnn|.*(initializer|regularizer|constraint|ax[ie]s)"
)
# Layers and settings that make no difference to a prediction.
_FOR_TRAINING = re.compile(r".*[dD]ropout.*|GaussianNoise|Random.*|ActivityReg.*|momentum")
_VALUES = 16  # Of each output, in a response.


def describe(model: keras.Model) -> dict[str, Any]:
    """The `layers` and the `response` of a manifest."""
    found = response(model)
    # A user's own `get_config` may tell of state that changes, so it is the last resort.
    return {"layers": layers(model, all_settings=found is None), "response": found}


def check(
    place: Any,
    model: keras.Model,
    shapes: Shapes,
    stored_layers: Sequence[str] | None,
    stored_response: Response | None = None,
    *,
    training: bool = False,
) -> None:
    """What is `None`, and any setting that only one side has, is unknown and is not compared."""
    if difference := (
        _of_weights(shapes, model)
        or _of_layers(stored_layers, model, training)
        or _of_response(stored_response, model)
    ):
        raise ValueError(f"{place} belongs to another model, which differs in its {difference}")


def digest(arrays: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.asarray(array).tobytes())
    return total.hexdigest()


def shapes_of(model: keras.Model) -> Shapes:
    return [(tuple(weight.shape), weight.dtype) for weight in model.weights]


def layers(model: keras.Model, all_settings: bool = False) -> list[str]:
    """A line for each layer. Names, nesting and wrappers such as that of `fuse` are left out."""

    def lines(layer: keras.Layer) -> Iterator[str]:
        layer = innermost(layer)
        is_keras = type(layer).__module__.startswith("keras.")
        if not isinstance(layer, keras.Model | keras.layers.InputLayer):
            is_stable = type(layer).get_config.__module__.startswith("keras.")
            yield _line(type(layer).__name__, _settings(layer) if is_stable or all_settings else {})
            if is_keras and not isinstance(layer, keras.layers.Wrapper | keras.layers.RNN):
                return  # Its inner layers depend on the release of Keras.
        for inner in layer._flatten_layers(include_self=False, recursive=False):
            yield from lines(inner)

    return list(lines(model))


def response(model: keras.Model) -> Response | None:
    """Some outputs for made-up inputs and weights. They show what no config does, such as code.

    It is `None` if the model's inputs are unknown, or it rejects these, or its outputs are random.
    """
    model, example = innermost(model), example_for(model)
    if example is None or runner.states_of(model):
        return None
    seeds = [x for x in model.non_trainable_variables if "seed" in x.name]
    fixed = [(weight, _made_up_weight(weight, i)) for i, weight in enumerate(model.weights)]
    run = runner.Runner(model, lambda m, x, _: m(x, training=False), seeds, fixed, eagerly=True)

    def read(draws: slice) -> tuple[list[Array], Any]:
        return [np.full([1, *seed.shape], draws.start) for seed in seeds], ()

    try:
        first, second = (
            np.concatenate([_spread(output) for output in keras.tree.flatten(outputs)])
            for outputs in run.results([example], 2, read)
        )
    except Exception:  # It is the user's code, on inputs that it was not written for.
        return None
    if not np.isfinite(first).all() or not np.allclose(first, second):
        return None
    return {
        "inputs": [list(part.shape) for part in keras.tree.flatten(example)],
        "outputs": first.tolist(),
        "tolerance": tolerance(model),
    }


def example_for(model: keras.Model) -> Any:
    """A made-up batch, if the model's inputs are known."""

    def made_up(shape: Sequence[int | None], dtype: str = "float32") -> tf.Tensor:
        values = 1 + _wave([size or 3 for size in shape], 0)
        is_text = dtype == "string"
        return tf.as_string(values.astype(int)) if is_text else tf.cast(values, dtype)

    model = innermost(model)
    if getattr(model, "inputs", None):
        symbolic = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return keras.tree.map_structure(lambda x: made_up(x.shape, x.dtype), symbolic)
    shape = (model.get_build_config() or {}).get("input_shape")
    return shape and keras.tree.map_shape_structure(lambda x: made_up([3, *x[1:]]), shape)


def tolerance(model: keras.Model) -> float:
    """The share of an output's size by which two ways to compute it may differ."""
    return 0.1 if any("16" in layer.compute_dtype for layer in model._flatten_layers()) else 0.01


def _of_weights(stored: Shapes, model: keras.Model) -> str | None:
    own = shapes_of(model)
    if len(stored) != len(own):
        return f"weights: it has {len(stored)} weights, and the model has {len(own)}. Is it built?"
    for theirs, ours, weight in zip(stored, own, model.weights, strict=True):
        if theirs != ours:
            return f"weights: it has {theirs} where the model has {ours}, for {weight.path}"
    return None


def _of_layers(stored: Sequence[str] | None, model: keras.Model, training: bool) -> str | None:
    def counts(name: str) -> bool:
        return training or not _FOR_TRAINING.fullmatch(name)

    def parsed(lines: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
        for name, _, rest in (line.partition("(") for line in lines):
            if counts(name):
                yield name, {k: _short(v) for k, v in re.findall(r"(\w+)=([^,)]*)", rest)}

    pairs = itertools.zip_longest(
        parsed(stored or ()), parsed(layers(model, True)), fillvalue=("nothing", dict[str, str]())
    )
    for (kind, theirs), (own_kind, ours) in () if stored is None else pairs:
        keys = [key for key in theirs if counts(key) and ours.get(key, theirs[key]) != theirs[key]]
        if kind != own_kind:
            return f"layers: it has {kind} where the model has {own_kind}"
        if keys:
            first, second = (_line(kind, {key: x[key] for key in keys}) for x in (theirs, ours))
            return f"layers: it has {first} where the model has {second}"
    return None


def _of_response(stored: Response | None, model: keras.Model) -> str | None:
    own = stored and response(model)
    if not stored or not own or stored["inputs"] != own["inputs"]:
        return None
    theirs, ours = np.array(stored["outputs"]), np.array(own["outputs"])
    # Mostly by each output's own size, since a large probability would hide changes in small ones.
    slack = max(stored["tolerance"], own["tolerance"]) * (abs(theirs) + abs(theirs).max() / 4)
    if theirs.shape == ours.shape and (abs(theirs - ours) <= slack).all():
        return None
    return "outputs for equal weights. Compare how their layers are connected, and their own code."


def _line(kind: str, settings: dict[str, str]) -> str:
    return f"{kind}({', '.join(f'{key}={value}' for key, value in settings.items())})"


def _settings(layer: keras.Layer) -> dict[str, str]:
    # A config names a function in ways that vary. Other layers' attributes may be changing state.
    attributes = vars(layer) if type(layer).__module__.startswith("keras.") else {}
    config = {}
    with contextlib.suppress(NotImplementedError, TypeError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of saving a lambda.
        config = layer.get_config()
    found = {
        key: _text(attributes.get(key, value)) or _text(value)
        for key, value in config.items()
        if not _IRRELEVANT.fullmatch(key)
    }
    if hasattr(layer, "get_vocabulary"):
        found["vocabulary"] = _text(list(layer.get_vocabulary()))
    return {key: _short(text) for key, text in found.items() if text}


def _text(value: Any) -> str | None:
    if callable(value):
        value = getattr(value, "original", value)
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, int | float | np.number):
        return f"{float(value):g}"
    if isinstance(value, tuple | list):
        return "x".join(str(_text(each)) for each in value)
    return str(value) if value is None or isinstance(value, str) else None


def _short(text: str) -> str:
    is_plain = re.fullmatch(r"[\w<>.+-]{1,40}", text)
    return text if is_plain else hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _made_up_weight(weight: keras.Variable, index: int) -> Array:
    if "float" not in weight.dtype:
        return np.zeros(weight.shape, weight.dtype)
    # Of sizes that keep a network's values near 1, where its activations tell most.
    values = _wave(weight.shape, index + 1)
    values *= math.sqrt(1 / max(math.prod(weight.shape[:-1]), 1)) if values.ndim > 1 else 0.3
    return np.asarray(values + bool(re.search("var|gamma", weight.name)), weight.dtype)


def _wave(shape: Sequence[int], phase: int) -> Array:
    """Like random numbers from -1 to 1, but the same in every release of NumPy."""
    period = np.sin((np.arange(1009.0) + 37 * phase + 1) ** 2).astype(np.float32)
    return np.resize(period, shape)


def _spread(output: Array) -> Array:
    return output.ravel()[:: max(output.size // _VALUES, 1) | 1].astype(np.float64)
