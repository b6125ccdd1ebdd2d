"""The scores given everything else."""

import math

import torch
from torch import Tensor

from torchfa.kernels.linalg import cholesky, diagonal, identity_like, relax, solve_lower
from torchfa.model import statistics, tall
from torchfa.samplers import State, Update


def draw_scores(state: State, relaxation: float = 0.0) -> Update:
    """Row i is N(M^-1 L' S^-1 y_i, M^-1) with M = I + L' S^-1 L, for loadings L and noise S.

    The log likelihood, with the scores integrated out, is a by-product.
    """
    factor, root, gain = _conditional(state)
    mean = statistics.combine_variables(state, gain)

    # A step that integrated the scores out has left nothing to relax against.
    stale = state["scores_stale"]
    strength = relaxation * (~stale).to(mean.dtype)[:, None, None]
    current = factor.mT.to(mean.dtype) @ state["scores"].mT.to(mean.dtype)
    white = relax(state.row_random, current, mean, strength)
    if state.data.whole is not None:
        white = tall.add_absent_rows(state, white, strength)
    return {
        "scores": (root.mT.to(mean.dtype) @ white).mT,
        "scores_stale": torch.zeros_like(stale),
        "log_likelihood": _marginal_log_likelihood(state, factor, mean),
    }


def real_scores(state: State) -> Tensor:
    """The scores of the user's rows, even where the state holds those of condensed rows."""
    return (
        state["scores"]
        if state.data.whole is None
        else tall.whole_scores(state, *_conditional(state)[1:])
    )


def transformed_scores(state: State, transform: Tensor) -> Tensor:
    """Each row's scores times `transform` (chain, new factor, old factor)."""
    return (transform.to(state.dtype) @ state["scores"].mT).mT


def _conditional(state: State) -> tuple[Tensor, Tensor, Tensor]:
    """The Cholesky factor of M, its inverse R, and the map from a row to the mean of `R^-T eta`."""
    gram = statistics.loading_gram(state)
    factor = cholesky(gram + identity_like(gram))
    root = solve_lower(factor, identity_like(gram))
    return (
        factor,
        root,
        (root @ statistics.whitened_loadings(state)).mul_(statistics.noise_weights(state)),
    )


def _marginal_log_likelihood(state: State, factor: Tensor, white_mean: Tensor) -> Tensor:
    noise = state["noise_variance"]
    log_determinant = (2 * math.pi * noise).log().sum(-1) + 2 * diagonal(factor).log().sum(-1)
    explained = state.data.shards.sum(white_mean.square().sum((1, 2), dtype=torch.float64))
    quadratic = (statistics.square_sums(state) / noise).sum(-1) - explained
    return -(state.data.rows * log_determinant + quadratic) / 2
