"""Prints the variance that pSGLD gives a standard normal, with and without `freeze_after`."""

import numpy as np
import tensorflow as tf

from tf_plugin.optimizers import PSGLD

CHAINS, FREEZE_AFTER = 20_000, 1000


def variance(learning_rate: float, freeze_after: int | None) -> float:
    chains = tf.Variable(np.random.default_rng(0).standard_normal(CHAINS, np.float32))
    sampler = PSGLD(learning_rate, data_size=1, freeze_after=freeze_after, seed=0)
    sampler.build([chains])

    @tf.function
    def sample() -> None:
        for _ in tf.range(FREEZE_AFTER + round(30 / learning_rate)):
            sampler.apply([chains.read_value()], [chains])  # The gradient of w^2 / 2.

    sample()
    return float(np.var(chains))


if __name__ == "__main__":
    print(f"learning_rate  as published  freeze_after={FREEZE_AFTER}")
    for rate in (0.05, 0.01, 0.005, 0.001):
        print(f"{rate:<13}{variance(rate, None):14.2f}{variance(rate, FREEZE_AFTER):19.2f}")
