"""Prints the variance that pSGLD gives a standard normal, by default and as published."""

import numpy as np
import tensorflow as tf

from tf_plugin.optimizers import PSGLD

CHAINS, SEED = 20_000, 10


def variance(learning_rate: float, rho: float | None) -> float:
    chains = tf.Variable(np.random.default_rng(SEED).standard_normal(CHAINS, np.float32))
    sampler = PSGLD(learning_rate, data_size=1, rho=rho, seed=SEED)
    sampler.build([chains])

    @tf.function
    def sample() -> None:
        for _ in tf.range(1000 + round(30 / learning_rate)):
            sampler.apply([chains.read_value()], [chains])  # The gradient of w^2 / 2.

    sample()
    return float(np.var(chains))


if __name__ == "__main__":
    print("learning_rate  default  rho=0.99")
    for rate in (0.05, 0.01, 0.005, 0.001):
        print(f"{rate:<13}{variance(rate, None):9.2f}{variance(rate, 0.99):10.2f}")
