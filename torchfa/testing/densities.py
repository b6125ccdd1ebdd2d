"""A prior's draws against its own log density."""

import math
from typing import Any

import torch
from torch import Tensor

from torchfa.priors import Prior
from torchfa.samplers import State
from torchfa.testing.geweke import LARGEST_Z, tiny_sampler

_CHAINS = 20_000


def check_log_prob(prior: Prior, data: Any = None, **settings: Any) -> None:
    """`draw_prior` and `conditional_update` follow `log_prob`, if the prior has one.

    Under the right density, a Metropolis step that multiplies a variable by c is accepted exactly
    as often as one that divides it by c.
    """
    if type(prior).log_prob is Prior.log_prob:
        return
    state = tiny_sampler(prior, data, **{"seed": 0, **settings, "chains": _CHAINS}).state
    own = [
        each.name for each in prior.variables(state.data) if state[each.name].is_floating_point()
    ]
    state.update(prior.draw_parameters(state))
    for method in ("draw_prior", "conditional_update"):
        for name in own:
            step = state[name][0].numel() ** -0.5
            gap = _acceptance(prior, state, name, step) - _acceptance(prior, state, name, -step)
            z = float(gap.mean() / gap.std().clamp(min=1e-9) * _CHAINS**0.5)
            if not abs(z) < LARGEST_Z + 1:
                raise AssertionError(
                    f"{method} draws {name!r} too {'small' if z > 0 else 'large'} for log_prob "
                    f"and loading_precision (z = {z:.1f}). Either it is wrong or log_prob is, "
                    "which must leave out the density of the loadings."
                )
        for _ in range(3):
            state.update(prior.conditional_update(state))


def _acceptance(prior: Prior, state: State, name: str, log_factor: float) -> Tensor:
    old, before = state[name], _log_joint(prior, state)
    state.update({name: old * math.exp(log_factor)})
    log_ratio = _log_joint(prior, state) - before + old[0].numel() * log_factor
    state.update({name: old})
    return log_ratio.clamp(max=0).exp().nan_to_num(0)


def _log_joint(prior: Prior, state: State) -> Tensor:
    (precision, free), loadings = prior.loading_prior(state), state["loadings"]
    terms = (precision.log() - precision * loadings**2) / 2
    if free is not None:
        terms = terms * free
    if (logit := prior.gate_logit(state)) is not None:
        gates = torch.nn.functional.logsigmoid(logit.where(loadings != 0, -logit))
        terms = terms + (gates if (mask := prior.loading_mask(state)) is None else gates * mask)
    return terms.sum((1, 2)) + prior.log_prob(state)  # type: ignore[operator]
