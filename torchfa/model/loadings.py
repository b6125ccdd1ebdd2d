"""The loadings given everything else."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal
from torchfa.kernels.scan import scan_rows
from torchfa.model import statistics
from torchfa.samplers import State, Update


def scan_loadings(
    state: State,
    precision: Tensor,
    mask: Tensor | None = None,
    relaxation: float = 0.0,
    gate_logit: Tensor | None = None,
) -> Update:
    """Update the columns in turn, each for all variables at once; zero where `mask` is False.

    With G = scores' scores, C = Y' scores and noise s, entry (j, h) is normal with mean
    `(C_jh - sum_{m != h} L_jm G_mh) / q` and variance `s_j / q`, `q = G_hh + s_j precision_jh`.
    The scores are nearly orthogonal, so this mixes like a joint draw of each row, and it needs no
    Cholesky factor per row.

    With `gate_logit`, the prior log odds that an entry is not zero, each
    entry's gate is drawn first, with the entry integrated out.
    """
    dtype = state.dtype
    gram = statistics.score_gram(state).to(dtype, copy=True)
    noise = state["noise_variance"].to(dtype)[:, None]
    gain = torch.addcmul(diagonal(gram)[..., None], noise, precision.mT.to(dtype)).reciprocal_()
    diagonal(gram).zero_()
    loadings = state["loadings"].mT

    barrier = None
    strength: Tensor | float = relaxation
    if gate_logit is not None:
        # The gate opens if the square of what the other columns leave passes this barrier.
        log_odds = gate_logit.mT.to(dtype) + (gain * noise * precision.mT.to(dtype)).log_() / 2
        barrier = (state.random.uniform(loadings.shape).logit_() - log_odds) * (2 * noise / gain)
        strength = relaxation * (loadings != 0).to(dtype)
    if mask is not None:
        gain *= mask.mT

    spread = (gain * (noise * (1 - strength**2))).sqrt_()
    base = state.random.normal(loadings.shape).mul_(spread).add_(loadings * strength)
    gain *= 1 - strength
    cross = statistics.score_cross(state).to(dtype)
    return {"loadings": scan_rows(loadings, base, gain, cross, gram, barrier).mT}


def count_free(state: State, mask: Tensor | None, axis: int = 1) -> Tensor:
    """How many loadings are free in each column, or with `axis=2` in each row."""
    size = state["loadings"].shape
    if mask is None:
        mask = torch.ones((1, 1, 1), dtype=torch.bool, device=state.device)
    return (mask.sum(axis) * (size[axis] // mask.shape[axis])).expand(size[0], size[3 - axis])
