"""Makes sure that a mask reaches the CRF.

The recurrent layers of Keras 3.16 compute their output's mask but say that they have none. A CRF
after them would then take the padding for words.
"""

import keras


def pass_masks_through(layer: keras.Layer) -> None:
    """Has the recurrent layers in `layer` hand on their masks, as in earlier versions of Keras."""
    for each in layer._flatten_layers():
        if isinstance(each, keras.layers.RNN | keras.layers.Bidirectional):
            each.supports_masking = True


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
