"""Geweke (2004), Getting it right, JASA 99: a right sampler leaves the joint distribution alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchfa.priors import Prior
from torchfa.sampler import Sampler
from torchfa.samplers import Gibbs, Schedule, Stage, State, Step

LARGEST_Z = 4.0
_CAPACITY = 3
_NOT_PARAMETERS = ("log_likelihood", "scores_stale")


def tiny_sampler(prior: Prior, data: Any = None, **settings: Any) -> Sampler:
    """A sampler with three columns of loadings; by default on 6 rows and 4 variables."""
    if data is None:
        data = np.random.default_rng(0).normal(5, 1, size=(6, 4))
    defaults: dict[str, Any] = {"device": "cpu", "dtype": torch.float64, "draws": 1}
    sampler = Sampler(data, prior, **{**defaults, **settings})
    state = sampler.state
    size = (state.chains, prior.n_factors or _CAPACITY)
    state.reindex("factor", torch.full(size, -1, device=state.device))
    return sampler


def geweke(
    prior: Prior,
    data: Any = None,
    *,
    chains: int = 2000,
    sweeps: int = 30,
    seed: int = 0,
    edit: Callable[[Schedule], None] | None = None,
    **settings: Any,
) -> pd.Series:
    """z scores by statistic, the largest first. They are standard normal if the sweep is right.

    Each chain starts from the prior and alternates fresh data with a sweep; its averages are
    compared with independent draws from the prior. `data` only sets the shape of the problem,
    `edit` may change the schedule, and `settings` go to `Sampler`.
    """
    sampler = tiny_sampler(prior, data, chains=chains, seed=seed, **settings)
    state = sampler.state
    if edit is not None:
        edit(sampler.schedule)

    independent = []
    for _ in range(10):
        state.update(prior.draw_parameters(state))
        state.update(prior.draw_data(state))
        independent.append(_statistics(prior, state))

    steps = [Step("data", prior.draw_data, on_host=True), *sampler.schedule[-1].steps]
    gibbs = Gibbs(state, [Stage("test", steps, sweeps)], graph=False)
    successive = [_statistics(prior, state) for _ in gibbs]

    scores = {}
    for name in independent[0]:
        expected = torch.cat([each[name] for each in independent])
        found = torch.stack([each[name] for each in successive]).mean(0)
        error = (expected.var() / len(expected) + found.var() / chains).sqrt().clamp(min=1e-9)
        scores[name] = float((found.mean() - expected.mean()) / error)
    return pd.Series(scores).sort_values(key=np.abs, ascending=False, na_position="first")


def check_geweke(prior: Prior, data: Any = None, *, seed: int = 0, **settings: Any) -> None:
    """A statistic is wrong if it is far off twice, so that chance alone hardly ever fails."""
    scores = geweke(prior, data, seed=seed, **settings)
    wrong = scores[~(scores.abs() < LARGEST_Z)]
    if len(wrong):
        again = geweke(prior, data, seed=seed + 1000, **settings)
        wrong = wrong[~(again[wrong.index] * np.sign(wrong) < LARGEST_Z - 1)]
    if len(wrong):
        found = ", ".join(f"{name} (z = {z:.1f})" for name, z in wrong.head(5).items())
        raise AssertionError(
            f"{type(prior).__name__} fails Geweke's test: its sweep does not sample the prior that "
            f"draw_prior describes. Furthest off: {found}."
        )


def _statistics(prior: Prior, state: State) -> dict[str, Tensor]:
    """Bounded functions of every variable, since many of the priors have no moments."""
    values = {name: state[name] for name in state.variables if name not in _NOT_PARAMETERS}
    found = {}
    for name, value in {**values, **prior.test_statistics(state)}.items():
        if value[0].numel():
            value = value.double().flatten(1) if value.ndim > 1 else value.double()[:, None]
            size = value.abs().log().atan()
            found[f"mean of {name}"] = value.atan().mean(1)
            found[f"size of {name}"] = size.mean(1)
            found[f"spread of {name}"] = size.square().mean(1)
            found[f"first entry of {name}"] = size[:, 0]
            found[f"last entry of {name}"] = size[:, -1]
    return found
