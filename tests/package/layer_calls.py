"""A way to call each of the package's layers."""

import keras
import numpy as np

from tf_plugin import elementwise, gradients, image, trees

NODES = np.ones((1, 3, 2), np.float32), np.int32([[-1, 0, 0]])
PIXELS, THETA = np.ones((1, 4, 4, 1), np.float32), np.ones((1, 6), np.float32)


def calls():
    """Each layer, a function that calls it on some tensors, and those as arrays."""
    cell = keras.layers.GRUCell(2)
    lstms = trees.ChildSumTreeLSTM(2), trees.NaryTreeLSTM(2), trees.TopDownTreeLSTM(2)
    for layer in (*lstms, trees.TreeRNN(cell), trees.RootState(), trees.TreePooling()):
        yield layer, layer, NODES
    for layer, array in [(trees.Vocabulary(["a"]), np.int32([[2]])), (image.RandomWarp(), PIXELS)]:
        yield layer, layer, (array,)
    transformer = image.SpatialTransformer()
    yield transformer, lambda *inputs: transformer(list(inputs)), (PIXELS, THETA)
    dense = keras.layers.Dense(1)
    wrappers = elementwise.fuse(dense), gradients.with_overrides(dense, {})
    for layer in (gradients.BinaryThreshold(), gradients.straight_through_round.layer(), *wrappers):
        yield layer, layer, (THETA,)
