"""Gives the kernels PyTorch's GPU memory and stream, as `HostMemory` gives them the host's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch


class TorchMemory:
    def stream(self) -> int:
        return torch.cuda.current_stream().cuda_stream

    def upload(self, array: Any) -> Any:
        # Through bytes, since PyTorch does not take NumPy's bfloat16.
        tensor = self.empty(array.shape, array.dtype.name)
        if array.size:
            data = torch.from_numpy(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
            _bytes_of(tensor).copy_(data)
        return tensor

    def download(self, tensor: Any) -> Any:
        array = np.empty(tuple(tensor.shape), self.dtype(tensor))
        if array.size:
            array.reshape(-1).view(np.uint8)[...] = _bytes_of(tensor).cpu().numpy()
        return array

    def empty(self, shape: Sequence[int], dtype: str) -> Any:
        return torch.empty(tuple(shape), dtype=getattr(torch, dtype), device="cuda")

    def address(self, tensor: Any) -> int:
        return tensor.data_ptr()

    def dtype(self, tensor: Any) -> str:
        return str(tensor.dtype).removeprefix("torch.")


class PoisonedTorchMemory(TorchMemory):
    """Sets every bit of a new array, so that an element that is not written shows."""

    def empty(self, shape: Sequence[int], dtype: str) -> Any:
        tensor = super().empty(shape, dtype)
        if tensor.numel():
            _bytes_of(tensor).fill_(0xFF)
        return tensor


def _bytes_of(tensor: Any) -> Any:
    return tensor.reshape(-1).view(torch.uint8)
