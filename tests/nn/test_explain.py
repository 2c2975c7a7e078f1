import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_plugin
from tests.nn.models import LABELS, ROWS, TOKENS, chain, classifier
from tf_plugin.optimizers import SGLD, Lookahead


def counts(report):
    return {row.kind: (row.accelerated, row.total, *row.reasons) for row in report.rows}


def test_each_kind_of_layer_has_a_count_and_reasons():
    recurrent = layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.LSTM(3, "relu")
    model = chain(TOKENS, layers.Embedding(10, 4), *recurrent, layers.Dense(3))
    model.compile(keras.optimizers.Adam(clipnorm=1.0), "sparse_categorical_crossentropy")
    report = tf_plugin.explain(model, tf.data.Dataset.from_tensors((TOKENS, LABELS)))
    found = counts(report)
    assert found["LSTM"] == (2, 3, "it has other activations")
    assert "Bidirectional" not in found
    assert found["Dense"] == found["loss"] == (1, 1)
    assert found["Embedding"][:2] == (0, 1)
    assert found["optimizer"] == (0, 1, "a gradient is sparse, and it has `clipnorm`")
    assert "The model is not accelerated" in str(report)


def test_a_profile_shares_out_the_step_and_changes_nothing():
    model = tf_plugin.accelerate(classifier())
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    before = [x.numpy() for x in model.variables]
    report = tf_plugin.explain(model, ROWS, LABELS, profile=True)
    shares = {row.kind: row.share for row in report.rows}
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares[kind] for kind in ("Dense", "BatchNormalization", "loss", "optimizer")) > 0
    np.testing.assert_equal([x.numpy() for x in model.variables], before)
    assert not model.optimizer.built


class Constant(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1

    def get_config(self):
        return {}


class Cumulative(keras.optimizers.SGD):
    def update_step(self, gradient, variable, learning_rate):
        self.assign_sub(variable, learning_rate * tf.cumsum(gradient))


@pytest.mark.parametrize(
    ("make", "is_fused"),
    [
        (Cumulative, False),
        (lambda: keras.optimizers.LossScaleOptimizer(Lookahead(Cumulative())), False),
        (lambda: SGLD(Constant(), data_size=6), True),
    ],
)
def test_it_says_why_a_rule_is_not_fused_even_if_no_class_is_registered(make, is_fused):
    model = chain(ROWS, layers.Dense(1))
    model.compile(make(), "mse")
    accelerated, _, *reasons = counts(tf_plugin.explain(model, ROWS, LABELS))["optimizer"]
    assert accelerated == is_fused
    assert ["Cumsum" in reason for reason in reasons] == [True] * (not is_fused)


def test_an_empty_dataset_is_refused():
    with pytest.raises(ValueError, match="no examples"):
        tf_plugin.explain(classifier(), tf.data.Dataset.from_tensors(ROWS).take(0))


def test_it_says_when_nothing_is_accelerated():
    model = tf_plugin.accelerate(classifier())
    model.compile("sgd", "mse", jit_compile=True)
    assert str(tf_plugin.explain(model, ROWS)) == "Nothing is accelerated, because XLA compiles it."
