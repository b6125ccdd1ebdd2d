"""Where the chains start, how they cool, and how their counts of the factors are pooled."""

import torch
from torch import Tensor

from torchfa.kernels.random import RandomStream
from torchfa.priors.beg.mixtures import Mixtures
from torchfa.priors.beg.pairs import Pair, random_factors
from torchfa.samplers import State, Step, Update

_HOTTEST_NOISE = 0.1  # relative to the variance of the first principal component
_STARTING_PASSES = 10


def extreme_rows(
    random: RandomStream, points: Tensor, given: Tensor, count: int, chains: int
) -> Tensor:
    """Vertex component analysis (Nascimento and Bioucas-Dias, 2005): (chain, count, component).

    After the `given` vertices, each is the point farthest along a random direction that is
    orthogonal to those before it.
    """
    height = float(points.norm(dim=-1).max())
    lifted, given = (torch.nn.functional.pad(x, (0, 1), value=height) for x in (points, given))
    found = given.expand(chains, -1, -1)
    upward = torch.eye(lifted.shape[1], dtype=points.dtype, device=points.device)[None, -1:]
    while found.shape[1] < count:
        span = torch.linalg.qr((found if found.shape[1] else upward).mT).Q
        direction = random.normal((chains, 1, lifted.shape[1]), points.dtype)
        direction = direction - direction @ span @ span.mT
        found = torch.cat([found, lifted[(direction @ lifted.T).abs().argmax(-1)]], 1)
    return found[..., :-1]


def start(state: State[Mixtures], factors: int) -> Update:
    """Project for `factors` vertices, put them on extreme rows, and fit the proportions to them."""
    state.data = data = state.data.narrowed(factors)
    state.dtype = torch.float64
    for axis, size in (("factor", factors), ("component", len(data.basis))):
        state.reindex(axis, torch.full((state.chains, size), -1, device=state.device))
    given = data.vertex_mean[: data.known]
    vertices = extreme_rows(state.random, data.values, given, factors, state.chains)
    state.update({"noise_level": state.full((), data.shared_variance)})
    scores = state.full(("factor", "row"), 1 / factors)
    even_odds = scores.new_zeros(state.chains, 2, 1)
    for index in random_factors(state, _STARTING_PASSES * factors) if factors > 1 else ():
        pair = Pair(state, scores, vertices, index)
        scores = pair.redraw(state.row_random, pair.cases(pair.ends, even_odds, 1.0, 0.0))
    floor = state.full((), _HOTTEST_NOISE)
    return {"vertices": vertices, "scores": scores.mT, "noise_floor": floor}


def annealing(sweeps: int) -> Step:
    """Hold the noise above a floor that falls, in `sweeps` steps, to its expected level."""

    def cool(state: State[Mixtures]) -> Update:
        rate = (state.data.shared_variance / _HOTTEST_NOISE) ** (1 / sweeps)
        floor = state["noise_floor"] * rate
        return {"noise_floor": floor, "noise_level": state["noise_level"].maximum(floor)}

    return Step("anneal", cool)


def tally_count(state: State) -> Update:
    counts = torch.arange(1, state.sizes["count"] + 1, device=state.device)
    return {"count_visits": state["count_visits"] + (counts == state["factor_on"].sum(1)[:, None])}


def start_at_the_count(state: State[Mixtures]) -> Update:
    """Start again, with the number of factors that the chains together visited most."""
    state.update(tally_count(state))
    visits = state.data.teams.sum(state["count_visits"].sum(0))
    return start(state, 1 + int(visits.argmax()))
