"""A bilinear rotation of float32 images, beside PyTorch in its own layout."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.gpu import portable, timing, workloads
from benchmarks.gpu.workloads import CHANNELS, SIDE

_SAMPLING = "bilinear", "constant"
# From PyTorch's coordinates, which span -1 to 1 from edge to edge.
_TO_PIXELS = np.array([[SIDE / 2, 0, (SIDE - 1) / 2], [0, SIDE / 2, (SIDE - 1) / 2], [0, 0, 1]])


def _as_theta(transforms: Any) -> Any:
    matrices = np.append(transforms, np.ones((len(transforms), 1)), 1).reshape(-1, 3, 3)
    return (np.linalg.inv(_TO_PIXELS) @ matrices @ _TO_PIXELS)[:, :2].astype(np.float32)


def _as_transform_gradient(of_theta: Any) -> Any:
    """That of the six affine entries."""
    padded = np.pad(of_theta.cpu().numpy(), [(0, 0), (0, 1), (0, 0)])
    return (np.linalg.inv(_TO_PIXELS).T @ padded @ _TO_PIXELS.T)[:, :2].reshape(-1, 6)


def _grid(images: Any, theta: Any) -> Any:
    return functional.affine_grid(theta, list(images.shape), align_corners=False)


def _sample(images: Any, grid: Any) -> Any:
    return functional.grid_sample(images, grid, align_corners=False)


def _rotate(images: Any, theta: Any) -> Any:
    return _sample(images, _grid(images, theta))


def _assert_agree(found: Sequence[Any], ours: Sequence[Any]) -> None:
    """Coordinates differ by rounding, and the slope of random pixels jumps between neighbours."""
    for theirs, own, tolerance in zip(found, ours, (1e-4, 1e-4, 3e-2), strict=False):
        own = own.cpu().numpy()[..., : theirs.shape[-1]]
        error = np.linalg.norm(theirs - own) / np.linalg.norm(own)
        if not error < tolerance:
            raise AssertionError(f"The contenders' results differ by {error:.2g}")


def contenders(kernels: Any, batch: int, backward: bool) -> list[timing.Contender]:
    shape = timing.INPUT_SETS, batch, SIDE, SIDE, CHANNELS
    images, upstream = torch.rand(shape, device="cuda"), torch.randn(shape, device="cuda")
    planar, planar_upstream = (x.movedim(-1, 2).contiguous() for x in (images, upstream))
    rotations, fill = workloads.rotations(batch), torch.zeros((), device="cuda")
    transforms, theta = (torch.tensor(x, device="cuda") for x in (rotations, _as_theta(rotations)))

    def ours(i: int) -> list[Any]:
        operands = images[i], transforms, fill
        results = [kernels.warp(*operands, (SIDE, SIDE), *_SAMPLING)]
        for target in ("images", "positions") if backward else ():
            results.append(kernels.gradient(target, *operands, upstream[i], *_SAMPLING))
        return results

    def peer(function: Callable[..., Any], positions: Any) -> Callable[[int], list[Any]]:
        def call(i: int) -> list[Any]:
            inputs = [x.detach().requires_grad_(backward) for x in (planar[i], positions)]
            output = function(*inputs)
            gradients = torch.autograd.grad(output, inputs, planar_upstream[i]) if backward else ()
            return [output.detach(), *gradients]

        return call

    plain, compiled = peer(_rotate, theta), peer(torch.compile(_rotate, dynamic=False), theta)
    for call in (plain, compiled):
        results = call(0)
        found = [x.movedim(1, -1).cpu().numpy() for x in results[:2]]
        _assert_agree([*found, *map(_as_transform_gradient, results[2:])], ours(0))
    exported = portable.Program(
        f"rotate_{'backward_' * backward}{batch}",
        [[x, transforms, g][: 2 + backward] for x, g in zip(images, upstream, strict=True)],
    )
    _assert_agree(exported.results(), ours(0))
    return [
        timing.replayed("CUDA kernels", ours),
        timing.replayed("PyTorch: affine_grid and grid_sample", plain, target=1.5),
        timing.replayed("PyTorch: the same under torch.compile", compiled),
        timing.replayed(
            "PyTorch: grid_sample on a ready grid", peer(_sample, _grid(planar[0], theta))
        ),
        exported.contender(),
    ]
