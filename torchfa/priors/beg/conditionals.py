"""The Gibbs draws of the vertices, the weights and the noise."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import draw_gaussian
from torchfa.priors.beg.mixtures import Mixtures, residual_squares, vertex_prior
from torchfa.priors.beg.moves import LARGEST_WEIGHT
from torchfa.samplers import State, Update


def vertex_conditional(state: State[Mixtures]) -> tuple[Tensor, Tensor]:
    """The precision (chain, factor, factor) and linear term (chain, factor, component)."""
    mean, precision = vertex_prior(state)
    weighted = state["scores"].mT / state["noise_level"].view(-1, 1, 1)
    linear = weighted @ state.data.values + precision[:, None] * mean
    return weighted @ state["scores"] + precision.diag(), linear


def draw_vertices(state: State[Mixtures]) -> Update:
    precision, linear = vertex_conditional(state)
    return {"vertices": draw_gaussian(state.random, precision, linear.mT).mT}


def draw_weights(state: State) -> Update:
    """Conjugate, once the empty supports that each row refused are drawn too (geometric)."""
    log_empty = (-state["weights"]).log1p().sum(1, keepdim=True)
    refused = (
        state.row_random.uniform(state.shape("row"), torch.float64).log() / log_empty
    ).floor()
    present = state["scores"].sign().sum(1)
    absent = state.sizes["row"] + refused.sum(1, keepdim=True) - present
    weights = state.random.beta_logit(1 + present, 1 + absent).sigmoid()
    return {"weights": weights.clamp(1e-100, LARGEST_WEIGHT) * state["factor_on"]}


def draw_noise(state: State[Mixtures], shape: float, scale: float) -> Update:
    """Under the prior InverseGamma(`shape`, `scale`)."""
    shape += state.sizes["row"] * state.sizes["component"] / 2
    return {"noise_level": state.random.inverse_gamma(shape, scale + residual_squares(state) / 2)}
