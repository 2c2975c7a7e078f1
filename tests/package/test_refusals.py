"""Every area refuses a bad argument in the same way: by its name, as a wrong type or value."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import elementwise, gradients, image, optimizers, trees

PIXELS = np.zeros((1, 2, 2, 1), np.float32)
SCHEDULE = keras.optimizers.schedules.CosineDecay(0.1, 10)
VOCABULARY = trees.Vocabulary(["a"])
WRONG_TYPES = {
    "`rotation` must be a number": lambda: image.RandomWarp(rotation=True),
    "`flip_vertical` must be True or": lambda: image.RandomWarp(flip_vertical="no"),
    "`fill_value` must be a number": lambda: image.SpatialTransformer(fill_value="red"),
    "`expand` must be True or": lambda: image.rotate(PIXELS, 1.0, expand="no"),
    "images or a dict; got a tuple": lambda: image.RandomWarp()((PIXELS, PIXELS)),
    "`threshold` must be a number": lambda: gradients.BinaryThreshold("1.5"),
    "`value` must be a number": lambda: gradients.clip_gradient(1.0, value="a"),
    "`threshold` must be a tensor": lambda: gradients.binary_threshold(1.0, None),
    "`shape` must be a function": lambda: gradients.custom_op("a>b", numpy=True, shape=[2]),
    "must be a Backend or": lambda: elementwise.fuse(tf.tanh, None),
    "`temperature` must be a number or": lambda: optimizers.PSGLD(data_size=1, temperature=int),
    "`learning_rate` is called with no": lambda: optimizers.v1.PSGLDOptimizer(
        SCHEDULE, data_size=1
    ),
    "`strings` must be a list": lambda: trees.Vocabulary.count("some words"),
    "`indices` must be integers": lambda: VOCABULARY.decode([0.5]),
    "`labels` must be a list": lambda: trees.Tree([-1, 0], "ab"),
}
WRONG_VALUES = {
    r"takes `\[images, theta\]`": lambda: image.SpatialTransformer()([PIXELS] * 3),
    "`threshold` must be finite": lambda: gradients.BinaryThreshold(np.nan),
    "`tolerance` must be finite": lambda: gradients.check(tf.tanh, 1.0, tolerance=-1),
    "got {'GPU'}": lambda: gradients.check(tf.tanh, 1.0, skip="GPU"),
    "shared by the whole process": lambda: gradients.binary_threshold.gradient(gradients.original),
    "`indices` must be from 0 to 2": lambda: VOCABULARY.decode([-1]),
    "`format` must be one of": lambda: trees.stream(__file__, "nope"),
    "`children_key` 'kidz'": lambda: trees.parse('{"label":"A","kids":["x"]}', children_key="kidz"),
    "`children_key` 'children'": lambda: trees.parse('{"label": "A", "kids": ["x"]}'),
    "Tree 0 has a lone surrogate": lambda: trees.unparse(trees.Tree([-1], ["\ud800"]), "json"),
    "read-only": lambda: trees.parse("(A a)").parents.fill(0),
}


@pytest.mark.parametrize("message", [*WRONG_TYPES, *WRONG_VALUES])
def test_the_error_names_the_cause(message):
    with pytest.raises(TypeError if message in WRONG_TYPES else ValueError, match=message):
        (WRONG_TYPES | WRONG_VALUES)[message]()
