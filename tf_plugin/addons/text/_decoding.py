"""The path with the highest score (Viterbi, 1967)."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._tf import graphs, private
from tf_plugin.addons.text._arguments import checked, real, refuse
from tf_plugin.addons.text._scores import crf_filtered_inputs
from tf_plugin.nn._ops import crf


@tf.autograph.experimental.do_not_convert
def crf_decode(
    potentials: Any, transition_params: Any, sequence_length: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Finds the path with the highest score through each sequence.

    Args:
        potentials: The potential of each tag at each step, as `[batch, steps, tags]`.
        transition_params: The score of each move, as `[from, to]`.
        sequence_length: How many steps of each sequence count, as `[batch]`.

    Returns:
        The paths, as int32 `[batch, steps]` with 0 for padding, and their scores, as `[batch]`.

    Examples:
        >>> potentials, moves = [[[2.0, 0.0], [0.0, 1.0]]], [[0.0, -5.0], [0.0, 0.0]]
        >>> tags, scores = tf_plugin.addons.text.crf_decode(potentials, moves, [2])
        >>> tags.numpy().tolist(), scores.numpy().tolist()
        ([[0, 0]], [2.0])
    """
    given = real("potentials", potentials)
    tags, scores = crf.DECODE(
        *checked(
            given.dtype,
            potentials=given,
            transition_params=transition_params,
            sequence_length=sequence_length,
        )
    )
    return tags, tf.cast(scores, given.dtype)


@tf.autograph.experimental.do_not_convert
def crf_constrained_decode(
    potentials: Any, tag_bitmap: Any, transition_params: Any, sequence_length: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Finds the path with the highest score among those with only allowed tags.

    Args:
        potentials: The potential of each tag at each step, as `[batch, steps, tags]`.
        tag_bitmap: Booleans of the same shape, which are true for the allowed tags.
        transition_params: The score of each move, as `[from, to]`.
        sequence_length: How many steps of each sequence count, as `[batch]`.

    Returns:
        The paths and their scores, as from `crf_decode`. Where no path is allowed, the score is
        `-inf` and the tags are 0.

    Examples:
        >>> arguments = [[[2.0, 1.0]]], [[[False, True]]], tf.zeros([2, 2]), [1]
        >>> tf_plugin.addons.text.crf_constrained_decode(*arguments)[0].numpy().tolist()
        [[1]]
    """
    filtered = crf_filtered_inputs(potentials, tag_bitmap)
    return crf_decode(filtered, transition_params, sequence_length)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[int], Any]:
    """Decodes one sequence at once, and gives Python and NumPy values.

    Args:
        score: The potential of each tag at each step, as `[steps, tags]`.
        transition_params: The score of each move, as `[from, to]`.

    Returns:
        The path with the highest score, as a list, and that score.

    Examples:
        >>> tf_plugin.addons.text.viterbi_decode([[2, 0], [0, 1]], [[0, -5], [0, 0]])[0]
        [0, 0]
    """
    # Eagerly even in a TensorFlow 1 graph, where it decodes what a session has returned.
    with private.eager_context.eager_mode():
        score, moves = np.asarray(score), np.asarray(transition_params)
        dtype = np.result_type(score, moves) if score.dtype.kind in "iu" else score.dtype
        potentials = real("score", score.astype(dtype))
        if potentials.shape.rank != 2:
            refuse(f"`score` must have shape [steps, tags]; got {potentials.shape}")
        tags, best = crf_decode(potentials[None], moves, [len(potentials)])
        return tags.numpy()[0].tolist(), best.numpy()[0]


@tf.autograph.experimental.do_not_convert
def crf_decode_forward(
    inputs: Any, state: Any, transition_params: Any, sequence_lengths: Any
) -> list[tf.Tensor]:
    """Runs the first half of decoding from a first step, in stock ops.

    Args:
        inputs: The potentials of the steps after the first, as `[batch, steps, tags]`.
        state: The scores of the first step, as `[batch, tags]`.
        transition_params: The score of each move, as `[from, to]`.
        sequence_lengths: How many steps of `inputs` count, as `[batch]`.

    Returns:
        The best tag to come from, for each step and tag, as int32 `[batch, steps, tags]` with 0
        for padding. Then the score of the best path that ends in each tag, as `[batch, tags]`.

    Examples:
        >>> arguments = [[[1.0, 2.0]]], [[0.0, 4.0]], tf.zeros([2, 2]), [1]
        >>> [x.numpy().tolist() for x in tf_plugin.addons.text.crf_decode_forward(*arguments)]
        [[[[1, 1]]], [[5.0, 6.0]]]
    """
    inputs = real("inputs", inputs)
    potentials, scores, transitions, lengths = checked(
        inputs.dtype,
        inputs=inputs,
        state=state,
        transition_params=transition_params,
        sequence_lengths=sequence_lengths,
    )

    def step(state: tuple[tf.Tensor, tf.Tensor], row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        moves = crf.after_moves(state[0], transitions)
        return tf.reduce_max(moves, -1) + row, tf.argmax(moves, -1)

    counted = crf.counted_steps(lengths, potentials)
    start = scores, tf.zeros_like(scores, tf.int64)
    (_, pointers), (last, _) = crf.scan(step, start, potentials, counted)
    return [
        tf.where(counted[..., None], tf.cast(pointers, tf.int32), 0),
        tf.cast(last, inputs.dtype),
    ]


@tf.autograph.experimental.do_not_convert
def crf_decode_backward(inputs: Any, state: Any) -> tf.Tensor:
    """Runs the second half of decoding, which follows pointers from a last tag, in stock ops.

    Args:
        inputs: The pointers of `crf_decode_forward`, with the last step first, as
            `[batch, steps, tags]`.
        state: The tags to start from, as `[batch, 1]`.

    Returns:
        The tag that each step leads to, as int32 `[batch, steps, 1]`.

    Examples:
        >>> tf_plugin.addons.text.crf_decode_backward([[[1, 0], [0, 0]]], [[0]]).numpy().tolist()
        [[[1], [0]]]
    """
    state = real("state", state)
    if not state.shape.is_compatible_with([None, 1]):
        refuse(f"`state` must have shape [batch, 1]; got {state.shape}")
    pointers, start = checked(tf.int32, inputs=inputs, first_tags=tf.squeeze(state, 1))
    tags = crf.follow(pointers, start, tf.ones(tf.shape(pointers)[:2], tf.bool))
    followed = tf.concat([start[:, None], tags], 1)[:, :-1]
    valid = (followed >= 0) & (followed < tf.shape(pointers, tf.int64)[2])
    checks = graphs.require(valid, "`inputs` and `state` must hold tags")
    return graphs.after(checks, tf.cast(tags, tf.int32)[..., None])
