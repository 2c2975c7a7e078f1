import random

import keras

from tf_plugin import trees

# The root's label says whether the tree holds "good".
FOREST = trees.parse(
    """(1 (0 a) (1 good)) (0 (0 a) (0 bad)) (1 good) (0 bad) (1 (1 (1 good) (0 a)) (0 film))
    (0 (0 (0 bad) (0 a)) (0 film)) (1 (0 film) (1 (0 a) (1 good))) (0 (0 film) (0 (0 a) (0 bad)))"""
    * 2
)


def classifier(layer, padded, strings=True, readout=True, optimizer=None, **options):
    random.seed(0)
    shape = (None,) * padded
    tokens = keras.Input(shape, dtype="string" if strings else "int32")
    parents = keras.Input(shape, dtype="int32")
    vocabulary = trees.Vocabulary.count(FOREST.tokens)
    for name in ("kernel_initializer", "recurrent_initializer"):
        setattr(layer, name, keras.initializers.GlorotUniform(seed=1))
    h = layer(
        keras.layers.Embedding(len(vocabulary), 4, mask_zero=True)(vocabulary(tokens)), parents
    )
    h = trees.RootState()(h, parents) if readout else h
    model = keras.Model([tokens, parents], keras.layers.Dense(2)(h))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer or keras.optimizers.Adam(0.05), loss, metrics=["accuracy"], **options)
    return model
