"""What warps become under XLA, inside `portable()` and in TFLite."""

import signal
import threading

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.graphs import op_types
from tests.image import reference
from tests.image.grids import in_turn
from tests.image.reference import IDENTITY, identity_but
from tf_plugin import image
from tf_plugin._native import lowering

IMAGES = tf.constant(np.random.default_rng(0).random((2, 6, 7, 3), np.float32))


def compiled(function, later, *inputs):
    """Returns the result and the HLO. With `later`, the function is first traced without XLA."""
    graph = (
        tf.function(function, autograph=False).get_concrete_function(*inputs) if later else function
    )
    outer = tf.function(lambda *x: graph(*x), jit_compile=True, autograph=False)
    return outer(*inputs), outer.experimental_get_compiler_ir(*inputs)(stage="hlo")


def shifted(dx, dy, interpolation, fill_mode="constant"):
    return reference.warp(IMAGES.numpy(), identity_but(t2=-dx, t5=-dy), interpolation, fill_mode)


@pytest.mark.parametrize(
    ("fill_mode", "later"),
    [
        ("constant", False),
        ("constant", True),
        ("nearest", True),
        ("reflect", False),
        ("wrap", True),
    ],
)
def test_a_constant_translation_has_no_gather(fill_mode, later):
    offsets = (2, -1), (0.25, -1.5)

    def translations(x):
        rows = [tf.constant(identity_but(t2=-dx, t5=-dy), tf.float32) for dx, dy in offsets]
        return [
            *(image.translate(x, offset, "bilinear", fill_mode) for offset in offsets),
            *(image.transform(x, row, "bilinear", fill_mode) for row in rows),
        ]

    results, hlo = compiled(translations, later, IMAGES)
    for result, offset in zip(results, offsets * 2, strict=True):
        reference.assert_matches(result, shifted(*offset, "bilinear", fill_mode), 1e-6)
    assert " gather(" not in hlo
    assert " custom-call(" not in hlo
    assert " slice(" in hlo
    assert fill_mode != "constant" or " pad(" in hlo


@pytest.mark.parametrize("later", [False, True])
def test_off_the_cpu_a_rotation_does_gather(later, as_off_the_cpu):
    assert " gather(" in compiled(lambda x: image.rotate(x, 0.3), later, IMAGES)[1]


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_one_run_time_offset_is_a_dynamic_slice(interpolation):
    offset = tf.constant([1.25, -2.0])
    result, hlo = compiled(lambda x, d: image.translate(x, d, interpolation), False, IMAGES, offset)
    reference.assert_matches(result, shifted(1.25, -2, interpolation), 1e-6)
    assert " dynamic-slice(" in hlo
    assert " gather(" not in hlo


@pytest.mark.parametrize(
    ("fill_mode", "interpolation"),
    in_turn(zip([*reference.SCIPY_MODES, "constant"]), ["nearest", "bilinear", "bicubic"]),
)
def test_run_time_offsets_near_and_far(interpolation, fill_mode):
    translate = tf.function(
        lambda x, d: image.translate(x, d, interpolation, fill_mode),
        jit_compile=True,
        autograph=False,
    )
    for offset in [(2, -1), (0.25, 3), (-1.75, 0.375), (-7.25, 6.75), (40.25, -23), (-3e5, 1e6)]:
        actual = translate(IMAGES, tf.constant(offset, tf.float32))
        reference.assert_matches(actual, shifted(*offset, interpolation, fill_mode), 1e-6)
    np.testing.assert_array_equal(translate(IMAGES, tf.constant([np.nan, 0])), 0 * IMAGES)


def test_run_time_offsets_vectorise_under_xla():
    @tf.function(jit_compile=True, autograph=False)
    def translate(offsets):
        return tf.vectorized_map(lambda d: image.translate(IMAGES, d, "bilinear"), offsets, False)

    first, second = translate(tf.constant([[1.5, 0], [-2, 3]]))
    reference.assert_matches(first, shifted(1.5, 0, "bilinear"), 1e-6)
    reference.assert_matches(second, shifted(-2, 3, "bilinear"), 1e-6)


def test_a_run_time_offset_has_gradients_under_xla():
    @tf.function(jit_compile=True, autograph=False)
    def run(row, offset):
        with tf.GradientTape() as tape:
            tape.watch([row, offset])
            output = image.translate(row, offset, "bilinear")
        return output, *tape.gradient(output, [row, offset])

    output, by_row, by_offset = run(tf.constant([[10.0, 20, 30, 40]]), tf.constant([-0.5, 0]))
    np.testing.assert_array_equal(output, [[15, 25, 35, 20]])
    np.testing.assert_array_equal(by_row, [[0.5, 1, 1, 1]])
    np.testing.assert_array_equal(by_offset, [10, 95])


def test_a_saved_model_compiles_and_differentiates(tmp_path):
    module = tf.Module()
    signature = [tf.TensorSpec([None, None]), tf.TensorSpec([8])]
    module.warp = tf.function(
        lambda x, t: image.transform(x, t, "bilinear"), input_signature=signature
    )
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)

    @tf.function(jit_compile=True, autograph=False)
    def run(x, t):
        with tf.GradientTape() as tape:
            tape.watch(t)
            y = loaded.warp(x, t)
        return y, tape.gradient(y, t)

    y, slope = run(tf.constant([[10.0, 20, 30, 40]]), tf.constant(identity_but(t2=0.5)))
    assert (y.numpy().tolist(), slope[2]) == ([[15, 25, 35, 20]], -10)


@pytest.mark.parametrize("later", [False, True])
def test_a_wrong_count_seen_only_by_xla_is_named(later):
    signature = [tf.TensorSpec([None, 8])]
    inner = tf.function(lambda t: image.transform(IMAGES, t), input_signature=signature)
    graph = inner.get_concrete_function() if later else inner
    with pytest.raises(tf.errors.InvalidArgumentError, match="transforms"):
        tf.function(lambda t: graph(t), signature, jit_compile=True)(np.float32([IDENTITY] * 3))


@pytest.mark.parametrize("shape", [[None, 6, 7, 3], [None] * 4])
def test_a_portable_constant_translation_is_pad_and_slice(shape):
    function = tf.function(lambda x: image.translate(x, [2, -1]), [tf.TensorSpec(shape)])
    with tf_plugin.portable():
        types = set(op_types(function))
    assert {"Pad", "Slice"} <= types
    assert not types & {"GatherV2", "ProjectiveWarp"}
    reference.assert_matches(function(IMAGES), shifted(2, -1, "nearest"), 0)


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_warps_run_as_tflite_built_ins():
    transforms = reference.random_transforms(np.random.default_rng(0), 2, 6)
    options = [
        ("nearest", "reflect"),
        ("bilinear", "constant"),
        ("bilinear", "wrap"),
        ("bicubic", "mirror"),
    ]
    flow = np.full((2, 6, 7, 2), 0.25, np.float32)

    @tf.function(
        input_signature=[tf.TensorSpec(IMAGES.shape), tf.TensorSpec([2, 8])], autograph=False
    )
    def warps(x, t):
        as_bytes = image.transform(tf.cast(x * 255, tf.uint8), t, "bilinear")
        return tf.stack(
            [
                *(image.transform(x, t, *option) for option in options),
                image.rotate(x, t[:, 1], "bilinear", "nearest"),
                image.translate(x, [2, -1]),
                image.translate(x, t[0, 1:3], "bilinear", "reflect"),
                image.dense_image_warp(x, flow),
                tf.cast(as_bytes, tf.float32) / 255,
            ]
        )

    with tf_plugin.portable():
        graph = warps.get_concrete_function()
    model = tf.lite.Interpreter(
        model_content=tf.lite.TFLiteConverter.from_concrete_functions([graph], warps).convert()
    )
    names = {detail["op_name"] for detail in model._get_ops_details()}
    assert all(name.isupper() for name in names), "custom and Flex ops have mixed case"
    model.allocate_tensors()
    for detail in model.get_input_details():
        model.set_tensor(
            detail["index"], np.float32({"x": IMAGES, "t": transforms}[detail["name"]])
        )
    model.invoke()
    x, turns = IMAGES.numpy(), [reference.rotation(angle, 6, 7) for angle in transforms[:, 1]]
    expected = [
        *(reference.warp(x, transforms, *option) for option in options),
        reference.warp(x, turns, "bilinear", "nearest"),
        shifted(2, -1, "nearest"),
        shifted(*transforms[0, 1:3], "bilinear", "reflect"),
        shifted(0.25, 0.25, "bilinear", "nearest"),
    ]
    *floats, as_bytes = model.get_tensor(model.get_output_details()[0]["index"])
    for actual, wanted in zip(floats, expected, strict=True):
        reference.assert_matches(actual, wanted, 1e-5)
    reference.assert_matches(as_bytes, expected[1], 2.01 / 255)


@pytest.mark.usefixtures("as_off_the_cpu")
def test_ctrl_c_while_xla_traces_is_a_keyboard_interrupt_and_the_function_still_works(
    monkeypatch, request
):
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    trace = lowering._trace

    def interrupted(node):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return trace(node)

    row = tf.constant([1.0, 2, 3], shape=[1, 1, 3, 1])
    native = tf.function(lambda x: image.transform(x, [1, 0, 1, 0, 1, 0, 0, 0]))
    graph = native.get_concrete_function(row)
    compiled = tf.function(lambda x: graph(x), jit_compile=True)
    monkeypatch.setattr(lowering, "_trace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compiled(row)
    monkeypatch.setattr(lowering, "_trace", trace)
    assert compiled(row).numpy().ravel().tolist() == [2, 3, 0]
