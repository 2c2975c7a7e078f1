"""What Keras tells neither optimizers nor callbacks. It is read from the call stack."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_plugin._tf import graphs


class Training(NamedTuple):
    model: keras.Model | None
    class_weight: Any
    sample_weight: Any  # All of it if `fit` was given it; otherwise that of the current batch.


def current_training() -> Training:
    """The `fit`, `train_on_batch` or `train_step` that the caller is a part of."""
    model = class_weight = sample_weight = None
    # Outwards, so that values replace the placeholders of a trace.
    for frame in graphs.frames():
        name = frame.f_code.co_name
        if name == "wrapper" and frame.f_globals is keras.Model.make_train_function.__globals__:
            sample_weight = _sample_weight_in(frame.f_locals.get("data"))
        elif name in ("train_step", "train_on_batch", "fit"):
            found = frame.f_locals
            if not isinstance(found.get("self"), keras.Model):
                continue
            model, class_weight = found["self"], found.get("class_weight")
            if name == "train_step":
                sample_weight = _sample_weight_in(found.get("data"))
            elif found.get("sample_weight") is not None:
                sample_weight = found["sample_weight"]
    return Training(model, class_weight, sample_weight)


def optimizers_built_together(optimizer: Any) -> list[Any]:
    """Those of the `MultiOptimizer` that is building `optimizer` now, if one is."""
    for frame in graphs.frames():
        if frame.f_code.co_name == "build":
            siblings = list(getattr(frame.f_locals.get("self"), "optimizers", ()))
            if optimizer in siblings:
                return siblings
    return []


def _sample_weight_in(batch: Any) -> Any:
    weight = batch[2] if isinstance(batch, tuple) and len(batch) == 3 else None
    return None if isinstance(weight, tf.experimental.Optional) else weight
