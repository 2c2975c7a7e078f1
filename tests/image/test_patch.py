"""`patch_tensorflow` and `unpatch_tensorflow`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.graphs import op_types
from tests.image.reference import identity_but
from tf_plugin import _native, image

ROW = tf.constant([10.0, 20, 30, 40], shape=[1, 1, 4, 1])
HALF_PIXEL = tf.constant([identity_but(t2=0.5)])
RIGHT, STOCK = [15, 25, 35, 25], [15, 25, 35, 10]  # With the wrap mode.
# Taken before any patch, as unmodified code would.
STOCK_OP = tf.raw_ops.ImageProjectiveTransformV3


def stock(x=ROW, t=HALF_PIXEL, fill=0.0, mode="WRAP"):
    size = tf.shape(x)[1:3]
    warped = STOCK_OP(
        images=x,
        transforms=t,
        output_shape=size,
        fill_value=fill,
        interpolation="BILINEAR",
        fill_mode=mode,
    )
    return warped[0, 0, :, 0]


def derivatives(x=ROW, t=HALF_PIXEL):
    fill = tf.constant(100.0)
    with tf.GradientTape() as tape:
        tape.watch([x, t, fill])
        output = stock(x, t, fill, "CONSTANT")
    return tape.gradient(output, [x, t, fill])


@pytest.fixture
def patched():
    image.patch_tensorflow()
    yield
    image.unpatch_tensorflow()


def test_is_safe_late_twice_and_to_undo():
    traced = tf.function(stock)
    dataset = tf.data.Dataset.from_tensors(ROW).map(stock)

    def results():
        return [result.numpy().tolist() for result in (stock(), traced(), next(iter(dataset)))]

    assert results() == [STOCK] * 3
    for _ in range(2):
        image.patch_tensorflow()
        image.patch_tensorflow()
        try:
            assert results() == [RIGHT] * 3
        finally:
            image.unpatch_tensorflow()
        assert results() == [STOCK] * 3
        image.unpatch_tensorflow()
    assert stock(fill=100.0, mode="CONSTANT")[3] == 70
    assert derivatives()[1] is None
    assert not keras.layers.RandomZoom(0.1).supports_jit
    assert tf.function(stock, jit_compile=True)().numpy().tolist() == STOCK
    with pytest.raises(ValueError, match="No pfor vectorization"):
        tf.vectorized_map(stock, tf.stack([ROW, ROW]), fallback_to_while_loop=False)


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function, tf.function(jit_compile=True)])
def test_gradients_are_exact(wrap):
    np.testing.assert_array_equal(wrap(stock)(ROW, HALF_PIXEL), RIGHT)
    by_image, by_transform, by_fill = wrap(derivatives)(ROW, HALF_PIXEL)
    np.testing.assert_array_equal(by_image[0, 0, :, 0], [0.5, 1, 1, 1])
    assert (by_transform[0, 2], by_fill) == (90, 0.5)


def test_a_tape_recorded_before_the_patch_keeps_the_stock_gradient():
    with tf.GradientTape() as tape:
        tape.watch(ROW)
        output = stock(t=[identity_but(t0=0.5)], mode="CONSTANT")
    image.patch_tensorflow()
    try:
        np.testing.assert_array_equal(tape.gradient(output, ROW)[0, 0, :, 0], [1, 1, 0, 0])
    finally:
        image.unpatch_tensorflow()


@pytest.mark.usefixtures("patched")
def test_vectorises():
    transforms = tf.constant([[identity_but(t2=0.0)], [identity_but(t2=1.0)]])
    row = tf.constant([1.0, 2, 3], shape=[1, 1, 3, 1])
    for warp in (
        lambda t: stock(row, t, mode="CONSTANT"),
        lambda t: image.transform(row, t)[0, 0, :, 0],
    ):
        actual = tf.vectorized_map(warp, transforms, fallback_to_while_loop=False)
        np.testing.assert_array_equal(actual, [[1, 2, 3], [2, 3, 0]])


@pytest.mark.usefixtures("patched")
def test_refuses_a_fill_that_would_wrap_around():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"fill_value .* uint8; got 300"):
        stock(tf.cast(ROW, tf.uint8), fill=300.0)
    assert stock(tf.cast(ROW, tf.uint8), fill=255.0, mode="CONSTANT")[3] == 147


def test_stands_aside_for_an_xla_kernel_of_tensorflows_own():
    _native.register_lowering("Square", lambda x: x)
    assert tf.function(tf.square, jit_compile=True)(tf.constant(3.0)) == 9


@pytest.mark.slow
def test_keras_augmentation_keeps_xla_and_trains():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    augment = [  # Made before the patch.
        layers.RandomRotation(0.02),
        layers.RandomPerspective(scale=0.05),
    ]
    # These differ from the rotation only in their matrices, so XLA is spared them.
    others = layers.RandomTranslation(0.05, 0.05), layers.RandomZoom(0.05), layers.RandomShear(0.05)
    x = np.random.default_rng(0).random((32, 1, 1, 1), np.float32) * np.ones((8, 8, 1), np.float32)
    image.patch_tensorflow()
    try:
        first = layers.Conv2D(2, 1)  # In front, so that gradients pass through the warps.
        model = keras.Sequential(
            [
                keras.Input([8, 8, 1]),
                first,
                *augment,
                layers.GlobalAveragePooling2D(),
                layers.Dense(1),
            ]
        )
        model.compile(keras.optimizers.Adam(0.05), "mse", jit_compile=True)
        before = first.get_weights()[0]
        losses = model.fit(x, x[:, 0, 0], epochs=40, verbose=0).history["loss"]
        for each in (model, *others):
            assert "ImageProjectiveTransformV3" in op_types(
                lambda x, f=each: f(x, training=True), x
            )
        small = keras.Sequential([keras.Input([8, 8, 1]), first, augment[0], *model.layers[-2:]])
        small.compile(keras.optimizers.SGD(0.01), "mse", jit_compile=True)
    finally:
        image.unpatch_tensorflow()
    assert model.jit_compile
    assert small.jit_compile
    # What XLA has compiled, and what it has yet to, then run the stock kernel.
    assert model.fit(x, x[:, 0, 0], verbose=0).history["loss"][0] < losses[0] / 10
    first_loss, second_loss = small.fit(x, x[:, 0, 0], epochs=2, verbose=0).history["loss"]
    assert second_loss < first_loss
    assert losses[-1] < losses[0] / 10
    assert (first.get_weights()[0] != before).all()


@pytest.mark.usefixtures("patched", "as_off_the_cpu")
def test_other_devices_cannot_compile_the_stock_op_once_the_patch_is_undone():
    image.unpatch_tensorflow()
    with pytest.raises(tf.errors.InvalidArgumentError, match="patch_tensorflow"):
        tf.function(lambda: stock(), jit_compile=True)()
