"""A machine with an accelerator, and opting in to the CUDA kernels."""

import ctypes.util
import lzma
import re
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.gpu import export, workloads
from tests.cuda.emulator import real_nvrtc
from tests.devices.launch import needs_stand_in, run_on_stand_in
from tests.graphs import op_types
from tests.processes import run_python
from tf_plugin import _native, image, trees

CONTRACT = "tests/contract/on_accelerator.py"


@pytest.mark.slow(first=True)
@needs_stand_in
def test_placement():
    run_on_stand_in("tests/devices/placement.py", CONTRACT)


@pytest.mark.slow(first=True)
@needs_stand_in
def test_opted_in():
    run_on_stand_in("tests/devices/opted_in.py", CONTRACT, with_cuda_kernels=True)


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
@pytest.mark.slow
def test_opting_in_without_a_driver_is_an_error():
    result = run_python("-c", "import tf_plugin", succeeds=False, TF_PLUGIN_CUDA="1")
    assert re.search(
        r"Cannot load the CUDA kernels: libcuda\.so\.1.*NVIDIA's driver", result.stderr
    )


def test_the_switch_takes_only_0_and_1(monkeypatch):
    monkeypatch.setenv("TF_PLUGIN_CUDA", "yes")
    with pytest.raises(ImportError, match="must be 0 or 1; got 'yes'"):
        _native.cuda.opted_in()


def test_nvrtc_is_found_where_pip_puts_it():
    assert _native.cuda._find_nvrtc() == real_nvrtc()


def test_the_geometry_has_no_product_that_a_gpu_takes_in_tf32():
    augment = image.RandomWarp(rotation=0.3)

    def geometry(photos, theta, points):
        moved = augment({"images": photos, "keypoints": points})
        fitted = image.transforms_from_points(points, moved["keypoints"])
        composed = image.compose_transforms([fitted, image.invert_transforms(fitted)])
        warped, _ = image.sparse_image_warp(image.transform(photos, composed), points, points + 1)
        return image.SpatialTransformer()([warped, theta])

    specs = map(tf.TensorSpec, [(2, 9, 9, 1), (2, 6), (2, 4, 2)])
    graph = tf.function(geometry).get_concrete_function(*specs).graph
    products = [op for op in graph.get_operations() if re.search("MatMul|Einsum|Conv", op.type)]
    assert {op.outputs[0].dtype for op in products} == {tf.float64}


def test_strings_under_xla_are_refused_with_the_cure():
    vocabulary = trees.Vocabulary(["a"])
    with pytest.raises(ValueError, match=r"XLA cannot take strings.*jit_compile=False"):
        op_types(tf.function(lambda x: vocabulary(x), jit_compile=True), np.array(["a"]))


@pytest.mark.skipif(not tf.__version__.startswith("2.22."), reason="they were exported by 2.22")
def test_the_exported_warp_is_todays_portable_form():
    def operations(text):
        return Counter(re.findall(r"stablehlo\.\w+", text))

    name = "rotate_backward_32"
    stored = lzma.decompress(workloads.exported_path(name).read_bytes()).decode()
    fresh = export.stablehlo(*export.programs()[name])
    assert operations(stored) == operations(fresh), "run `python -m benchmarks.gpu.export`"
