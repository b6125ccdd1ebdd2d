"""The inner loop of a coordinate-wise Gaussian update."""

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin


@with_twin
def scan_rows(
    values: Tensor, base: Tensor, gain: Tensor, cross: Tensor, gram: Tensor, barrier: Tensor | None
) -> Tensor:
    """For each row h of `values` (chain, k, m) in turn: `row = base_h + gain_h * unexplained`.

    `unexplained` is `cross_h - gram_h @ values`, with the rows updated so far. Where its square
    does not pass `barrier`, the entry is zero.
    """
    values = values.clone(memory_format=torch.contiguous_format)
    parts = (part[:, :, None].unbind(1) for part in (values, base, gain, cross, gram))
    for h, (row, own_base, own_gain, own_cross, overlaps) in enumerate(zip(*parts, strict=True)):
        unexplained = own_cross - torch.bmm(overlaps, values)
        torch.addcmul(own_base, own_gain, unexplained, out=row)
        if barrier is not None:
            row.mul_(unexplained.square_().gt_(barrier[:, h, None]))
    return values
