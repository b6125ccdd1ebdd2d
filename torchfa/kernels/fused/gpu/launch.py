"""Starting the Triton kernels, and sizing their tiles."""

from typing import Any

import torch
import triton
from torch import Tensor


def launch(kernel: Any, programs: int, first: Tensor, *others: Any, warps: int = 4) -> None:
    """Run `programs` copies of `kernel`, on the current stream of the first tensor's device.

    Tensors are passed as contiguous arrays, so an output must be contiguous already. The grid has
    one axis, since CUDA's other two end at 65,535.
    """
    arguments = (a.contiguous() if isinstance(a, Tensor) else a for a in (first, *others))
    if programs:
        with torch.cuda.device_of(first):
            kernel[(programs,)](*arguments, num_warps=warps)


def padded(size: int) -> int:
    """The side of a tile that holds `size`. Each side is compiled anew, so small ones share."""
    return triton.next_power_of_2(max(size, 16))
