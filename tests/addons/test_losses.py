import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial import distance
from sklearn import metrics

from tf_plugin.addons import losses

RNG = np.random.default_rng(0)
X, LABELS = np.float32(RNG.normal(size=(12, 4))), RNG.permutation(12) % 4
BITS, WEIGHTS = np.float32(RNG.integers(0, 2, (12, 4))), np.float32(RNG.uniform(size=12))
METRICS = {"L2": "euclidean", "squared-L2": "sqeuclidean", "angular": "cosine"}


def gradient(function, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy()


def test_focal_loss():
    p = 1 / (1 + np.exp(-np.float64(X)))
    right = np.where(BITS, p, 1 - p)
    expected = (np.where(BITS, 0.4, 0.6) * (1 - right) ** 1.5 * -np.log(right)).sum(1)
    np.testing.assert_allclose(losses.sigmoid_focal_crossentropy(BITS, p, 0.4, 1.5), expected, 1e-5)
    actual = losses.SigmoidFocalCrossEntropy(True, 0.4, 1.5)(BITS, X, WEIGHTS)
    np.testing.assert_allclose(actual, expected * WEIGHTS, 1e-5)


def test_focal_loss_where_probabilities_saturate():
    assert gradient(lambda p: losses.sigmoid_focal_crossentropy([1], p, gamma=0.5), [1.0]) == 0
    wrong = keras.activations.sigmoid(tf.constant([40.0]))
    np.testing.assert_allclose(losses.sigmoid_focal_crossentropy([0], wrong), 30)


def test_a_column_meets_its_own_targets():
    y, column = BITS[:, 0], np.abs(X[:, :1])
    expected = np.where(y, column[:, 0], np.maximum(0.8 - column[:, 0], 0)) ** 2
    np.testing.assert_allclose(losses.contrastive_loss(y, column, 0.8)[:, 0], expected, 1e-5)
    np.testing.assert_allclose(losses.ContrastiveLoss(0.8)(y, column), expected.mean(), 1e-5)
    expected = metrics.mean_pinball_loss(y, column, alpha=0.2)
    np.testing.assert_allclose(losses.PinballLoss(0.2)(y, column), expected, 1e-5)


def test_boxes_in_pixels_and_half_precision():
    truth, found = [[0, 0, 400, 400]] * 2, np.float16([[200, 0, 600, 400], [0, 800, 400, 1200]])
    np.testing.assert_allclose(losses.giou_loss(truth, found), [2 / 3, 4 / 3], 1e-3)
    np.testing.assert_allclose(losses.GIoULoss("iou")(truth, found), 5 / 6, 1e-3)


@pytest.mark.parametrize("metric", METRICS)
def test_triplets_against_a_search(metric):
    table, hard, pairs = distance.cdist(X, X, METRICS[metric]), [], []
    for anchor, row in enumerate(table):
        negatives = row[LABELS[anchor] != LABELS]
        positives = np.delete(row, anchor)[np.delete(LABELS, anchor) == LABELS[anchor]]
        hard.append(max(positives.max() - negatives.min() + 0.5, 0))
        for near in positives:
            far = min(negatives[negatives > near], default=negatives.max())
            pairs.append(max(near - far + 0.5, 0))
    options, large = {"margin": 0.5, "distance_metric": metric}, LABELS + 2**40
    actual = [
        losses.triplet_hard_loss(LABELS, X, **options),
        losses.triplet_semihard_loss(LABELS, X, **options),
        losses.TripletHardLoss(**options)(large, X, WEIGHTS),
        losses.TripletSemiHardLoss(**options)(large, X, WEIGHTS),
    ]
    terms = hard, pairs, hard * WEIGHTS, pairs * WEIGHTS.repeat(2)
    np.testing.assert_allclose(actual, list(map(np.mean, terms)), 1e-4)


def test_triplets_without_positives_or_with_equal_points():
    assert losses.triplet_semihard_loss(np.arange(12), X) == 0
    for function in (losses.triplet_semihard_loss, losses.triplet_hard_loss):
        assert np.isfinite(gradient(lambda x, f=function: f(LABELS, x), X[LABELS // 2])).all()


def test_a_mask_hides_steps():
    model = keras.Sequential([keras.layers.Masking()])
    model.compile(loss=losses.PinballLoss(0.75))
    loss = model.test_on_batch(np.float32([[[1], [0]]]), np.float32([[5, 9]]))
    assert loss == pytest.approx(3)


def test_all_train_under_xla_and_come_back_from_a_file(tmp_path):
    pairs = [
        (losses.SigmoidFocalCrossEntropy(True, reduction="auto"), BITS),
        (losses.ContrastiveLoss(2.0), BITS),
        (losses.PinballLoss(np.float32([0.1, 0.4, 0.6, 0.9])), X[:, 0]),
        (losses.GIoULoss(), BITS + np.float32([-2, -2, 1, 1])),
        (losses.TripletHardLoss(soft=True), LABELS),
        (losses.TripletSemiHardLoss(2.0, "angular"), LABELS),
        (losses.triplet_hard_loss, LABELS),
    ]
    x = keras.Input([4])
    model = keras.Model(x, [keras.layers.Dense(4, dtype="mixed_float16")(x) for _ in pairs])
    functions, targets = map(list, zip(*pairs, strict=True))
    model.compile("sgd", functions, jit_compile=True)
    first, *_, last = model.fit(X, targets, epochs=4, verbose=0).history["loss"]
    assert last < first
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for before, after, y in zip(functions, loaded.loss, targets, strict=True):
        assert before(y, X) == after(y, X)


@pytest.mark.parametrize("penalty", [None, keras.regularizers.L2(0.5)])
def test_the_default_focal_loss_trains_on_the_sum_and_reports_the_mean(penalty):
    dense = keras.layers.Dense(4, None, True, "zeros", "ones", bias_regularizer=penalty)
    model = keras.Sequential([keras.Input([4]), dense])
    model.compile(keras.optimizers.SGD(1.0), losses.SigmoidFocalCrossEntropy(True, None, None))
    p, is_penalised = 1 / (1 + np.exp(-1)), penalty is not None
    mean = -np.log(np.where(BITS, p, 1 - p)).sum(1).mean()
    np.testing.assert_allclose(model.train_on_batch(X, BITS), mean + 2 * is_penalised, 1e-6)
    np.testing.assert_allclose(dense.bias, 1 + (BITS - p).sum(0) - is_penalised, atol=1e-5)


def test_a_loss_of_ones_own_gets_the_focal_loss_of_each_example():
    focal, model = losses.SigmoidFocalCrossEntropy(), keras.Sequential([keras.layers.Identity()])
    model.compile(loss=lambda y, p: tf.reduce_max(focal(y, p)))
    loss = model.test_on_batch(np.float32([[0.5], [1]]), np.ones([2, 1]))
    assert loss == pytest.approx(np.log(2) / 16, 1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_loss_has_the_dtype_of_the_predictions_unless_it_is_given(dtype):
    distances = np.array([1 + 1e-10], dtype)
    loss = losses.ContrastiveLoss()([1], distances).numpy()
    assert (loss, loss.dtype) == (distances**2, dtype)
    assert losses.ContrastiveLoss(dtype="float32")([1], distances).dtype == tf.float32


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: losses.PinballLoss(50), "tau"),
        (lambda: losses.SigmoidFocalCrossEntropy(alpha=2), "alpha"),
        (lambda: losses.giou_loss(X[:, :3], X), "y_min"),
        (lambda: losses.triplet_hard_loss(BITS, X), "one label"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
