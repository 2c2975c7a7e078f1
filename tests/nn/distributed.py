"""Checks that tests/replicas.py runs."""

from keras import layers, optimizers

from tests.nn.models import LABELS, ROWS, chain, classifier, compare_training


def check_replicas_train_as_plain_ones(strategy):
    def synchronised():
        norm = layers.BatchNormalization(synchronized=True)
        return chain(ROWS, layers.Dense(4, "gelu"), norm, layers.Dense(3))

    for make in (classifier, synchronised):
        with strategy.scope():
            compare_training(make, ROWS[:4], LABELS[:4], lambda: optimizers.SGD(0.1, 0.9))
