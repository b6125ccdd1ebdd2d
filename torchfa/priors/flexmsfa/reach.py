"""Trading the share of rows that a specific column is open in against the size of its loadings.

Where cells say little, a strong column in few rows fits much like a weak one in many. The gates
and their intercept hold each other in place along that ridge, so the gates are summed out here.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from torchfa.kernels.metropolis import scatter_candidates
from torchfa.model import statistics
from torchfa.priors.flexmsfa.gates import gate_logits
from torchfa.samplers import State, Update

_COLUMNS = 4
_CANDIDATES = 8
_SPREADS = (0.1, 1.5)  # the range of the candidates' spread in the intercept
_OFF_RIDGE = 0.02  # their spread in the log scale


def trade_reach(state: State, gate_sd: float, slab_shape: float, slab_scale: float) -> Update:
    """Move a few specific columns in turn: intercept and scale first, then gates and scores."""
    order = (
        state.random.uniform(state.shape("factor")) - state["column_specific"].float()
    ).argsort()
    chain = torch.arange(state.chains, device=state.device)
    scores, gates, loadings = (state[name].mT.clone() for name in ("scores", "gates", "loadings"))
    effects, variance = state["gate_effects"].clone(), state["column_variance"].clone()
    weighted = statistics.whitened_loadings(state) * statistics.noise_weights(state)
    projected, all_logits = statistics.combine_variables(state, weighted), gate_logits(state)

    for h in order[:, :_COLUMNS].unbind(1):
        own = chain, h
        overlap = weighted[own][:, None] @ loadings.mT.double()
        strength = overlap[chain, :, h, None]
        linear = (
            projected[own][:, None] - overlap @ scores.double() + strength * scores[own][:, None]
        )
        intercept = effects[own][:, :1, None]
        shift, log_scale = _candidates(state, intercept)

        scale, logits = log_scale.exp(), all_logits[own][:, None] + shift
        precision = 1 + scale**2 * strength
        posterior = logits + (linear.square() * (scale**2 / precision) - precision.log()) / 2
        fit = softplus(posterior, threshold=40) - softplus(logits, threshold=40)
        # The column's variance follows its loadings, so their own prior does not change.
        fit = fit.sum(2, keepdim=True) - ((intercept + shift) / gate_sd) ** 2 / 2
        fit -= 2 * slab_shape * log_scale + slab_scale / (variance[own][:, None, None] * scale**2)
        specific = state["column_specific"][own][:, None]
        chosen = chain, state.random.categorical(fit[..., 0]) * specific[:, 0]

        scale, precision = scale[chosen], precision[chosen]
        is_open = state.row_random.bernoulli(posterior[chosen])
        drawn = scale * linear[:, 0] / precision
        drawn += state.row_random.normal(drawn.shape) * precision.rsqrt()
        gates[own] = is_open.where(specific, gates[own])
        scores[own] = (drawn * is_open).to(scores.dtype).where(specific, scores[own])
        loadings[own] *= scale.to(loadings.dtype)
        variance[own] *= scale[:, 0] ** 2
        effects[..., 0][own] += shift[chosen][:, 0]

    return {
        "scores": scores.mT,
        "gates": gates.mT,
        "loadings": loadings.mT,
        "gate_effects": effects,
        "column_variance": variance,
    }


def _candidates(state: State, intercept: Tensor) -> tuple[Tensor, Tensor]:
    """Changes of the intercept and of the log scale, (chain, candidate, 1); the first is none."""
    narrow, wide = _SPREADS
    spread = narrow * (wide / narrow) ** state.random.uniform(intercept.shape)
    along, across = scatter_candidates(state.random, (_CANDIDATES, 2, state.chains, 1)).movedim(
        0, 2
    )
    shift = spread * along
    ridge = (logsigmoid(intercept) - logsigmoid(intercept + shift)) / 2
    return shift, ridge + _OFF_RIDGE * across
