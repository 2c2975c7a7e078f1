"""The choice between native and portable forms, and the private names behind it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import tf_plugin
from tests.graphs import op_types
from tf_plugin import _native
from tf_plugin._tf import graphs


def test_portable_nests_is_local_to_the_thread_and_ends_on_an_exception():
    def fail_inside():
        with tf_plugin.portable():
            with tf_plugin.portable():
                pass
            with ThreadPoolExecutor(1) as pool:
                raise KeyError(
                    _native.use_native("Resample"),
                    pool.submit(_native.use_native, "Resample").result(),
                )

    with pytest.raises(KeyError) as raised:
        fail_inside()
    assert raised.value.args == (False, True)
    assert _native.use_native("Resample")


@pytest.mark.parametrize(
    ("device", "native"),
    [("", True), ("/job:a", True), ("CPU:0", True), ("GPU:0", False), ("TPU:0", False)],
)
def test_the_device_scope_decides(device, native):
    def rotate(x):
        with tf.device(device):
            return tf_plugin.image.rotate(x, 1.0)

    assert ("ProjectiveWarp" in op_types(rotate, tf.TensorSpec([3, 3]))) == native


def test_sees_the_eager_device_scope():
    with tf.device("CPU:0"):
        assert _native.scope_device().endswith("CPU:0")
    assert _native.scope_device() == ""


@pytest.mark.parametrize("jit_compile", [False, True])
def test_sees_xla_through_nested_functions_and_control_flow(jit_compile):
    inner = tf.function(lambda: tf.constant(graphs.tracing_for_xla()))
    outer = tf.function(lambda x: tf.cond(x, inner, inner), jit_compile=jit_compile)
    assert outer(tf.constant(True)) == jit_compile
    assert not graphs.tracing_for_xla()
