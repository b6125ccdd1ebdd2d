"""BeG run forwards, for Geweke's test."""

import dataclasses

import torch
from torch import Tensor

from torchfa.priors.beg.mixtures import vertex_prior
from torchfa.samplers import State, Update


def draw_vertices(state: State) -> Tensor:
    mean, precision = vertex_prior(state)
    noise = state.random.normal(state.shape("factor", "component"), torch.float64)
    return mean + noise * precision.rsqrt()[:, None]


def draw_scores(state: State) -> Tensor:
    random, size = state.row_random, state.shape("row", "factor")
    weights = state["weights"][:, None].expand(size)
    # The first present factor comes first, so that no support is empty.
    log_absent = (-weights).log1p()
    first = random.categorical(weights.log() + log_absent.cumsum(-1) - log_absent)[..., None]
    position = torch.arange(size[-1], device=state.device)
    present = (position == first) | ((position > first) & random.bernoulli(weights.logit()))
    scores, least = torch.zeros_like(weights), 1 / present.sum(-1)
    while (waiting := scores.sum(-1) == 0).any():
        flat = random.gamma(1, torch.ones_like(scores)) * present
        flat /= flat.sum(-1, keepdim=True)
        kept = waiting & random.accept((least - flat.square().sum(-1)) / (2 * state.data.alpha**2))
        scores = flat.where(kept[..., None], scores)
    return scores


def draw_data(state: State) -> Update:
    mean = state["scores"] @ state["vertices"]
    noise = state.row_random.normal(mean.shape, mean.dtype)
    values = mean + noise * state["noise_level"].sqrt().view(-1, 1, 1)
    state.data = dataclasses.replace(state.data, values=values)
    state.forget_derived()
    return {}
