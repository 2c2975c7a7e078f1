"""Recognises the callers that want inference, but do not say `training=False`."""

import keras
import tensorflow as tf

from tf_plugin._tf import graphs


def draws(layer: str, training: bool | None) -> bool:
    """Whether this call draws at random."""
    if training is not None:
        # A Pipeline turns a plain call into one with `training=True`.
        return training and not (graphs.is_called_from(keras.layers.Pipeline.call) and _infers())
    if _infers():
        return False
    # The trace may yet be handed to an exporter, and then it is too late to leave the draws out.
    graphs.forbid_export(
        f"The RandomWarp {layer!r} was traced without `training`, so it would serve random warps. "
        "Call it, or its model, with `training=False`, or with `training=True` to keep them."
    )
    return True


def _infers() -> bool:
    # These steps leave `training` out for a model whose `call` does not take it.
    if any(map(graphs.is_called_from, (keras.Model.predict_step, keras.Model.test_step))):
        return True
    if tf.executing_eagerly():
        return False
    modules = (str(frame.f_globals.get("__name__")) for frame in graphs.frames())
    is_exported = any(name.startswith("keras.src.export.") for name in modules)
    return is_exported or graphs.exporting() or graphs.converting()
