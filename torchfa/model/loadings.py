"""The loadings given everything else."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal
from torchfa.model import statistics
from torchfa.samplers import State, Update


def scan_loadings(
    state: State, precision: Tensor, mask: Tensor | None = None, relaxation: float = 0.0
) -> Update:
    """Update the columns in turn, each for all variables at once; zero where `mask` is False.

    With G = scores' scores, C = Y' scores and noise s, entry (j, h) is normal with mean
    `(C_jh - sum_{m != h} L_jm G_mh) / q` and variance `s_j / q`, `q = G_hh + s_j precision_jh`.
    The scores are nearly orthogonal, so this mixes like a joint draw of each row, and it needs no
    Cholesky factor per row.
    """
    dtype = state.dtype
    gram = statistics.score_gram(state).to(dtype, copy=True)
    noise = state["noise_variance"].to(dtype)[:, None]
    gain = torch.addcmul(diagonal(gram)[..., None], noise, precision.mT.to(dtype)).reciprocal_()
    if mask is not None:
        gain *= mask.mT
    diagonal(gram).zero_()

    loadings = state["loadings"].mT.clone(memory_format=torch.contiguous_format)
    spread = (gain * (noise * (1 - relaxation**2))).sqrt_()
    base = state.random.normal(loadings.shape).mul_(spread).add_(loadings, alpha=relaxation)
    gain *= 1 - relaxation
    cross = statistics.score_cross(state).to(dtype)
    parts = (part[:, :, None].unbind(1) for part in (loadings, base, gain, cross, gram))
    for column, column_base, column_gain, column_cross, overlaps in zip(*parts, strict=True):
        unexplained = column_cross - torch.bmm(overlaps, loadings)
        torch.addcmul(column_base, column_gain, unexplained, out=column)
    return {"loadings": loadings.mT}
