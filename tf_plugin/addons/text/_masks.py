"""Makes sure that a mask reaches the CRF.

In Keras 3.16, the recurrent layers and `TimeDistributed` compute their output's mask but say that
they have none. A CRF after them would then take the padding for words.
"""

import keras

from tf_plugin._tf import graphs


def pass_masks_through(layer: keras.Layer) -> bool:
    """Has such layers in `layer` hand on their masks. Says whether one did not yet."""
    kinds = keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed
    droppers = [
        x for x in layer._flatten_layers() if isinstance(x, kinds) and not x.supports_masking
    ]
    for each in droppers:
        each.supports_masking = True
    return bool(droppers)


def _makes_masks(layer: keras.Layer) -> bool:
    parts = layer._flatten_layers()
    return any(isinstance(x, keras.layers.Masking) or getattr(x, "mask_zero", False) for x in parts)


def pass_masks_in_callers() -> bool:
    """The same, for the layers whose methods are running, since a layer does not know its owner.

    It says whether that may have come too late for this call. Keras makes a trial call to build a
    layer, and uses nothing of its result.
    """
    callers: list[keras.Layer] = []  # From the inside out.
    for frame in graphs.frames():
        caller = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames else None
        if isinstance(caller, keras.Layer) and hasattr(caller, "_layers") and caller not in callers:
            callers.append(caller)
    mended = [caller for caller in callers if pass_masks_through(caller)]
    return any(x.built for x in mended) and callers[-1].built and _makes_masks(callers[-1])


def pass_masks_to(tensor: keras.KerasTensor) -> None:
    """The same, for the layers that lead to a tensor of a functional model."""
    pending, seen = [tensor], set()
    while pending:
        operation, index, _ = getattr(pending.pop(), "_keras_history", (None, 0, 0))
        if operation is not None and (id(operation), index) not in seen:
            seen.add((id(operation), index))
            pending += operation._inbound_nodes[index].input_tensors
            if isinstance(operation, keras.Layer):
                pass_masks_through(operation)
