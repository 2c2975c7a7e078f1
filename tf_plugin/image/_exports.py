"""Keeps random draws out of exported models, whose exporters do not say `training=False`."""

import sys
import traceback

import tensorflow as tf

from tf_plugin import _graph

_EXPORTERS = "keras.src.export.", "tensorflow.lite.", "tf2onnx."


def plain_call_draws(layer: str) -> bool:
    """Whether a call that does not set `training` draws at random: only an exporter's does not."""
    if tf.executing_eagerly():
        return True
    callers = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    if _graph.exporting() or any(str(name).startswith(_EXPORTERS) for name in callers):
        return False
    # The trace may yet be handed to an exporter, and then it is too late to leave the draws out.
    _graph.forbid_export(
        f"The RandomWarp {layer!r} was traced without `training`, so it would serve random warps. "
        "Call it, or its model, with `training=False`, or with `training=True` to keep them."
    )
    return True
