"""The CUDA kernels compile with NVRTC, and their code gives the right values on the host."""

import ctypes

import numpy as np
import pytest

from tests.cuda.cases import CASES
from tests.cuda.emulator import emulator, real_nvrtc
from tests.cuda.kernels import CudaError, HostMemory, Kernels, call


@pytest.fixture(scope="module")
def kernels():
    return Kernels(emulator().path, emulator().path, HostMemory())


@pytest.mark.parametrize("check", CASES.values(), ids=CASES)
@pytest.mark.slow
def test_case(check, kernels):
    check(kernels)


@pytest.mark.parametrize(("count", "launches"), [(1, 1), (800, 1), (801, 2)])
def test_many_variables_share_a_launch(kernels, count, launches):
    lists = [list(np.ones((count, 3), np.float32)) for _ in range(3)]
    emulator().take_launch_count()
    kernels.step("PSGLD", *lists, range(count), learning_rate=0.1, data_size=1)
    assert emulator().take_launch_count() == launches


def compiled(capability, kernel="SamplerKernel<Sampler(1), __half, 800>"):
    start = ctypes.create_string_buffer(400)
    call("Compile", real_nvrtc(), "sampler-device.h", kernel, capability, start, len(start))
    return start.raw


@pytest.mark.parametrize("capability", [70, 75, 86, 90])
def test_a_known_gpu_gets_machine_code(capability):
    assert compiled(capability).startswith(b"\x7fELF")


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    assert b".target sm_" in compiled(990)


def test_failures_name_their_cause():
    with pytest.raises(CudaError, match=r"compute capability 7\.0; this GPU has 6\.1"):
        compiled(61)
    with pytest.raises(CudaError, match=r"(?s)could not compile Missing.*undefined"):
        compiled(90, "Missing")
    with pytest.raises(CudaError, match=r"libabsent\.so"):
        Kernels("libabsent.so", real_nvrtc(), HostMemory())
