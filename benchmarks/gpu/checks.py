"""Usage: python -m benchmarks.gpu.checks NVRTC. Checks the CUDA kernels' values on a GPU."""

import sys
import traceback

import torch

from benchmarks.gpu.torch_memory import PoisonedTorchMemory
from tests.cuda.cases import CASES
from tests.cuda.kernels import Kernels

DRIVER = "libcuda.so.1"


def main(nvrtc: str) -> int:
    torch.zeros(1, device="cuda")  # Makes the GPU's context current.
    kernels, failed = Kernels(DRIVER, nvrtc, PoisonedTorchMemory()), 0
    for name, check in CASES.items():
        try:
            check(kernels)
        except Exception:
            print(f"FAILED: {name}\n{traceback.format_exc()}")
            failed += 1
    print(f"{len(CASES) - failed} passed, {failed} failed", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
