import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics as sk

from tf_plugin.addons import metrics

RNG = np.random.default_rng(0)
LABELS, WEIGHTS = RNG.integers(0, 4, 60), np.float32(RNG.uniform(size=60))
HOT = np.eye(4, dtype="float32")[LABELS]
SCORES = np.float32(RNG.uniform(size=(60, 4)) + HOT / 4)
BEST, BIT, COLUMN = SCORES.argmax(1), np.int32(LABELS == 0), SCORES[:, :1]
FAR, GUESS = HOT * np.float32([1, 2, 3, 4]) + 1e4, SCORES + 1e4
W = {"sample_weight": WEIGHTS}


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred", "expected"),
    [
        *(
            row
            for how in (None, "micro", "macro", "weighted")
            for row in [
                (metrics.F1Score(4, how), HOT, SCORES, sk.f1_score(LABELS, BEST, average=how, **W)),
                (
                    metrics.FBetaScore(4, how, 2.0, 0.6),
                    HOT,
                    SCORES,
                    sk.fbeta_score(HOT, SCORES > 0.6, beta=2, average=how, **W),
                ),
            ]
        ),
        (metrics.F1Score(1), BIT, COLUMN, sk.f1_score(BIT, COLUMN > 0.5, **W)),
        (metrics.HammingLoss("multiclass"), HOT, SCORES, sk.hamming_loss(LABELS, BEST, **W)),
        (
            metrics.HammingLoss("multilabel", threshold=0.6),
            HOT,
            SCORES,
            sk.hamming_loss(HOT, SCORES > 0.6, **W),
        ),
        *(
            (
                metrics.CohenKappa(4, weightage=how),
                HOT,
                SCORES,
                sk.cohen_kappa_score(LABELS, BEST, weights=how, **W),
            )
            for how in (None, "linear", "quadratic")
        ),
        (
            metrics.CohenKappa(4, sparse_labels=True, regression=True),
            LABELS[:, None],
            8 * COLUMN - 3,
            sk.cohen_kappa_score(LABELS, np.clip(np.rint(8 * COLUMN[:, 0] - 3), 0, 3), **W),
        ),
        (
            metrics.CohenKappa(2),
            np.eye(2)[BIT],
            SCORES[:, :2],
            sk.cohen_kappa_score(BIT, SCORES[:, :2].argmax(1), **W),
        ),
        *(
            (metrics.MatthewsCorrelationCoefficient(n), *pair, sk.matthews_corrcoef(*labels, **W))
            for n, pair, labels in [
                (4, (HOT, SCORES), (LABELS, BEST)),
                (4, (LABELS, SCORES), (LABELS, BEST)),
                (1, (BIT, COLUMN), (BIT, COLUMN > 0.5)),
            ]
        ),
        *(
            (
                metrics.RSquare(multioutput=how),
                FAR,
                GUESS,
                sk.r2_score(np.float64(FAR), np.float64(GUESS), multioutput=how, **W),
            )
            for how in ("raw_values", "uniform_average", "variance_weighted")
        ),
        (
            metrics.RSquare(num_regressors=9),
            HOT,
            SCORES,
            1 - (1 - sk.r2_score(HOT, SCORES, **W)) * 59 / 50,
        ),
    ],
)
def test_against_scikit_learn(metric, y_true, y_pred, expected):
    metric = keras.metrics.deserialize(keras.metrics.serialize(metric))
    assert not metric.result().numpy().any()
    metric.update_state(y_true[::-1], y_pred)
    metric.reset_states()
    for part in (slice(1), slice(1, None)):
        metric.update_state(y_true[part], y_pred[part], WEIGHTS[part])
    np.testing.assert_allclose(metric.result(), expected, 1e-4)


def test_targets_that_do_not_vary():
    truth = np.full([7, 2], 0.1)
    actual = metrics.RSquare(multioutput="raw_values")(truth, truth + np.array([0, 1]))
    np.testing.assert_array_equal(actual, [1, 0])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_masked_sequences_in_a_saved_model(jit_compile, tmp_path):
    kept = np.arange(60) % 3 < 2
    model = keras.Sequential([keras.Input([3, 4]), keras.layers.Masking()])
    chosen = [metrics.F1Score(4, "macro"), metrics.CohenKappa(4), metrics.HammingLoss("multiclass")]
    chosen += [metrics.MatthewsCorrelationCoefficient(4), metrics.RSquare()]
    model.compile(loss="mse", weighted_metrics=chosen, jit_compile=jit_compile)
    model.save(tmp_path / "model.keras")
    x, y = (SCORES * kept[:, None]).reshape(20, 3, 4), HOT.reshape(20, 3, 4)
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    actual = loaded.evaluate(x, y, 10, 0, WEIGHTS.reshape(20, 3))[1:]
    pair, weights = (LABELS, BEST), {"sample_weight": WEIGHTS * kept}
    expected = [sk.f1_score(*pair, average="macro", **weights)]
    expected += [f(*pair, **weights) for f in (sk.cohen_kappa_score, sk.hamming_loss)]
    expected += [sk.matthews_corrcoef(*pair, **weights)]
    steps = [sk.r2_score(y[:, t], x[:, t], sample_weight=WEIGHTS[t::3]) for t in (0, 1)]
    np.testing.assert_allclose(actual, [*expected, np.mean(steps)], 1e-4)


def test_a_label_out_of_range_counts_only_if_it_has_weight():
    metric = metrics.CohenKappa(3, sparse_labels=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not from 0 to 2"):
        metric([0, 1, 3], [0, 1, 1])
    assert metric([0, 1, -1], [0, 1, 1], [1, 1, 0]) == 1


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (metrics.F1Score(4, "micro"), "one-hot"),
        (metrics.CohenKappa(4), "sparse_labels"),
        (metrics.MatthewsCorrelationCoefficient(3), "do not suit 3 classes"),
    ],
)
def test_targets_of_the_wrong_kind_are_refused(metric, cause):
    with pytest.raises(ValueError, match=cause):
        metric(LABELS, SCORES)
