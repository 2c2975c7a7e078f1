"""float16 and bfloat16 are computed in float32, with their casts inside the region."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.elementwise import engines
from tests.elementwise.test_generated_code import assert_same_bits
from tests.elementwise.test_operations import value_and_gradients
from tests.graphs import op_types
from tf_plugin.elementwise import fuse

pytestmark = pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=["f16", "bf16"])


@pytest.mark.kernel
def test_every_number_is_widened_and_every_tie_is_narrowed_as_in_numpy(dtype):
    narrow = np.arange(1 << 16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    wide = narrow.astype(np.float32)
    for result in engines.run_both("region 2\ninput\noutput 0\n", [narrow], [tf.float32]):
        assert_same_bits(result, [wide])

    with np.errstate(all="ignore"):
        ties = np.append((wide[1:] + wide[:-1].astype(float)) / 2, 65520).astype(np.float32)
        x = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e9]])
        x = x[~(np.abs(x) < 1e-37)].astype(np.float32)  # TensorFlow flushes smaller numbers.
        expected = x.astype(dtype.as_numpy_dtype)
    text = f"region 2\ninput\nto_{dtype.name} 0\noutput 0 1\n"
    for results in engines.run_both(text, [x], [dtype, tf.float32]):
        assert_same_bits(results, [expected, expected])


def test_results_and_gradients_are_those_of_float32_rounded_once(dtype):
    def function(x, scale):
        return tf.reduce_sum(tf.tanh(x * scale) * x, -1)

    rng = np.random.default_rng(0)
    inputs = [tf.cast(rng.normal(size=shape), dtype) for shape in ((300, 70), (70,))]
    expected = value_and_gradients(function, [tf.cast(x, tf.float64) for x in inputs])
    for ours, theirs in zip(value_and_gradients(fuse(function), inputs), expected, strict=True):
        assert ours.dtype == dtype
        half_a_place = 2.0 ** (-11 if dtype == tf.float16 else -8)
        np.testing.assert_allclose(np.float64(ours), theirs, rtol=half_a_place, atol=1e-4)


def test_a_cast_down_and_up_still_rounds(dtype):
    fused = fuse(lambda x: tf.cast(tf.cast(x, dtype), tf.float32) - 1)
    assert fused(tf.constant([1.0001, 1.5])).numpy().tolist() == [0, 0.5]
    assert "Cast" not in op_types(fused, tf.ones(2))


@pytest.mark.slow
def test_a_mixed_precision_model_trains_as_the_plain_one(dtype):
    def trained(wrap):
        keras.utils.set_random_seed(0)
        options = {"dtype": f"mixed_{dtype.name}"}
        model = keras.Sequential(
            [
                keras.Input((6,)),
                keras.layers.Dense(16, "gelu", **options),
                keras.layers.LayerNormalization(**options),
                keras.layers.Dense(1, dtype="float32"),
            ]
        )
        model = wrap(model)
        model.compile(keras.optimizers.SGD(0.02), "mse", run_eagerly=wrap is not fuse)
        x = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
        return model, model.fit(x, x[:, :1], epochs=3, shuffle=False, verbose=0).history["loss"]

    (fused, losses), (_, expected) = trained(fuse), trained(lambda model: model)
    np.testing.assert_allclose(losses, expected, rtol=0.03)
    inside = {row.op for row in fused.explain().rows if row.region == 1}
    assert inside >= {"Cast", "add", "reduce_mean", "rsqrt"}
