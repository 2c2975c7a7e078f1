"""A pSGLD step on ResNet-50's weights, beside a copy of as many bytes."""

from typing import Any

import numpy as np
import torch

from benchmarks.gpu import portable, timing, workloads
from benchmarks.gpu.workloads import SAMPLER_SETTINGS
from tests.optimizers import reference


def _assert_right(found: list[Any], weights: list[Any], gradients: list[Any]) -> None:
    for i in (0, 1, len(found) // 2, len(found) - 2, len(found) - 1):
        start, gradient = weights[i].cpu().numpy(), gradients[i].cpu().numpy()
        expected = reference.psgld(start, [gradient], variable=i, **SAMPLER_SETTINGS)
        np.testing.assert_allclose(found[i], expected, rtol=0, atol=1e-6)


def contenders(kernels: Any, scale: int) -> list[timing.Contender]:
    sizes = [scale * size for size in workloads.resnet50_sizes()]
    start, gradients = ([torch.rand(n, device="cuda") + 0.1 for n in sizes] for _ in range(2))
    weights, slots = [x.clone() for x in start], [torch.zeros_like(x) for x in start]

    def ours(step: int) -> None:
        ids = range(len(sizes))
        kernels.step("PSGLD", weights, slots, gradients, ids, step=step, **SAMPLER_SETTINGS)

    ours(0)
    _assert_right([x.cpu().numpy() for x in weights], start, gradients)
    # A step reads three numbers for each weight and writes two.
    source = torch.rand(5 * sum(sizes) // 2, device="cuda")
    destination = torch.empty_like(source)
    found = [
        timing.replayed("CUDA kernel", lambda i: ours(i + 1)),
        timing.replayed("A copy of as many bytes", lambda _: destination.copy_(source), 0.75),
    ]
    if scale == 1:
        step, zeros = torch.zeros((), dtype=torch.int64), [torch.zeros_like(x) for x in start]
        exported = portable.Program("psgld", [[step, *start, *zeros, *gradients]])
        _assert_right(exported.results(), start, gradients)
        found.append(exported.contender())
    return found
