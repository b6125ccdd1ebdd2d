"""The model run forwards, from the prior to the data, for tests of a sampler."""

import dataclasses

import torch
from torch import Tensor

from torchfa.kernels.linalg import draw_gaussian
from torchfa.model import coefficient_prior, noise, statistics
from torchfa.model.cut_points import CUT_VARIANCE
from torchfa.model.observations import Intervals
from torchfa.samplers import State, Update


def draw_parameters(
    state: State, precision: Tensor, mask: Tensor | None, noise_rate: float | None
) -> Update:
    random = state.random
    loadings = random.normal(state.shape("variable", "factor")) / precision.sqrt()
    rate = state.full((), noise_rate or 1.0, torch.float64)
    if noise_rate is None:
        rate = random.gamma(1, rate)
    variance = random.inverse_gamma(1, rate[:, None].expand(state.shape("variable")))
    values = {
        "loadings": loadings if mask is None else loadings * mask,
        "scores": state.row_random.normal(state.shape("row", "factor")),
        "noise_rate": rate,
        "noise_variance": noise.where_learned(state, variance, 1.0),
    }
    if "coefficients" in state:
        state.update(coefficient_prior.draw_given(state, state["coefficients"][:, :0]))
        mean, prior = coefficient_prior.mean_and_precision(state)
        values["coefficients"] = mean + draw_gaussian(
            random, prior, torch.zeros_like(state["coefficients"])
        )
    if "cut_points" in state:
        cuts = random.normal(state["cut_points"].shape).abs() * CUT_VARIANCE**0.5
        cuts[..., 0] = 0
        cuts = cuts.where(state.data.intervals.marginal_cuts.isfinite(), torch.inf)
        values["cut_points"] = cuts.sort().values.nan_to_num(posinf=0)
    return values


def draw_data(state: State) -> Update:
    """Give each chain its own table, drawn given that chain's parameters."""
    white = state.row_random.normal(state.shape("row", "variable"))
    values = statistics.linear_predictor(state) + white / statistics.noise_weights(state)
    if state.data.intervals is None:
        state.data = dataclasses.replace(state.data, values=values)
    else:
        state.data = dataclasses.replace(state.data, intervals=coarsen(state, values))
    state.forget_derived()
    return {"latent": values} if "latent" in state else {}


def coarsen(state: State, latent: Tensor) -> Intervals:
    """Observe `latent` as the present table is observed; counts get unit steps above zero."""
    old = state.data.intervals
    cuts = state.get("cut_points", state.full(["variable", "cut"], 0))
    observed = old.lower.isfinite() | old.upper.isfinite()
    own = old.marginal_cuts.isfinite()
    level = ((latent[..., None] > cuts[:, None]) & own).sum(-1) * observed
    lower = (latent.floor() * ~old.graded).where(latent > 0, -torch.inf)
    upper = (latent.ceil().clamp(min=0) * ~old.graded).masked_fill(
        old.graded & (level == own.sum(1)), torch.inf
    )
    exact = (old.lower == old.upper) & ~old.graded
    lower, upper = latent.where(exact, lower), latent.where(exact, upper)
    lower, upper = lower.where(observed, -torch.inf), upper.where(observed, torch.inf)
    return dataclasses.replace(old, lower=lower, upper=upper, level=level.to(torch.int8))
