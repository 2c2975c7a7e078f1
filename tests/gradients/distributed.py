"""A check that tests/replicas.py runs."""

import tensorflow as tf

from tests.gradients.contexts import gradient
from tf_plugin.gradients import override


def check_replica_threads_follow_the_scope(strategy):
    def step():
        return strategy.reduce("sum", strategy.run(lambda: gradient(tf.nn.relu, [-1.0, 2.0])), None)

    for run in (step, tf.function(step)):
        with override({"Relu": lambda op, upstream: 10 * upstream}):
            assert run().numpy().tolist() == [20, 20]
        assert run().numpy().tolist() == [0, 2]
