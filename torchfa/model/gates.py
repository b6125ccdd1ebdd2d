"""Logistic gates: in column h, case i is open with probability sigmoid(design_i . effects_h)."""

from torch import Tensor
from torch.nn.functional import softplus

from torchfa.kernels.linalg import draw_gaussian, identity_like, weighted_grams
from torchfa.kernels.metropolis import scatter_candidates
from torchfa.kernels.polya_gamma import polya_gamma
from torchfa.kernels.random import RandomStream

_CANDIDATES = 12


def draw_gate_effects(
    random: RandomStream,
    design: Tensor,
    effects: Tensor,
    is_open: Tensor,
    in_use: Tensor,
) -> Tensor:
    """New `effects` (chain, factor, regressor), by Polya-Gamma augmentation.

    `design` (case, regressor) starts with an intercept, and `is_open` is (chain, factor, case).
    Columns that are not `in_use` (chain, factor) draw from the prior, N(0, I).
    """
    if design.shape[1] == 1:
        return _draw_intercepts(random, effects, is_open, in_use)
    weights = polya_gamma(random, effects @ design.mT) * in_use[..., None]
    precision = weighted_grams(weights, design.mT[None])
    precision += identity_like(precision)
    linear = ((is_open.to(design.dtype) - 0.5) * in_use[..., None]) @ design
    return draw_gaussian(random, precision, linear[:, :, None])[:, :, 0]


def _draw_intercepts(
    random: RandomStream, current: Tensor, is_open: Tensor, in_use: Tensor
) -> Tensor:
    """With no other regressor the counts say it all, and no draw for each case is needed."""
    cases, opened = in_use[..., None] * is_open.shape[2], (in_use * is_open.sum(2))[..., None]
    spread = 2 * (1 + opened * (cases - opened) / (cases + 1)).rsqrt()
    offsets = scatter_candidates(random, (_CANDIDATES, *in_use.shape)).movedim(0, 2)
    logits = current + spread * offsets
    log_density = (opened - logits / 2) * logits - cases * softplus(logits, threshold=40)
    return logits.gather(2, random.categorical(log_density)[..., None])
