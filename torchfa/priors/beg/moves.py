"""Metropolis moves of the vertices, each with one pair's proportions integrated out.

Given the proportions a vertex can hardly move, nor they given the vertices. These moves shift
both at once.
"""

import math

import torch
from torch import Tensor

from torchfa.kernels.metropolis import lattice_candidates, pick_opposite
from torchfa.model.simplex_densities import log_any_present
from torchfa.priors.beg.mixtures import Mixtures, vertex_prior
from torchfa.priors.beg.pairs import Pair, choose, random_factors, take
from torchfa.samplers import State, Update

LARGEST_WEIGHT = 1 - 1e-13
COST_OF_A_FACTOR = 3.0  # p(count) is proportional to exp(-3 count)
_SPLIT_SCALES = 5
_ACCEPTANCE = 0.3  # with two candidates; each doubling of them is another such chance
_FREE_CELLS, _MOST_CANDIDATES = 1600, 8


def slide(state: State[Mixtures], rounds: int, tune: bool) -> Update:
    """Stretch an edge by exp(step) at one end, then divide the pair's total afresh.

    That moves the facet opposite the fixed end. A facet that moves in leaves more rows lying on
    it, without the fixed end's factor, so that factor's weight follows the stretch.
    """
    if state.sizes["factor"] == 1:
        return {}
    data, random = state.data, state.random
    scores, vertices, weights = state["scores"].mT, state["vertices"], state["weights"][..., None]
    rows, components = state.sizes["row"], state.sizes["component"]

    moves = _moves(state, rounds)
    pairs, steps = random_factors(state, moves), _steps(state, "slide_step", moves)
    still = torch.zeros_like(steps)
    # Both act on a leading axis of candidates and an axis (moving end, fixed end).
    stretches, reweights = torch.cat([steps.expm1(), still], 3), torch.cat([still, steps], 3).exp()
    means, precisions = (each[pairs[..., 0]] for each in vertex_prior(state))

    outcomes = []
    for index, step, stretch, reweight, mean, precision in zip(
        pairs, steps, stretches, reweights, means, precisions[..., None], strict=True
    ):
        pair = Pair(state, scores, vertices, index)
        ends = torch.addcmul(pair.ends, stretch, pair.ends.diff(dim=1), value=-1)
        own = weights.gather(1, index) * reweight
        every = weights.expand(len(own), -1, -1, -1).scatter(2, index.expand_as(own), own)
        cases = pair.cases(ends, own.logit(), data.alpha**-2, pair.face_ratio(data.log_face_mass))
        log_prior = rows * (-own).log1p() - precision * _squares(ends - mean) / 2
        log_density = pair.log_marginal(cases) + log_prior.sum(2, keepdim=True)
        log_density += (components + 1) * step - rows * log_any_present(every.mT)[..., None]
        # A weight past one gives NaN, which is refused; so is a fixed end that is off.
        picked = pick_opposite(random, log_density, step) * (own[0, :, 1:] > 0)
        scores = pair.redraw(state.row_random, cases.choose(picked))
        vertices, weights = pair.with_ends(choose(picked, ends)), choose(picked, every)
        outcomes.append(picked)
    values = {"scores": scores.mT, "vertices": vertices, "weights": weights[..., 0]}
    return values | (_tuned(state, "slide_step", outcomes) if tune else {})


def pivot(state: State[Mixtures], rounds: int, tune: bool) -> Update:
    """Stretch one edge of a vertex and shrink another, which tilts the opposite facet.

    With little noise the outermost rows pin a facet against slides, but it can still rock on them.
    The shrinking edge's proportions grow to match, at the cost of the pair on the other edge.
    """
    if state.sizes["factor"] < 3:
        return {}
    data, moves = state.data, _moves(state, rounds)
    scores, vertices = state["scores"].mT, state["vertices"]
    log_odds, ridge = state["weights"].logit()[..., None], data.alpha**-2
    mean, precision = vertex_prior(state)

    triples, steps = random_factors(state, moves, 3), _steps(state, "pivot_step", moves)
    growth, still = steps.expm1(), torch.zeros_like(steps)

    def by_factor(*on_triple: Tensor) -> Tensor:
        """(move, candidate, chain, factor, 1), and zero outside the triple."""
        values, zeros = torch.cat(on_triple, 3), still.expand(-1, -1, -1, state.sizes["factor"], 1)
        return zeros.scatter(3, triples[:, None].expand_as(values), values)

    stretches = by_factor(growth, still, (-steps).expm1())
    # What the third factor gains comes out of the first: only the pair's total matters.
    transfers = by_factor(-growth, still, growth)

    outcomes = []
    for triple, step, stretch, transfer in zip(triples, steps, stretches, transfers, strict=True):
        first, second, third = take(scores, triple).split(1, 1)
        movable = third * (first + second).sign()
        moved = torch.addcmul(vertices, stretch, vertices - take(vertices, triple[:, 1:2]))
        pair = Pair(state, torch.addcmul(scores, transfer, movable), moved, triple[:, :2])
        face_ratio = pair.face_ratio(data.log_face_mass)
        cases = pair.cases(pair.ends, take(log_odds, triple[:, :2]), ridge, face_ratio)
        log_density = pair.log_marginal(cases) + pair.log_held(ridge)
        log_density -= precision[None] @ _squares(moved - mean) / 2
        log_density += step * movable.sign().sum(-1, keepdim=True)
        inside = (pair.total.sign() == pair.total[0].sign()).all(-1, keepdim=True)
        picked = pick_opposite(state.random, log_density.where(inside, -torch.inf), step)
        pair.keep(picked)
        scores = pair.redraw(state.row_random, cases.choose(picked))
        vertices = choose(picked, moved)
        outcomes.append(picked)
    values = {"scores": scores.mT, "vertices": vertices}
    return values | (_tuned(state, "pivot_step", outcomes) if tune else {})


def split_or_merge(state: State[Mixtures]) -> Update:
    """A reversible jump between one vertex and two on a line through it.

    The weights split so that the chance of holding neither factor stays the same.
    """
    if state.sizes["factor"] == 1:
        return {}
    data, random, on = state.data, state.random, state["factor_on"]
    chains, components = state.chains, state.sizes["component"]
    coin, at_end, place, part, scale = random.uniform((5, chains, 1, 1), torch.float64)
    splitting, place = coin < 0.5, place * (at_end < 0.5)

    keys = random.uniform((2, *on.shape), torch.float64)
    first = (keys[0] + on).argmax(1, keepdim=True)
    eligible = (on ^ splitting[:, 0]).scatter(1, first, False)
    second = (keys[1] + eligible).argmax(1, keepdim=True)
    possible = (eligible.gather(1, second) & (second >= data.known))[..., None]
    index = torch.stack([first, second], 1)

    pair = Pair(state, state["scores"].mT, state["vertices"], index)
    mean, precision = (each[index[..., 0]] for each in vertex_prior(state))
    precision = precision[..., None]
    gap = random.normal((chains, 1, components), torch.float64)
    gap = gap * precision[:, 1:].rsqrt() / 3 ** (scale * _SPLIT_SCALES).floor()
    gap = gap.where(splitting, pair.ends.diff(dim=1))
    start = pair.ends[:, :1] - place * gap * splitting
    joined = start + place * gap
    ends = torch.stack([torch.cat([joined, start + gap], 1), torch.cat([start, start + gap], 1)])

    weights = state["weights"].gather(1, index[..., 0])[..., None]
    hazard = -(-weights).log1p().sum(1, keepdim=True)
    apart = (-torch.cat([part, 1 - part], 1) * hazard).expm1().neg().where(splitting, weights)
    together = torch.cat([-(-hazard).expm1(), torch.zeros_like(hazard)], 1)
    weights = torch.stack([together, apart]).clamp(max=LARGEST_WEIGHT)

    cases = pair.cases(ends, weights.logit(), data.alpha**-2, pair.face_ratio(data.log_face_mass))
    log_marginal, log_prior = pair.log_marginal(cases), _log_normal(ends - mean, precision)
    narrowing = 9.0 ** torch.arange(_SPLIT_SCALES, device=state.device, dtype=torch.float64)
    log_proposal = _log_normal(gap, precision[:, 1:] * narrowing).logsumexp(-1, keepdim=True)
    log_odds = (
        (log_marginal[1] + log_prior[1].sum(1, keepdim=True) - COST_OF_A_FACTOR)
        - (log_marginal[0] + log_prior[0, :, :1])
        + (hazard.log() - log_proposal + math.log(_SPLIT_SCALES))
    )
    accepted = random.accept(log_odds.where(splitting, -log_odds)) & possible

    picked = splitting.long()
    scores = pair.redraw(state.row_random, cases.choose(picked)).mT
    vertices = pair.with_ends(choose(picked, ends))
    kept = choose(picked, weights)[..., 0]
    proposal = {
        "scores": scores,
        "vertices": vertices,
        "weights": state["weights"].scatter(1, index[..., 0], kept),
        "factor_on": on.scatter(1, second, splitting[:, 0]),
    }
    return {
        name: value.where(accepted if value.ndim == 3 else accepted[:, 0], state[name])
        for name, value in proposal.items()
    }


def _moves(state: State, rounds: int) -> int:
    """`rounds` for each factor, and no more than there are ordered pairs."""
    return state.sizes["factor"] * min(rounds, state.sizes["factor"] - 1)


def _candidates(state: State) -> int:
    """With few rows a move's cost is its number of operations, and more candidates come free."""
    return min(max(_FREE_CELLS // state.sizes["row"], 2), _MOST_CANDIDATES)


def _steps(state: State, name: str, moves: int) -> Tensor:
    """(move, candidate, chain, 1, 1), with log-normal spacing, so that none is wasted near zero."""
    size = (moves, state.chains, 1, 1)
    spacing = state[name].view(-1, 1, 1) * (0.7 * state.random.normal(size, torch.float64)).exp()
    return (spacing * lattice_candidates(state.random, _candidates(state), size)).transpose(0, 1)


def _tuned(state: State, name: str, outcomes: list[Tensor]) -> dict[str, Tensor]:
    wanted = 1 - (1 - _ACCEPTANCE) ** math.log2(_candidates(state))
    excess = (torch.cat(outcomes, 1) > 0).double().mean((1, 2)) - wanted
    return {name: (state[name] * (0.1 * excess).exp()).clamp(1e-6, 0.5)}


def _squares(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1, keepdim=True)


def _log_normal(deviations: Tensor, precision: Tensor) -> Tensor:
    log_scale = deviations.shape[-1] * (precision / (2 * math.pi)).log()
    return (log_scale - precision * _squares(deviations)) / 2
