"""The loadings given everything else."""

import torch
from torch import Tensor

from torchfa.kernels.scans import scan_regressions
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

    The scores are nearly orthogonal, so this mixes like a joint draw of each row, and it needs no
    Cholesky factor per row. With `gate_logit`, the prior log odds that an entry is not zero, each
    entry's gate is drawn first, with the entry integrated out.
    """
    loadings, dtype = state["loadings"].mT, state.dtype
    precision = precision if mask is None else precision.where(mask.bool(), torch.inf)
    thresholds = None
    if gate_logit is not None:
        thresholds = state.random.uniform(loadings.shape).logit_().sub_(gate_logit.mT.to(dtype))
    scanned = scan_regressions(
        loadings,
        statistics.score_cross(state).to(dtype),
        statistics.score_gram(state).to(dtype),
        state["noise_variance"].to(dtype)[:, None],
        precision.mT.to(dtype),
        state.random.normal(loadings.shape),
        relaxation,
        thresholds,
    )
    return {"loadings": scanned.mT}


def count_free(state: State, mask: Tensor | None, axis: int = 1) -> Tensor:
    """How many loadings are free in each column, or with `axis=2` in each row."""
    size = state["loadings"].shape
    if mask is None:
        mask = torch.ones((1, 1, 1), dtype=torch.bool, device=state.device)
    return (mask.sum(axis) * (size[axis] // mask.shape[axis])).expand(size[0], size[3 - axis])
