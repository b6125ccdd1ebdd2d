"""Gaussian updates that must take the rows of a matrix in turn, each for all columns at once.

Both take their N(0, 1) numbers as `normal`, and a negative `relaxation` over-relaxes them.
"""

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.linalg import diagonal, identity_like, solve_lower


@with_twin
def scan_regressions(
    values: Tensor,
    cross: Tensor,
    gram: Tensor,
    noise: Tensor,
    precision: Tensor,
    normal: Tensor,
    relaxation: float,
    thresholds: Tensor | None,
) -> Tensor:
    """One Gibbs scan over the coefficients `values` (chain, k, m) of m regressions on one design.

    With G = `gram`, C = `cross`, s = `noise` (chain, 1, m) and `q = G_hh + s_j precision_hj`, entry
    (h, j) is normal with mean `(C_hj - sum_{i != h} G_hi values_ij) / q` and variance `s_j / q`.
    An infinite `precision` holds an entry at zero. With `thresholds`, an entry is also zero unless
    its log Bayes factor against zero passes its threshold.
    """
    prior = noise * precision
    gain = (diagonal(gram)[..., None] + prior).reciprocal_()
    barrier = None
    strength: Tensor | float = relaxation
    if thresholds is not None:
        barrier = (2 * thresholds - (gain * prior).log_()) * (noise / gain)
        strength = relaxation * (values != 0).to(values.dtype)
    spread = (gain * (noise * (1 - strength**2))).sqrt_()
    base = (normal * spread).add_(values * strength)
    gain, overlaps = gain * (1 - strength), gram * (1 - identity_like(gram))

    values = values.clone(memory_format=torch.contiguous_format)
    parts = (part[:, :, None].unbind(1) for part in (values, base, gain, cross, overlaps))
    for h, (row, own_base, own_gain, own_cross, overlap) in enumerate(zip(*parts, strict=True)):
        unexplained = own_cross - torch.bmm(overlap, values)
        torch.addcmul(own_base, own_gain, unexplained, out=row)
        if barrier is not None:
            row.mul_(unexplained.square_().gt_(barrier[:, h, None]))
    return values


@with_twin
def shear_rows(
    values: Tensor,
    precision: Tensor,
    gram: Tensor,
    order: Tensor,
    normal: Tensor,
    relaxation: float,
) -> tuple[Tensor, Tensor]:
    """For every h before m in `order` (chain, k): `values_h += t values_m` and `x_m -= t x_h`.

    Each t is drawn from its conditional, when `values` (chain, k, any) are normal with `precision`
    and the rows of x, known through their `gram`, are standard normal. Going down from the last m,
    the x that a step needs are still the old ones, and the scan over h is one triangular solve.
    Rows of zeros stay so if they come last. Returns the new values, and the transform of x.
    """
    over, chain = 1 - relaxation, torch.arange(len(order), device=order.device)[:, None]
    values, normal = values[chain, order], normal * ((2 - over) / over) ** 0.5
    precision = precision.expand(*order.shape, -1)[chain, order]
    gram = gram[chain, order].mT[chain, order]
    transform = identity_like(gram).repeat(len(gram), 1, 1)
    for m in range(gram.shape[1] - 1, 0, -1):
        source, targets = values[:, m : m + 1], values[:, :m]
        weighted = precision[:, :m] * source
        system = gram[:, :m, :m].clone()
        curvature = diagonal(system).add_(torch.linalg.vecdot(weighted, source))
        pull = gram[:, m, :m] - torch.linalg.vecdot(weighted, targets)
        pull.addcmul_(curvature.sqrt(), normal[:, m, :m])
        curvature /= over
        shear = solve_lower(system, pull[..., None])
        targets.addcmul_(shear, source)
        transform[:, :m, m : m + 1].sub_(shear)
    back = order.argsort()
    return values[chain, back], transform[chain, back].mT[chain, back]
