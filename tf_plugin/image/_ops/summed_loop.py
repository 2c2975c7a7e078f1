"""A sum of as many terms as the data asks for, whose gradients XLA can compile."""

from collections.abc import Callable, Sequence

import tensorflow as tf

# Takes the term's number and the inputs, and returns one tensor for each total.
Term = Callable[..., Sequence[tf.Tensor]]


def total(
    count: tf.Tensor,
    term: Term,
    inputs: Sequence[tf.Tensor],
    zeros: Sequence[tf.Tensor],
    derivatives: int = 2,
) -> list[tf.Tensor]:
    """Adds `term(i, *inputs)` to `zeros` for each i below `count`.

    A loop's own gradient keeps every iteration's values, which XLA can do only for a constant
    count. So the first `derivatives` are sums of the terms' derivatives instead.
    """

    def add_up(values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        def step(i: tf.Tensor, sums: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            added = [a + b for a, b in zip(sums, term(i, *values), strict=True)]
            for before, after in zip(sums, added, strict=True):
                after.set_shape(before.shape)
            return i + 1, added

        return tf.while_loop(lambda i, _: i < count, step, (tf.constant(0), list(zeros)))[1]

    def pulled_back(i: tf.Tensor, *both: tf.Tensor) -> list[tf.Tensor]:
        # Copies, or a tensor that is passed twice would get its whole gradient twice.
        values, upstream = [tf.identity(x) for x in both[: len(inputs)]], both[len(inputs) :]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(values)
            outputs = list(term(i, *values))
        gradients = tape.gradient(outputs, values, list(upstream), tf.UnconnectedGradients.ZERO)
        return [tf.convert_to_tensor(gradient) for gradient in gradients]

    @tf.custom_gradient
    def differentiable(*values: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., object]]:
        def gradient(*upstream: tf.Tensor) -> list[tf.Tensor]:
            both = [*values, *map(tf.convert_to_tensor, upstream)]
            return total(
                count, pulled_back, both, [tf.zeros_like(x) for x in values], derivatives - 1
            )

        return add_up(values), gradient

    return differentiable(*inputs) if derivatives else add_up(inputs)
