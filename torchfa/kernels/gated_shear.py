"""A shear between the two sides of a product `X' T`, where some entries of X must stay zero."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.linalg import cholesky, diagonal, identity_like, solve_lower


class Partner(NamedTuple):
    """All that the shear needs of T, whose rows are normal with `precision` (chain, m).

    If the data Y (case, any) have precision `weights_i * v_j`, `fit` is `T V T'` and `projected`
    the first k rows of `T V Y'`. `gram` is `T T'`.
    """

    precision: Tensor
    gram: Tensor
    fit: Tensor
    projected: Tensor


@with_twin
def shear_open_entries(
    values: Tensor,
    gates: Tensor,
    precision: Tensor,
    weights: Tensor,
    partner: Partner,
    in_use: Tensor,
    normal: Tensor,
    relaxation: float,
) -> tuple[Tensor, Tensor]:
    """For each of the first k rows h of X: `T += c T_h`, and `X_h -= c' X` where its gate is open.

    X is `values` (chain, m, case), normal with `precision` (chain, k) where `gates` (chain, k,
    case) are open. Open cases keep their fit, so they weigh in through that prior alone; shut ones
    weigh in through their likelihood. Both are normal in c, which is drawn exactly, from `normal`
    (chain, k, m), over the other rows that are `in_use` (chain, m).
    Returns the new X, and the transform of T. All is in float64.
    """
    values, size = values.clone(), gates.shape[1]
    grams = torch.stack([partner.gram, partner.fit], 1)
    transform = identity_like(grams).repeat(len(grams), 1, 1)
    moving = (in_use[:, :size, None] & in_use[:, None]).double()
    diagonal(moving).zero_()
    for h in range(size):
        own, free, is_open = slice(h, h + 1), moving[:, h, None], gates[:, h, None]
        row, tightness = transform[:, own].clone(), precision[:, own, None]
        overlap, fit = ((row[:, None] @ grams)[:, :, 0] @ transform.mT).split(1, 1)
        residual = (row[..., :size] @ partner.projected).baddbmm_(fit, values, alpha=-1)
        stiffness = tightness.where(is_open, fit[..., own] * weights)
        force = (tightness * values[:, own]).where(is_open, residual * weights)
        system, pull = (torch.cat([values * stiffness, force], 1) @ values.mT).split(
            free.shape[2], 1
        )

        system = system * (free * free.mT)
        diagonal(system).addcmul_(partner.precision, overlap[:, 0, own]).add_(1 - free[:, 0])
        factor = cholesky(system)
        mean = solve_lower(factor, ((pull - partner.precision[:, None] * overlap) * free).mT)
        white = (1 - relaxation) * mean + (1 - relaxation**2) ** 0.5 * normal[:, h, :, None]
        step = torch.linalg.solve_triangular(factor.mT, white, upper=True) * free.mT
        values[:, own] -= (step.mT @ values).mul_(is_open)
        transform.addcmul_(step, row)
    return values, transform
