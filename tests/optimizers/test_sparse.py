"""Sparse gradients."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.graphs import op_types
from tests.image.grids import in_turn
from tests.optimizers import raw, reference
from tests.optimizers.models import SAMPLERS, TOKENS, assert_same_weights, embedding_model, fit
from tf_plugin import raw_ops
from tf_plugin.optimizers import PSGLD, SGLD

BASE = {"learning_rate": 2.0**-7, "data_size": 50, "seed": 3}
SHAPES = [(7,), (40, 3), (5, 2, 450), (3000, 8), (4, 0)]
RULES = [(PSGLD, False), (PSGLD, True), (SGLD, True)]
KINDS = [
    *((shape, "float32", 1e-5) for shape in SHAPES),
    ((40, 19), "float64", 1e-6),
    ((40, 19), "float16", 3e-3),
    ((40, 19), "bfloat16", 3e-2),
]


def grid(rules, kinds):
    """Every pair natively. In the portable form, the rules take the kinds in turn."""
    portable = [(rule, kind, "portable") for kind, rule in in_turn(zip(kinds), rules)]
    return [*itertools.product(rules, kinds, ["native"]), *portable]


def problem(shape, dtype="float32"):
    """Weights, and a gradient for each step. One has no slices and the others repeat rows."""
    rng, dtype = np.random.default_rng(0), tf.as_dtype(dtype).as_numpy_dtype
    gradients = [
        tf.IndexedSlices(
            tf.constant(rng.uniform(0.1, 1, (count, *shape[1:])).astype(dtype)),
            tf.constant(rng.integers(0, shape[0], count), index_dtype),
            tf.constant(shape),
        )
        for count, index_dtype in [(shape[0], tf.int32), (0, tf.int32), (9, tf.int64)]
    ]
    return rng.uniform(0.5, 1, shape).astype(dtype), gradients


def run(optimizer, weights, gradients):
    variable = tf.Variable(weights)
    for gradient in gradients:
        optimizer.apply([gradient], [variable])
    return variable.numpy()


def test_repeated_indices_are_summed(form):
    sparse = tf.IndexedSlices(tf.constant([1.0, 2.0]), tf.constant([0, 0]), tf.constant([2]))
    expected = reference.psgld([0, 0], [[3, 0]], **BASE)
    np.testing.assert_allclose(run(PSGLD(**BASE), [0.0, 0.0], [sparse]), expected, rtol=1e-5)


@pytest.mark.kernel
@pytest.mark.parametrize(("sampler", "shape", "form"), grid(SAMPLERS, SHAPES), indirect=["form"])
def test_the_default_equals_the_dense_update_bit_for_bit(sampler, shape, form):
    weights, gradients = problem(shape)
    np.testing.assert_array_equal(
        run(sampler(**BASE, prior_stddev=1), weights, gradients),
        run(sampler(**BASE, prior_stddev=1), weights, map(tf.convert_to_tensor, gradients)),
    )


@pytest.mark.kernel
@pytest.mark.parametrize(("rule", "kind", "form"), grid(RULES, KINDS), indirect=["form"])
def test_matches_numpy(rule, kind, form):
    (sampler, lazy), (shape, dtype, tolerance) = rule, kind
    weights, gradients = problem(shape, dtype)
    expected = reference.steps(
        sampler.__name__,
        weights,
        [reference.densified(shape, g.values, g.indices) for g in gradients],
        touched=[g.indices.numpy() for g in gradients] if lazy else None,
        stored_as=weights.dtype,
        prior_stddev=0.3,
        **BASE,
    )
    actual = run(sampler(**BASE, prior_stddev=0.3, lazy_sparse=lazy), weights, gradients)
    np.testing.assert_allclose(actual.astype(np.float64), expected, atol=tolerance)


@pytest.mark.parametrize("lazy", [False, True])
def test_an_embedding_trains_through_fit_without_a_dense_gradient(lazy):
    def make(**options):
        return embedding_model(PSGLD(**BASE, prior_stddev=1, lazy_sparse=lazy), **options)

    model = make()
    unused = model.get_weights()[0][12:]
    fit(model, 3, x=TOKENS)
    assert (model.get_weights()[0][12:] == unused).all() == lazy
    assert_same_weights(fit(make(jit_compile=True), 3, x=TOKENS), model, atol=1e-4)
    types = op_types(model.train_step, (tf.constant(TOKENS), tf.ones([16, 1])))
    assert types.count("SparseApplyPSGLD") == types.count("ApplyPSGLD") == 1
    assert types.count("UnsortedSegmentSum") == 1, "only the review of V sums the batch's rows"


def test_lazy_updates_with_accumulation_are_said_to_be_dense():
    with pytest.warns(UserWarning, match="`lazy_sparse` has no effect"):
        model = embedding_model(SGLD(**BASE, lazy_sparse=True, gradient_accumulation_steps=2))
    fit(model, 2, batch_size=8, x=TOKENS)
    assert_same_weights(model, fit(embedding_model(SGLD(**BASE)), 2, x=TOKENS), atol=1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_bad_index_changes_no_variable(lazy, form):
    variables = [tf.Variable([1.0, 1.0]) for _ in range(3)]
    optimizer = PSGLD(**BASE, lazy_sparse=lazy)
    optimizer.build(variables)

    @tf.function
    def step(indices):
        good, bad = (tf.IndexedSlices(tf.ones(1), i) for i in (tf.constant([0]), indices))
        optimizer.apply([tf.ones(2), good, bad], variables)

    for index in (-1, 2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices.* the 2 rows"):
            step(tf.constant([index]))
    np.testing.assert_array_equal(variables, np.ones((3, 2)))


@pytest.mark.parametrize(
    ("shape", "values", "indices", "message"),
    [
        ([], [1.0], [0], "must have rows"),
        ([2, 3], np.ones((1, 3), "f"), [[0]], "must be a vector"),
        ([2, 3], np.ones((2, 3), "f"), [0], r"grad\[0\] must be float32 of shape \[1,3\]"),
        ([2, 3], np.ones((1, 3), "d"), [0], r"grad\[0\] must be float32"),
        ([2, 3], 1.0, [0], r"grad\[0\] must be"),
        ([2, 3], np.ones((1, 3), "f"), np.int64([2**32]), "one of the 2 rows"),
        ([0, 3], np.ones((1, 3), "f"), [0], "one of the 0 rows"),
    ],
)
def test_the_raw_op_checks_its_inputs(shape, values, indices, message):
    weights, mean_square = tf.Variable(tf.ones(shape)), tf.Variable(tf.ones(shape))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        raw_ops.SparseApplyPSGLD(
            var=[weights.handle],
            mean_square=[mean_square.handle],
            grad=[tf.constant(values)],
            indices=[tf.constant(indices)],
            variable_ids=[0],
            **raw.UNIT_NOISE,
        )
    np.testing.assert_array_equal(weights, np.ones(shape))


@pytest.mark.parametrize("lazy", [False, True])
def test_the_portable_form_under_xla_ignores_a_bad_index(lazy):
    variable, optimizer = (
        tf.Variable([1.0, 1.0]),
        SGLD(1.0, data_size=1, temperature=0, lazy_sparse=lazy),
    )

    @tf.function(jit_compile=True)
    def step(indices):
        optimizer.apply([tf.IndexedSlices(tf.ones(3), indices)], [variable])

    optimizer.build([variable])
    with tf_plugin.portable():
        step(tf.constant([-1, 0, 2]))
    assert variable.numpy().tolist() == [0, 1]
