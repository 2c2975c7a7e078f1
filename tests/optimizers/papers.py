"""Two optimizers, written from their papers as a user would write them."""

import math

import keras
import tensorflow as tf
from keras import ops


class AdEMAMix(keras.optimizers.Optimizer):
    """Pagliardini, Ablin and Grangier (2024), with the warm-up of alpha and beta_3."""

    def __init__(self, learning_rate=1e-3, betas=(0.9, 0.999, 0.9999), warmup=1000, **options):
        super().__init__(learning_rate, **options)
        self.betas, self.warmup, self.alpha, self.epsilon = betas, warmup, 5.0, 1e-8

    def build(self, variables):
        super().build(variables)
        self.fast, self.slow, self.squares = self.add_optimizer_variables(
            variables, ["fast", "slow", "square"]
        )

    def update_step(self, gradient, variable, learning_rate):
        i, (beta_1, beta_2, beta_3) = self._get_variable_index(variable), self.betas
        fast, slow, square = self.fast[i], self.slow[i], self.squares[i]
        t = ops.cast(self.iterations + 1, variable.dtype)
        done = ops.minimum(t / self.warmup, 1)
        beta_3 = ops.exp(1 / ((1 - done) / math.log(beta_1) + done / math.log(beta_3)))
        self.assign(fast, beta_1 * fast + (1 - beta_1) * gradient)
        self.assign(slow, beta_3 * slow + (1 - beta_3) * gradient)
        self.assign(square, beta_2 * square + (1 - beta_2) * ops.square(gradient))
        mix = fast / (1 - beta_1**t) + done * self.alpha * slow
        size = ops.sqrt(square / (1 - beta_2**t)) + self.epsilon
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * mix / size)


class Prodigy(keras.optimizers.Optimizer):
    """The Adam version in Mishchenko and Defazio (2024). It estimates its own step size, `d`."""

    def __init__(self, learning_rate=1.0, betas=(0.9, 0.999), first_d=1e-6, **options):
        super().__init__(learning_rate, **options)
        self.betas, self.first_d, self.epsilon = betas, first_d, 1e-8

    def build(self, variables):
        super().build(variables)
        self.m, self.v, self.s, self.starts = self.add_optimizer_variables(
            variables, ["m", "v", "s", "start"]
        )
        for start, variable in zip(self.starts, variables, strict=True):
            start.assign(variable)
        first_d, dtype = keras.initializers.Constant(self.first_d), variables[0].dtype
        self.d = self.add_variable((), first_d, dtype, name="d")
        self.r = self.add_variable((), dtype=dtype, name="r")

    def _backend_update_step(self, grads, trainable_variables, learning_rate):
        (beta_1, beta_2), d = self.betas, ops.convert_to_tensor(self.d)
        rate, root = ops.cast(learning_rate, d.dtype), math.sqrt(beta_2)
        weight, progress, length = (1 - root) * rate * d * d, 0, 0
        for gradient, x in zip(grads, trainable_variables, strict=True):
            i, g = self._get_variable_index(x), tf.convert_to_tensor(gradient)
            self.assign(self.m[i], beta_1 * self.m[i] + (1 - beta_1) * d * g)
            self.assign(self.v[i], beta_2 * self.v[i] + (1 - beta_2) * d * d * g * g)
            self.assign(self.s[i], root * self.s[i] + weight * g)
            progress += ops.sum(g * (self.starts[i] - x))
            length += ops.sum(ops.abs(self.s[i]))
            self.assign_sub(x, rate * d * self.m[i] / (ops.sqrt(self.v[i]) + d * self.epsilon))
        self.assign(self.r, root * self.r + weight * progress)
        self.assign(self.d, ops.maximum(d, ops.divide_no_nan(self.r, length)))
