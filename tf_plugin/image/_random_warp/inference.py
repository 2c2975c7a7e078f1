"""Recognises the callers that want inference, but do not say `training=False`."""

import traceback

import keras
import tensorflow as tf

from tf_plugin._tf import graphs

_EXPORTERS = "keras.src.export.", "tensorflow.lite.", "tf2onnx."


def plain_call_draws(layer: str) -> bool:
    """Whether a call that does not set `training` draws at random."""
    # These steps leave `training` out for a model whose `call` does not take it.
    if any(map(graphs.is_called_from, (keras.Model.predict_step, keras.Model.test_step))):
        return False
    if tf.executing_eagerly():
        return True
    if graphs.exporting() or _is_called_by_exporter():
        return False
    # The trace may yet be handed to an exporter, and then it is too late to leave the draws out.
    graphs.forbid_export(
        f"The RandomWarp {layer!r} was traced without `training`, so it would serve random warps. "
        "Call it, or its model, with `training=False`, or with `training=True` to keep them."
    )
    return True


def _is_called_by_exporter() -> bool:
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return any(str(name).startswith(_EXPORTERS) for name in modules)
