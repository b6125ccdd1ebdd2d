"""Telling a tensor whose values are at hand from one that a kernel must not wait for."""

import torch
from torch import Tensor


def on_host(tensor: Tensor) -> bool:
    """Whether a kernel may look at values: on the CPU, unless its operations are being recorded."""
    return tensor.is_cpu and not torch._C._len_torch_dispatch_stack()
