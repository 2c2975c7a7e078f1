"""`c_op` on functions that take plain pointers, sizes, lists and strings, and return messages."""

import ctypes
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tests.elementwise.libraries import build
from tests.processes import ROOT
from tf_plugin import gradients
from tf_plugin.extend import c_op

SOURCE = Path(__file__).with_name("library.c")
X = np.float32([[0.5, -1, 2], [3, 0.25, -2]])
IMAGE = np.random.default_rng(0).random((12, 16, 2), np.float32)
BOXES = np.float32([[1.1, 2.1, 8.1, 9.1], [3.1, -1.4, 10.1, 12.6]])
ECHO = (
    "echo(x.ndim, x.shape[0], scale, x.shape[-1], x.size, int32 narrow, wide.data, wide[0], "
    "1, 2, -3, reals[1], uint8 x.data, out.shape[0], out.data)"
)
ECHOED = {"scale": 4.0, "narrow": (5, 6), "wide": [7, 2**40], "reals": (0, 9.0), "unpassed": 14}


@pytest.fixture(scope="module")
def roi_align():
    given = (
        "image.data, image.shape[0], image.shape[1], image.shape[2], "
        "boxes.data, boxes.shape[0], size[0], size[1], mode"
    )
    return c_op(
        "library>roi_align",
        ROOT / "examples/roi_align.c",
        f"roi_align({given}, out.data)",
        f"roi_align_backward({given}, upstream.data, out_image.data, out_boxes.data)",
        lambda image, boxes, size, mode: [boxes[0], *size, image[-1]],
        attributes={"size": (7, 7), "mode": "mean"},
    )


@pytest.fixture(scope="module")
def polynomial():
    call = "polynomial(x.data, terms, terms.shape[0], sign, out, n)"
    attributes = {"terms": [1.0, 0], "sign": "plus"}
    return c_op("library>polynomial", SOURCE, call, attributes=attributes)


def echo(call=ECHO, dtype=tf.int64):
    def shape(x, unpassed, **_):
        return tf.TensorSpec([unpassed], dtype)

    return c_op("library>echo", SOURCE, call, shape=shape, attributes=ECHOED)


def pooled_by_scipy(size, reduce):
    def pooled(box, plane):
        edges = zip(box[:2], box[2:], size, strict=True)
        axes = [np.linspace(start, end, 4 * n + 1)[1::2] for start, end, n in edges]
        points = np.meshgrid(*axes, indexing="ij")
        samples = ndimage.map_coordinates(plane, points, order=1, mode="nearest")
        return reduce(samples.reshape(size[0], 2, size[1], 2), (1, 3))

    planes = IMAGE.transpose(2, 0, 1)
    return np.array([np.stack([pooled(box, plane) for plane in planes], -1) for box in BOXES])


def test_roi_align_agrees_with_scipy_and_passes_the_check(roi_align):
    np.testing.assert_allclose(roi_align(IMAGE, BOXES), pooled_by_scipy((7, 7), np.mean), atol=1e-5)
    assert {row.verdict for row in gradients.check(roi_align, IMAGE, BOXES).rows} == {"ok"}
    largest = roi_align.bind(size=[2, 3], mode="max")
    specs = tf.TensorSpec([None, None, 2]), tf.TensorSpec([None, 4])
    traced = tf.function(lambda *x: largest(*x)).get_concrete_function(*specs)
    assert traced.output_shapes == (None, 2, 3, 2)
    np.testing.assert_allclose(traced(IMAGE, BOXES), pooled_by_scipy((2, 3), np.max), atol=1e-5)
    assert roi_align(IMAGE, BOXES[:0]).shape == (0, 7, 7, 2)


def test_lists_and_strings_are_saved_with_a_model(polynomial, tmp_path):
    layer = polynomial.layer(terms=(2, 0, 1), sign="minus")
    keras.Sequential([keras.Input([3]), layer]).save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(X), -2 * X**2 - 1)


def test_one_elementwise_call_gives_every_gradient():
    library = ctypes.CDLL(build(SOURCE, "-Wno-unused"))
    backward = "muladd_backward(a, b, upstream, out_c, out_b, out_a, n)"
    muladd = c_op("library>muladd", library, "muladd(a, b, *c, out, n)", backward)
    inputs = [tf.constant(x) for x in (X, X[0], 3.0)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = muladd(*inputs)
    actual = tape.gradient(y, inputs, tf.constant(X))
    for gradient, expected in zip(actual, [X * X[0], (X * X).sum(0), X.sum()], strict=True):
        np.testing.assert_allclose(gradient, expected, strict=True)
    assert ctypes.c_long.in_dll(library, "backward_calls").value == 1
    with tf.autodiff.ForwardAccumulator(inputs, inputs) as accumulator:
        y = muladd(*inputs)
    np.testing.assert_allclose(accumulator.jvp(y), 2 * X * X[0] + 3)
    long = tf.range(5000.0)
    with tf.GradientTape() as tape:
        tape.watch([long, twice := 2 * long])
        y = muladd(long, twice, 0.0)
    np.testing.assert_array_equal(tape.gradient(y, twice), long)
    gradients.check(muladd, *inputs, skip=["SavedModel"])


@pytest.mark.parametrize("jit_compile", [None, True])
def test_an_elementwise_op_takes_a_list_and_a_string_and_gives_a_message(polynomial, jit_compile):
    def run(**attributes):
        bound = polynomial.bind(**attributes)
        return (tf.function(lambda x: bound(x), jit_compile=True) if jit_compile else bound)(X)

    np.testing.assert_allclose(run(terms=[1, 2, 3, 4, 5]), np.polyval([1, 2, 3, 4, 5], X))
    np.testing.assert_array_equal(run(terms=[]), np.zeros_like(X))
    with pytest.raises(tf.errors.InternalError, match="'library>polynomial' failed: ± is no sign"):
        run(sign="±")


def test_a_built_library_gives_a_message_if_the_call_says_so():
    op = c_op("library>built", build(SOURCE, "-Wno-unused"), "const char *latin1(x, out, n)")
    with pytest.raises(tf.errors.InternalError, match=r"latin1 .* failed: caf\? "):
        op(X)


def test_every_kind_of_argument_arrives():
    op, x = echo(), np.arange(10, 34, dtype=np.uint8).reshape(2, 3, 4)
    assert op(x).numpy().tolist() == [3, 2, 4, 4, 24, 6, 2**40, 7, 1, 2, -3, 9, 11, 14]
    assert op(x, narrow=np.int8([0, -8]), unpassed=15).numpy()[[5, 13]].tolist() == [-8, 15]


@pytest.mark.parametrize(
    ("shape", "attributes", "error", "message"),
    [
        ([], {}, tf.errors.InvalidArgumentError, r"argument 2 of echo .* the shape \[\] lacks"),
        ([40000], {}, tf.errors.InvalidArgumentError, "is 40000, .* holds at most 32767"),
        ([2], {"narrow": [1]}, ValueError, "`narrow` .* must be of length 2"),
        ([2], {"reals": [1, 2, 3]}, ValueError, "`reals` .* must be of length 2"),
        ([2], {"narrow": [1, 2**31]}, ValueError, "must be from -2147483648 to 2147483647"),
        ([2], {"wide": [300, 0]}, ValueError, "to fit its parameter in C; got 300"),
        ([2], {"narrow": 7}, TypeError, "must be a list of integers"),
        ([2], {"narrow": [1, 2.5]}, TypeError, "must be a list of integers"),
        ([2], {"scale": [1.0]}, TypeError, "must be a number"),
    ],
)
def test_what_the_function_could_not_take_is_refused(shape, attributes, error, message):
    with pytest.raises(error, match=message):
        echo()(np.zeros(shape, np.uint8), **attributes)


def test_a_bad_string_is_refused(polynomial):
    with pytest.raises(TypeError, match="must be a string"):
        polynomial(X, sign=1)
    with pytest.raises(ValueError, match="without NUL"):
        polynomial(X, sign="plus\0")
    with pytest.raises(ValueError, match="ends in NUL and has no size"):
        c_op("library>bad", SOURCE, "f(x, sign, sign.size, out, n)", attributes={"sign": "plus"})


def test_a_gradient_that_is_named_twice_is_refused():
    backward = "muladd_backward(a, b, upstream, out_c, out_a, out_a, n)"
    with pytest.raises(ValueError, match="passes `out_a` twice"):
        c_op("library>bad", SOURCE, "muladd(a, b, *c, out, n)", backward)


def test_an_output_must_have_the_type_that_its_parameter_points_to():
    with pytest.raises(ValueError, match="`out0` as int32, but its parameter points to int64"):
        echo(dtype=tf.int32)(np.zeros(2, np.uint8))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("int32 narrow", "narrow", "`narrow` as int64, but its parameter points to int32"),
        ("int32 narrow", "float32 narrow", "cannot be float32"),
        ("uint8 x.data", "x.data", "`x` as float32, but its parameter points to int8"),
        ("out.data", "out", "Add `.data` to it"),
        ("out.data", "out.size", "does not pass `out`"),
        ("x.size", "x.data", "argument 5 is passed as a pointer"),
        ("x.size", "x.strides", "must end in `.data`"),
        ("scale", "x.size", "argument 3 is passed as an integer"),
        ("scale", "scale.data", "passed by value"),
        ("scale", "float64 scale", "passed as a real number of the function's dtype"),
        ("reals[1]", "int32 reals[1]", "passed as a real number"),
        ("wide[0]", "float32 wide[0]", "passed as an integer, so it takes no dtype"),
        ("wide[0]", "wide[2]", "not an item of a list"),
        ("wide[0]", "x[0]", "not an item of a list"),
        ("echo", "const char* echo", "returns no message"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        echo(ECHO.replace(old, new))


def test_sizes_need_a_shape_function():
    with pytest.raises(ValueError, match="need a `shape` function"):
        c_op("library>bad", SOURCE, "scribble(x, x.size, out)")


def test_a_function_that_writes_through_a_plain_pointer_gets_a_copy():
    op = c_op("library>scribble", SOURCE, "scribble(x.data, x.size, out.data)", shape=lambda x: x)
    x = tf.Variable(X)
    np.testing.assert_array_equal(op(x), 2 * X)
    np.testing.assert_array_equal(x, X)
