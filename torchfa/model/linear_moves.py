"""Moves that change the basis of the factors and leave `scores @ loadings'` as it is.

The likelihood cannot see them, so they draw from the priors alone, along the very directions in
which plain Gibbs sampling crawls. They hold for any prior with conditionally Gaussian loadings.
Only `shear_sparse` changes the fit, where a loading has to stay zero.
"""

import torch
from torch import Tensor

from torchfa.kernels.gated_shear import Partner, shear_open_entries
from torchfa.kernels.gig import generalized_inverse_gaussian
from torchfa.kernels.linalg import diagonal
from torchfa.kernels.scans import shear_rows
from torchfa.model import statistics
from torchfa.model.loadings import count_free
from torchfa.model.rotations import random_order
from torchfa.model.scores import transformed_scores
from torchfa.samplers import State, Update


def shear(
    state: State, precision: Tensor, active: Tensor | None = None, relaxation: float = 0.0
) -> Update:
    """Shear all pairs of the `active` (chain, factor) columns, in a random order."""
    gram = statistics.score_gram(state).to(state.dtype)
    loadings, transform = shear_rows(
        state["loadings"].mT,
        precision.mT.to(state.dtype),
        gram,
        random_order(state, active),
        state.random.normal(gram.shape),
        relaxation,
    )
    return {"loadings": loadings.mT, "scores": transformed_scores(state, transform)}


def shear_sparse(state: State, precision: Tensor, active: Tensor, relaxation: float) -> Update:
    """Shear loadings with a `precision` (chain, factor), and leave their zeros as they are.

    Each zero changes the fit, and so shortens the step: the move counts where there are few.
    """
    loadings, gram = state["loadings"].mT, statistics.score_gram(state)
    scores = Partner(torch.ones_like(precision), gram, gram, statistics.score_cross(state).double())
    loadings, transform = shear_open_entries(
        loadings.double(),
        loadings != 0,
        precision,
        statistics.noise_weights(state).square(),
        scores,
        active,
        state.random.normal(gram.shape).double(),
        relaxation,
    )
    return {"loadings": loadings.mT, "scores": transformed_scores(state, transform)}


def scale_given_precision(state: State, precision: Tensor, mask: Tensor | None) -> Update:
    """Trade each column's scale between its scores and its loadings."""
    loadings = state["loadings"]
    energies = diagonal(statistics.score_gram(state)), (loadings.square() * precision).sum(1)
    power = (state.data.rows - count_free(state, mask)) / 2
    return scale_columns(state, generalized_inverse_gaussian(state.random, power, *energies))


def scale_columns(state: State, factor: Tensor) -> dict[str, Tensor]:
    """Multiply each column's squared scores by `factor` (chain, factor); the loadings give way."""
    root = factor.sqrt().to(state.dtype)[:, None]
    return {"scores": state["scores"] * root, "loadings": state["loadings"] / root}
