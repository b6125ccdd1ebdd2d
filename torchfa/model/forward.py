"""The model run forwards, from the prior to the data, for tests of a sampler."""

import dataclasses

import torch
from torch import Tensor

from torchfa.samplers import State, Update


def draw_parameters(
    state: State, precision: Tensor, mask: Tensor | None, noise_rate: float | None
) -> Update:
    random = state.random
    loadings = random.normal(state.shape("variable", "factor")) / precision.sqrt()
    rate = state.full((), noise_rate or 1.0, torch.float64)
    if noise_rate is None:
        rate = random.gamma(1, rate)
    return {
        "loadings": loadings if mask is None else loadings * mask,
        "scores": random.normal(state.shape("row", "factor")),
        "noise_rate": rate,
        "noise_variance": random.inverse_gamma(1, rate[:, None].expand(state.shape("variable"))),
    }


def draw_data(state: State) -> Update:
    """Give each chain its own table, drawn given that chain's parameters."""
    noise = state.random.normal(state.shape("row", "variable"))
    values = (
        state["scores"] @ state["loadings"].mT + noise * state["noise_variance"].sqrt()[:, None]
    )
    state.data = dataclasses.replace(state.data, values=values)
    state.forget_derived()
    return {}
