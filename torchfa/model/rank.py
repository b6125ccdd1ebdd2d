"""Counting the factors that stand clear of the noise, and making room for more."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import cholesky, identity_like
from torchfa.model import latent, statistics
from torchfa.model.scores import draw_scores
from torchfa.samplers import Quantity, State, Update

SPARE_COLUMNS = 4


def noise_edge(state: State) -> float:
    """The largest eigenvalue of the sample covariance of white noise (Marchenko and Pastur)."""
    return (1 + (state.sizes["variable"] / state.data.rows) ** 0.5) ** 2


def principal_axes(grams: Tensor) -> tuple[Tensor, Tensor]:
    """The strengths of the factors, ascending, and the matrix that takes the loadings to them.

    A strength is an eigenvalue of `(L' S^-1 L) (scores' scores / n)`: the variance along a
    principal axis of the fit, in units of the noise. `grams` stacks those two matrices.
    """
    symmetric, root = _symmetric_product(grams)
    strengths, axes = torch.linalg.eigh(symmetric)
    return strengths, root @ axes


def _symmetric_product(grams: Tensor) -> tuple[Tensor, Tensor]:
    loading_gram, score_covariance = grams.unbind(-3)
    root = cholesky(score_covariance + 1e-9 * identity_like(score_covariance))
    return root.mT @ loading_gram @ root, root


def strength_grams(state: State) -> Tensor:
    score_covariance = statistics.score_gram(state) / state.data.rows
    return torch.stack([statistics.loading_gram(state), score_covariance], 1)


def _informed_grams(state: State) -> Tensor:
    """Latent values flatter a factor, so each column counts by what its cells really tell."""
    grams = strength_grams(state)
    if "latent" in state:
        whitened = statistics.whitened_loadings(state)
        grams[:, 0] = (whitened * latent.information(state)[:, None]) @ whitened.mT
    return grams


def clear_count(state: State) -> Quantity:
    """`n_factors`: the strengths well above what noise alone can produce."""
    rows, variables = state.data.rows, state.sizes["variable"]
    # Three times the detection limit, with a margin for small tables.
    threshold = 3 * (variables / rows) ** 0.5 * (1 + 4 / variables + 4 / rows)

    def count(grams: Tensor) -> Tensor:
        return (torch.linalg.eigvalsh(_symmetric_product(grams)[0]) > threshold).sum(-1)

    return Quantity("n_factors", (), _informed_grams, count)


def resize(state: State, size: int, keep_first: Tensor | None = None) -> Update:
    """Give every chain `size` columns, moving those marked in `keep_first` to the front."""
    old = state.sizes["factor"]
    if size == old:
        return {}
    if keep_first is None:
        keep_first = state.full(["factor"], True, torch.bool)
    order = keep_first.byte().argsort(dim=-1, descending=True, stable=True)
    state.reindex("factor", torch.nn.functional.pad(order, (0, size - old), value=-1))
    return draw_scores(state)
