"""What kernels may do on the CPU that they may not, or need not, do elsewhere."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_HUGE_BYTES = 2**22


def on_host(tensor: Tensor) -> bool:
    """Whether a kernel may look at values: on the CPU, unless its operations are being recorded."""
    return tensor.is_cpu and not torch._C._len_torch_dispatch_stack()


def empty(size: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.empty`, for results that may be as large as the data.

    NumPy asks Linux for huge pages and torch does not. Small pages take longer to fault in than
    most kernels take to fill them.
    """
    result = torch.empty(size, dtype=dtype, device=device)
    if result.nbytes < _HUGE_BYTES or not on_host(result):
        return result
    return torch.from_numpy(np.empty(size, result.numpy().dtype))


def empty_like(tensor: Tensor) -> Tensor:
    return empty(tensor.shape, tensor.dtype, tensor.device)
