"""Logistic gates: in column h, case i is open with probability sigmoid(design_i . effects_h)."""

from torch import Tensor

from torchfa.kernels.linalg import draw_gaussian, identity_like, weighted_grams
from torchfa.kernels.polya_gamma import polya_gamma
from torchfa.kernels.random import RandomStream


def draw_gate_effects(
    random: RandomStream,
    design: Tensor,
    effects: Tensor,
    is_open: Tensor,
    in_use: Tensor,
) -> Tensor:
    """New `effects` (chain, factor, regressor), by Polya-Gamma augmentation.

    `design` is (case, regressor) and `is_open` (chain, factor, case). Columns that are not `in_use`
    (chain, factor) draw from the prior, N(0, I).
    """
    weights = polya_gamma(random, effects @ design.mT) * in_use[..., None]
    precision = weighted_grams(weights, design.mT[None])
    precision += identity_like(precision)
    linear = ((is_open.to(design.dtype) - 0.5) * in_use[..., None]) @ design
    return draw_gaussian(random, precision, linear[:, :, None])[:, :, 0]
