"""The CRF's functions, against every path listed in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from tests.addons import crf_reference as reference
from tf_plugin.addons import text

LENGTHS = [0, 1, 2, 4, 9, -3]


def with_gradients(function, potentials, transitions, upstream):
    scores = [tf.constant(potentials), tf.constant(transitions)]
    with tf.GradientTape() as tape:
        tape.watch(scores)
        result = function(*scores)
    return result, *tape.gradient(result, scores, tf.cast(upstream, result.dtype))


def assert_close(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(np.asarray(ours, float), theirs, tolerance, tolerance, False)


def check(potentials, tags, lengths, transitions, tolerance):
    upstream = np.arange(len(lengths)) / 2 - 0.75
    every = reference.truth(potentials, lengths, transitions)
    actual = with_gradients(
        lambda x, moves: text.crf_log_likelihood(x, tags, lengths, moves)[0],
        *(potentials, transitions, upstream),
    )
    assert [x.dtype for x in actual] == [potentials.dtype] * 3
    expected = reference.likelihood(potentials, tags, lengths, transitions, upstream)
    assert_close(actual, expected, tolerance)
    assert_close([text.crf_log_norm(potentials, lengths, transitions)], [every.log_norm], tolerance)
    best_tags, best_score = text.crf_decode(potentials, transitions, lengths)
    assert (best_tags.dtype, best_score.dtype) == (tf.int32, potentials.dtype)
    np.testing.assert_array_equal(best_tags, every.best_tags)
    assert_close([best_score], [every.best_score], tolerance)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        (np.float64, 1e-12),
        (np.float32, 2e-6),
        (np.float16, 1e-3),
        (tf.bfloat16.as_numpy_dtype, 8e-3),
    ],
)
def test_every_length_and_dtype_with_rubbish_in_the_padding(form, dtype, tolerance):
    check(*reference.problem(0, LENGTHS, 4, 3, dtype=dtype), tolerance)


@pytest.mark.kernel
@pytest.mark.parametrize(("steps", "classes"), [(0, 2), (1, 2), (3, 1)])
def test_the_smallest_shapes(form, steps, classes):
    check(*reference.problem(1, LENGTHS, steps, classes), 2e-6)


def test_an_empty_batch(form):
    x, tags, lengths, moves = reference.problem(0, [], 4, 3)
    actual = with_gradients(
        lambda x, m: text.crf_log_likelihood(x, tags, lengths, m)[0], x, moves, []
    )
    assert_close(actual, [[], x, 0 * moves], 0)
    assert text.crf_decode(x, moves, lengths)[0].shape == (0, 4)


@pytest.mark.kernel
@pytest.mark.parametrize("scale", [100, 1000, 1e6])
def test_scores_far_beyond_the_range_of_exp(form, scale):
    check(*reference.problem(2, [4, 4, 3], 4, 4, scale, np.float64), 1e-8)


@pytest.mark.kernel
@pytest.mark.parametrize("forbidden", [-np.inf, -10000, np.finfo(np.float32).min])
def test_forbidden_moves_out_of_the_tag_that_is_far_ahead(form, forbidden):
    potentials, tags, lengths, transitions = reference.problem(3, [4, 4, 2], 4, 4, 1, np.float64)
    potentials[:, :, 0] += 900
    transitions[0], transitions[:, 3], transitions[2, 1] = forbidden, forbidden, forbidden
    tags[:] = [3, 1, 2, 0]
    check(potentials, tags, lengths, transitions, 1e-9)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("steps", "classes", "scale"), [(5, 301, 1), (3000, 5, 30), (70, 27, 300), (9, 50, 3)]
)
def test_many_tags_and_many_steps(steps, classes, scale):
    check(*reference.problem(4, [steps, steps // 2], steps, classes, scale), 1e-6)


def test_the_likelihood_of_a_long_and_nearly_certain_path_keeps_its_digits():
    potentials = np.tile(np.float32([1000, 985]), (1, 2000, 1))
    likelihood, _ = text.crf_log_likelihood(potentials, [[0] * 2000], [2000], tf.zeros([2, 2]))
    np.testing.assert_allclose(likelihood, -2000 * np.log1p(np.exp(-15)), 1e-6)


@pytest.mark.kernel
def test_sequences_without_a_path_or_with_nan_leave_the_others_alone(form):
    potentials, _, lengths, transitions = reference.problem(5, [3] * 4, 3, 3)
    every = reference.truth(potentials, lengths, transitions)
    potentials[1, 1], potentials[2, 1, 2], potentials[3, 2, 0] = -np.inf, np.nan, np.inf
    log_norm, marginals, _ = with_gradients(
        lambda x, moves: text.crf_log_norm(x, lengths, moves), potentials, transitions, [1] * 4
    )
    np.testing.assert_allclose(log_norm, [every.log_norm[0], -np.inf, np.nan, np.nan], 1e-6)
    assert_close(marginals[:2], [every.marginals[0], np.zeros((3, 3))], 1e-6)
    assert np.isnan(marginals[2:]).any((1, 2)).all()
    tags, scores = text.crf_decode(potentials, transitions, lengths)
    np.testing.assert_allclose(scores, [every.best_score[0], -np.inf, np.nan, np.nan], 1e-6)
    np.testing.assert_array_equal(tags, [every.best_tags[0], *[[0] * 3] * 3])
    transitions[1, 2] = np.nan
    assert np.isnan(text.crf_log_norm(potentials, lengths, transitions)[0])
    assert np.isnan(text.crf_decode(potentials, transitions, lengths)[1][0])


@pytest.mark.kernel
def test_ties_go_to_the_lowest_tag_from_the_last_step_back(form):
    transitions = np.zeros((11, 11), np.int32)
    transitions[[2, 9, 10], [9, 2, 2]] = 1
    tags, score = text.viterbi_decode(np.zeros((4, 11), np.int32), transitions)
    assert (tags, score, score.dtype) == ([9, 2, 9, 2], 3, np.int32)


def test_the_gradient_of_the_best_score_counts_its_path(form):
    potentials, _, lengths, transitions = reference.problem(6, LENGTHS, 4, 3)
    best, upstream = reference.truth(potentials, lengths, transitions).best_tags, np.arange(6.0)
    score, taken, moves = reference.of_paths(potentials, best, lengths, transitions)
    actual = with_gradients(
        lambda x, moves: text.crf_decode(x, moves, lengths)[1], potentials, transitions, upstream
    )
    expected = score, upstream[:, None, None] * taken, np.tensordot(upstream, moves, 1)
    assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize("traced", [False, True])
def test_second_derivatives(traced):
    potentials, tags, lengths, transitions = reference.problem(7, [3, 1, 0], 3, 3, 1, np.float64)
    transitions[0, 2], tags[0] = -np.inf, [2, 0, 1]
    rng = np.random.default_rng(0)
    along = [rng.normal(size=x.shape) for x in (potentials, transitions)]

    def curvature(*scores):
        with tf.GradientTape() as outer:
            outer.watch(scores)
            with tf.GradientTape() as inner:
                inner.watch(scores)
                likelihood, _ = text.crf_log_likelihood(scores[0], tags, lengths, scores[1])
            gradients = inner.gradient(likelihood, scores)
        return outer.gradient(gradients, scores, list(map(tf.constant, along)))

    def gradients(step):
        moved = potentials + step * along[0], tags, lengths, transitions + step * along[1]
        return reference.likelihood(*moved, np.ones(3))[1:]

    function = tf.function(curvature, autograph=False) if traced else curvature
    expected = [(a - b) / 2e-5 for a, b in zip(gradients(1e-5), gradients(-1e-5), strict=True)]
    assert_close(function(tf.constant(potentials), tf.constant(transitions)), expected, 1e-7)


def test_the_scores_of_given_paths():
    potentials, tags, lengths, transitions = reference.problem(8, LENGTHS, 4, 3)
    score, taken, moves = reference.of_paths(potentials, tags, lengths, transitions)
    actual = with_gradients(
        lambda x, m: text.crf_sequence_score(x, tags, lengths, m), potentials, transitions, [1] * 6
    )
    assert_close(actual, [score, taken, moves.sum(0)], 1e-6)
    binary = (moves * transitions).sum((1, 2))
    actual = (
        text.crf_unary_score(tags, lengths, potentials),
        text.crf_binary_score(np.float32(tags), np.int32(lengths), transitions),
    )
    assert_close(actual, [score - binary, binary], 1e-6)


def test_a_bitmap_limits_the_paths(form):
    potentials, tags, lengths, transitions = reference.problem(9, LENGTHS, 4, 3)
    allowed = (np.random.default_rng(0).random((6, 4, 3)) < 0.4) | (tags[..., None] == range(3))
    every = reference.truth(np.where(allowed, potentials, -np.inf), lengths, transitions)
    actual = with_gradients(
        lambda x, moves: text.crf_multitag_sequence_score(x, allowed, lengths, moves),
        *(potentials, transitions, [1] * 6),
    )
    assert_close(actual, [every.log_norm, every.marginals, every.move_counts.sum(0)], 2e-6)
    decoded = text.crf_constrained_decode(potentials, allowed, transitions, lengths)
    assert_close(decoded, [every.best_tags, every.best_score], 1e-6)


def test_the_halves_of_the_algorithms_add_up_to_them():
    potentials, _, lengths, transitions = reference.problem(10, [4, 4, 2, 1], 4, 3)
    every = reference.truth(potentials, lengths, transitions)
    halves = potentials[:, 1:], potentials[:, 0], transitions
    log_norm = np.logaddexp.reduce(text.crf_forward(*halves, lengths), 1)
    pointers, scores = text.crf_decode_forward(*halves, lengths - 1)
    assert_close([log_norm, np.max(scores, 1)], [every.log_norm, every.best_score], 1e-6)
    assert not np.any(pointers[2, 1:])
    earlier = text.crf_decode_backward(pointers[:2, ::-1], every.best_tags[:2, -1:])
    np.testing.assert_array_equal(earlier[:, ::-1, 0], every.best_tags[:2, :-1])


def test_the_likelihood_returns_or_makes_a_variable_of_transitions():
    potentials, tags, lengths, transitions = reference.problem(11, [2], 2, 3, dtype=np.float64)
    variable = tf.Variable(transitions)
    assert text.crf_log_likelihood(potentials, tags, lengths, variable)[1] is variable
    likelihood, made = text.crf_log_likelihood(potentials, tags, lengths)
    assert isinstance(made, tf.Variable)
    expected = reference.likelihood(potentials, tags, lengths, made.numpy(), np.ones(1))[0]
    np.testing.assert_allclose(likelihood, expected)


@pytest.mark.parametrize("tag", [-1, 3])
def test_a_tag_that_does_not_exist_is_refused(form, tag):
    potentials, tags, lengths, transitions = reference.problem(0, [4, 4], 4, 3)
    tags[0, 2] = tag
    for function in (text.crf_log_likelihood, text.crf_sequence_score):
        with pytest.raises(tf.errors.InvalidArgumentError, match="tags must be from 0 to"):
            function(potentials, tags, lengths, transitions)


@pytest.mark.parametrize(
    ("place", "shape", "message"),
    [
        (0, (2, 4), r"`inputs` must have shape \[batch, steps, tags\]"),
        (0, (2, 4, 0), "at least one tag"),
        (1, (2, 5), "`tag_indices`.* steps is 4 as in `inputs`"),
        (2, (1,), "`sequence_lengths`.* batch is 2"),
        (3, (3, 1), "`transition_params`.* tags is 3"),
    ],
)
def test_a_wrong_shape_is_refused(place, shape, message):
    arguments = list(reference.problem(0, [4, 4], 4, 3))
    arguments[place] = np.zeros(shape, arguments[place].dtype)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        text.crf_log_likelihood(*arguments)
    with pytest.raises(ValueError, match=message):
        tf.function(text.crf_log_likelihood, autograph=False)(*arguments)


def test_sizes_that_are_unknown_while_tracing_are_not_broadcast():
    potentials, tags, lengths, _ = reference.problem(0, [4, 4], 4, 3)
    signature = [tf.TensorSpec(None, x.dtype) for x in (tags, lengths, potentials)]
    with pytest.raises(tf.errors.InvalidArgumentError, match="must agree in their sizes"):
        tf.function(text.crf_unary_score, signature)(tags, lengths[:1], potentials)
    with pytest.raises(TypeError, match="`inputs` must be floating-point"):
        text.crf_log_norm([[[1]]], [1], [[0]])
