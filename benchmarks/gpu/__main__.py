"""Checks the CUDA kernels against NumPy and SciPy, then times them beside PyTorch and XLA."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import torch

from benchmarks.gpu import checks, portable, sampler, timing, warp, workloads
from benchmarks.gpu.torch_memory import TorchMemory
from tests.cuda.kernels import Kernels


def _passes_checks(nvrtc: str, tool: str | None) -> bool:
    command = [sys.executable, "-m", checks.__name__, nvrtc]
    if tool:
        options = "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=TfPluginKernel"
        command = ["compute-sanitizer", *options, *command]
    # With an allocation for each array, a sanitizer sees where each one ends.
    environment = {**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    print(f"Checks{f' under {tool}' if tool else ''}:\n{done.stdout}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--nvrtc", help="the path of NVRTC's library (default: PyTorch's)")
    parser.add_argument(
        "--sanitize", action="store_true", help="also check under compute-sanitizer"
    )
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX shares the GPU with PyTorch.
    if not torch.cuda.is_available() or jax.default_backend() != "gpu":
        parser.error("it needs an NVIDIA GPU, and builds of PyTorch and JAX that can use it")
    nvrtc = arguments.nvrtc or f"libnvrtc.so.{str(torch.version.cuda).partition('.')[0]}"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, JAX {jax.__version__}")

    tools = [None, "memcheck", "synccheck"] if arguments.sanitize else [None]
    names = [path.name.partition(".")[0] for path in workloads.EXPORTED.iterdir()]
    with ThreadPoolExecutor() as pool:  # XLA compiles meanwhile, which takes about as long.
        passed = pool.map(lambda tool: _passes_checks(nvrtc, tool), tools)
        list(pool.map(portable.compiled, names))
    if not all(passed):
        return 1

    print("A ratio is the peer's time over ours.")
    kernels, missed = Kernels(checks.DRIVER, nvrtc, TorchMemory()), 0
    for batch in workloads.BATCHES:
        for backward in (False, True):
            name = f"Rotation of {batch} images, forward{' and backward' * backward}"
            missed += timing.report(name, warp.contenders(kernels, batch, backward))
    for scale in (1, 10):
        name = f"pSGLD on {scale} x ResNet-50's weights"
        missed += timing.report(name, sampler.contenders(kernels, scale))
    print(f"\n{missed} targets missed")
    return 1 if missed else 0


sys.exit(main())
