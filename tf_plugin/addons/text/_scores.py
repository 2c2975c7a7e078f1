"""The scores of paths, their sums, and the likelihood (Lafferty, McCallum and Pereira, 2001)."""

import math
from typing import Any

import keras
import tensorflow as tf

from tf_plugin.addons.text._arguments import checked, real
from tf_plugin.nn._ops import crf


def _fractions(name: str, value: Any) -> tf.Tensor:
    tensor = real(name, value)
    if tensor.dtype.is_integer:
        raise TypeError(f"`{name}` must be floating-point; got {tensor.dtype.name}")
    return tensor


def _path_total(
    scores: tf.Tensor, tags: tf.Tensor, counted: tf.Tensor, rows: tf.Tensor, dtype: tf.DType
) -> tf.Tensor:
    return tf.cast(crf.refuse_other_tags(tf.reduce_sum(scores, 1), tags, counted, rows), dtype)


@tf.autograph.experimental.do_not_convert
def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> tf.Tensor:
    """Sums the potentials of each sequence's tags.

    Args:
        tag_indices: The tags, as `[batch, steps]`.
        sequence_lengths: How many steps of each sequence count, as `[batch]`.
        inputs: The potential of each tag at each step, as `[batch, steps, tags]`.

    Returns:
        The sums, as `[batch]`.

    Examples:
        >>> tf_plugin.addons.text.crf_unary_score([[1, 0]], [2], [[[1.0, 2.0], [4.0, 8.0]]]).numpy()
        array([6.], dtype=float32)
    """
    inputs = real("inputs", inputs)
    potentials, tags, lengths = checked(
        inputs.dtype, inputs=inputs, tag_indices=tag_indices, sequence_lengths=sequence_lengths
    )
    counted = crf.counted_steps(lengths, tags)
    scores = crf.tag_scores(potentials, tags, counted)
    return _path_total(scores, tags, counted, potentials, inputs.dtype)


@tf.autograph.experimental.do_not_convert
def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    """Sums the scores of the moves from each tag of a sequence to the next.

    Args:
        tag_indices: The tags, as `[batch, steps]`.
        sequence_lengths: How many steps of each sequence count, as `[batch]`.
        transition_params: The score of each move, as `[from, to]`.

    Returns:
        The sums, as `[batch]`.

    Examples:
        >>> tf_plugin.addons.text.crf_binary_score([[1, 0]], [2], [[1.0, 2.0], [4.0, 8.0]]).numpy()
        array([4.], dtype=float32)
    """
    given = real("transition_params", transition_params)
    tags, lengths, transitions = checked(
        given.dtype,
        tag_indices=tag_indices,
        sequence_lengths=sequence_lengths,
        transition_params=given,
    )
    counted = crf.counted_steps(lengths, tags)
    scores = crf.move_scores(transitions, tags, counted)
    return _path_total(scores, tags, counted, transitions, given.dtype)


@tf.autograph.experimental.do_not_convert
def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> tf.Tensor:
    """Scores one path for each sequence, by the sum of its potentials and its moves.

    Args:
        inputs: The potential of each tag at each step, as `[batch, steps, tags]`.
        tag_indices: The paths, as `[batch, steps]`.
        sequence_lengths: How many steps of each sequence count, as `[batch]`.
        transition_params: The score of each move, as `[from, to]`.

    Returns:
        The scores, as `[batch]`.

    Examples:
        >>> inputs, moves = [[[1.0, 2.0], [4.0, 8.0]]], [[0.0, 0.0], [0.5, 0.0]]
        >>> tf_plugin.addons.text.crf_sequence_score(inputs, [[1, 0]], [2], moves).numpy()
        array([6.5], dtype=float32)
    """
    inputs = real("inputs", inputs)
    potentials, tags, lengths, transitions = checked(
        inputs.dtype,
        inputs=inputs,
        tag_indices=tag_indices,
        sequence_lengths=sequence_lengths,
        transition_params=transition_params,
    )
    counted = crf.counted_steps(lengths, tags)
    scores = crf.step_scores(potentials, transitions, tags, counted)
    return _path_total(scores, tags, counted, potentials, inputs.dtype)


@tf.autograph.experimental.do_not_convert
def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    """Computes the logarithm of the sum of `exp(score)` over all paths.

    Its gradient by `inputs` is the probability of each tag at each step.

    Args:
        inputs: The potential of each tag at each step, as `[batch, steps, tags]`.
        sequence_lengths: How many steps of each sequence count, as `[batch]`.
        transition_params: The score of each move, as `[from, to]`.

    Returns:
        The logarithms, as `[batch]`. That of an empty sequence is 0.

    Examples:
        >>> inputs, moves = tf.zeros([1, 3, 2]), tf.zeros([2, 2])
        >>> round(float(tf.exp(tf_plugin.addons.text.crf_log_norm(inputs, [3], moves)[0])))
        8
    """
    inputs = _fractions("inputs", inputs)
    potentials, lengths, transitions = checked(
        inputs.dtype,
        inputs=inputs,
        sequence_lengths=sequence_lengths,
        transition_params=transition_params,
    )
    no_tags = tf.constant([], tf.int64)
    return tf.cast(crf.LOG_NORM(potentials, transitions, lengths, no_tags), inputs.dtype)


@tf.autograph.experimental.do_not_convert
def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[tf.Tensor, Any]:
    """Computes the logarithm of each path's probability. Train on its negative.

    Args:
        inputs: The potential of each tag at each step, as `[batch, steps, tags]`.
        tag_indices: The paths, as `[batch, steps]`.
        sequence_lengths: How many steps of each sequence count, as `[batch]`.
        transition_params: The score of each move, as `[from, to]`. If it is None, each call makes
            a new variable with random values.

    Returns:
        The log likelihoods, as `[batch]`, and the transitions in the dtype of `inputs`.

    Examples:
        >>> inputs, moves = tf.zeros([1, 2, 2]), tf.zeros([2, 2])
        >>> value, _ = tf_plugin.addons.text.crf_log_likelihood(inputs, [[1, 0]], [2], moves)
        >>> round(float(tf.exp(value[0])), 3)
        0.25
    """
    inputs = _fractions("inputs", inputs)
    if transition_params is None:
        tag_count = checked(inputs.dtype, inputs=inputs)[0].shape[2]
        if tag_count is None:
            raise ValueError("Without `transition_params`, the number of tags must be known")
        values = keras.initializers.GlorotUniform()([tag_count] * 2, inputs.dtype.name)
        transition_params = tf.Variable(values, name="transitions")
    potentials, tags, lengths, transitions = checked(
        inputs.dtype,
        inputs=inputs,
        tag_indices=tag_indices,
        sequence_lengths=sequence_lengths,
        transition_params=transition_params,
    )
    loss = crf.LOG_NORM(potentials, transitions, lengths, tags)
    is_variable = isinstance(transition_params, tf.Variable | keras.Variable)
    if not (is_variable and transition_params.dtype == inputs.dtype):
        transition_params = tf.cast(transitions, inputs.dtype)
    return tf.cast(-loss, inputs.dtype), transition_params


@tf.autograph.experimental.do_not_convert
def crf_filtered_inputs(inputs: Any, tag_bitmap: Any) -> tf.Tensor:
    """Forbids some tags at some steps, by giving them a potential of `-inf`.

    Args:
        inputs: The potential of each tag at each step, as `[batch, steps, tags]`.
        tag_bitmap: Booleans of the same shape, which are true for the allowed tags.

    Returns:
        The new potentials.

    Examples:
        >>> tf_plugin.addons.text.crf_filtered_inputs([[[1.0, 2.0]]], [[[True, False]]]).numpy()
        array([[[  1., -inf]]], dtype=float32)
    """
    inputs = _fractions("inputs", inputs)
    allowed = tf.cast(tag_bitmap, tf.bool)
    # One bitmap may serve every sequence, or every step.
    allowed = tf.broadcast_to(allowed, tf.shape(inputs))
    return tf.where(allowed, inputs, tf.constant(-math.inf, inputs.dtype))


@tf.autograph.experimental.do_not_convert
def crf_multitag_sequence_score(
    inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any
) -> tf.Tensor:
    """Computes the logarithm of the sum of `exp(score)` over the paths with only allowed tags.

    Subtract `crf_log_norm` to get the log likelihood of labels that are ambiguous or partial.

    Args:
        inputs: The potential of each tag at each step, as `[batch, steps, tags]`.
        tag_bitmap: Booleans of the same shape, which are true for the allowed tags.
        sequence_lengths: How many steps of each sequence count, as `[batch]`.
        transition_params: The score of each move, as `[from, to]`.

    Returns:
        The logarithms, as `[batch]`.

    Examples:
        >>> inputs, allowed, moves = [[[1.0, 2.0]]], [[[False, True]]], tf.zeros([2, 2])
        >>> tf_plugin.addons.text.crf_multitag_sequence_score(inputs, allowed, [1], moves).numpy()
        array([2.], dtype=float32)
    """
    filtered = crf_filtered_inputs(inputs, tag_bitmap)
    return crf_log_norm(filtered, sequence_lengths, transition_params)


@tf.autograph.experimental.do_not_convert
def crf_forward(
    inputs: Any, state: Any, transition_params: Any, sequence_lengths: Any
) -> tf.Tensor:
    """Runs the forward algorithm from a first step, in stock ops.

    Args:
        inputs: The potentials of the steps after the first, as `[batch, steps, tags]`.
        state: The scores of the first step, as `[batch, tags]`.
        transition_params: The score of each move, as `[from, to]`.
        sequence_lengths: How many steps of each sequence count, with the first, as `[batch]`.

    Returns:
        For each tag, the logarithm of the sum of `exp(score)` over the paths that end in it, as
        `[batch, tags]`.

    Examples:
        >>> inputs, state, moves = [[[1.0, 2.0]]], [[0.0, -np.inf]], [[0.0, 4.0], [0.0, 0.0]]
        >>> tf_plugin.addons.text.crf_forward(inputs, state, moves, [2]).numpy()
        array([[1., 6.]], dtype=float32)
    """
    inputs = _fractions("inputs", inputs)
    potentials, start, transitions, lengths = checked(
        inputs.dtype,
        inputs=inputs,
        state=state,
        transition_params=transition_params,
        sequence_lengths=sequence_lengths,
    )

    def step(scores: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        return crf.log_sum_exp(crf.after_moves(scores, transitions)) + row

    _, last = crf.scan(step, start, potentials, crf.counted_steps(lengths - 1, potentials))
    return tf.cast(last, inputs.dtype)
