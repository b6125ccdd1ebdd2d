"""BeG as its paper defines it, with conditionals that sample that definition exactly."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from torchfa.data.encoding import Inputs
from torchfa.kernels.random import RandomStream
from torchfa.kernels.truncated import truncated_normal
from torchfa.model.observations import Observations
from torchfa.model.simplex_densities import log_truncations, sequential_log_density
from torchfa.priors.beg import conditionals
from torchfa.priors.beg.encoding import MixtureEncoding
from torchfa.priors.beg.mixtures import Mixtures
from torchfa.priors.beg.pairs import Pair, random_factors
from torchfa.priors.beg.prior import DEFAULT_CAPACITY, BeG
from torchfa.priors.beg.warmup import extreme_rows
from torchfa.samplers import Stage, State, Step, Update, Variable

_CERTAIN = 1000.0  # log odds whose complement is zero in float64


class PublishedBeG(BeG):
    """Equation (8) for the proportions, with a weight per row, and non-negative signatures.

    Factor by factor, a proportion is zero or a normal cut off at what is left; the last factor
    takes the rest. The signatures' prior means are extreme rows of the data.
    """

    score_prior = "sequential"

    def __init__(
        self,
        n_factors: int = DEFAULT_CAPACITY,
        *,
        alpha: float = 1.0,
        noise_power: float | None = 0.0,
        **settings: Any,
    ) -> None:
        if settings.get("max_factors") is not None:
            raise ValueError("The published model has no count: give its library as n_factors.")
        super().__init__(n_factors, alpha=alpha, noise_power=noise_power, **settings)
        self.default_warmup = 1000

    def __repr__(self) -> str:
        return super().__repr__().replace(type(self).__name__, "BeG.published")

    def encode(self, inputs: Inputs) -> MixtureEncoding:
        encoding = super().encode(inputs)
        points, means = map(torch.from_numpy, (encoding.coordinates, encoding.vertex_mean))
        fixed = RandomStream(0, points.device, points.dtype)  # one prior, whatever the fit's seed
        found = extreme_rows(fixed, points, means[: len(encoding.known)], len(means), 1)
        return dataclasses.replace(encoding, vertex_mean=found[0].numpy())

    def variables(self, data: Observations) -> list[Variable]:
        return [Variable("row_weights", ("row",), 0.5, torch.float64)]

    def draw_prior(self, state: State) -> Update:
        return {"row_weights": state.row_random.uniform(state.shape("row"), torch.float64)}

    def conditional_update(self, state: State) -> Update:
        """Equation (16), less the last factor, which the weight does not govern."""
        present = state["scores"][..., :-1].sign().sum(-1)
        logit = state.row_random.beta_logit(1 + present, state.sizes["factor"] - present)
        return {"row_weights": logit.sigmoid()}

    def noise_prior(self, data: Mixtures) -> tuple[float, float]:
        """This makes the noise's conditional equation (17)."""
        return data.leftover_cells / 2, data.leftover_square / 2

    def log_score_prior(self, state: State) -> Tensor:
        return sequential_log_density(state["scores"], self.alpha).sum(1)

    def stages(self, data: Observations, warmup: int) -> list[Stage]:
        steps = [
            Step("scores", self.draw_scores),
            Step("vertices", draw_nonnegative_vertices),
            Step("prior", self.conditional_update),
            Step("noise", lambda s: conditionals.draw_noise(s, *self.noise_prior(s.data))),
        ]
        return [
            Stage("burn in", steps, warmup, self.start),
            Stage("sampling", list(steps), 0, sampling=True),
        ]

    def start(self, state: State) -> Update:
        values = dict(super().start(state))
        _, reach = _chord(_origin(state), values["vertices"] @ state.data.basis)
        values["vertices"] = values["vertices"] * (0.99 * reach).clamp(max=1)
        scores = values["scores"].clone()
        scores[..., -1] += 1e-3
        return values | {"scores": scores / scores.sum(-1, keepdim=True)}

    def draw_scores(self, state: State) -> Update:
        """Pair draws that ignore the normalisers of (8), corrected row by row by Metropolis."""
        if (factors := state.sizes["factor"]) == 1:
            return {}
        scores, log_odds = state["scores"].mT, state["row_weights"].logit(1e-15)[:, None]
        normaliser = log_truncations(scores.mT, self.alpha)
        for index in random_factors(state, factors):
            pair, last = Pair(state, scores, state["vertices"], index), index == factors - 1
            ridge = (~last).double() / self.alpha**2
            cases = pair.cases(pair.ends, log_odds.where(~last, _CERTAIN), ridge, 0.0)
            proposal = pair.redraw(state.row_random, cases)
            proposed = log_truncations(proposal.mT, self.alpha)
            accepted = state.row_random.accept(normaliser - proposed)
            scores = proposal.where(accepted[:, None], scores)
            normaliser = proposed.where(accepted, normaliser)
        return {"scores": scores.mT}

    def draw_prior_vertices(self, state: State) -> Tensor:
        vertices = super().draw_prior_vertices(state)
        while not (kept := _feasible(state, vertices)).all():
            vertices = vertices.where(kept, super().draw_prior_vertices(state))
        return vertices

    def draw_prior_scores(self, state: State) -> Tensor:
        random, log_odds = state.row_random, state["row_weights"].logit()
        left, scores = torch.ones_like(log_odds), []
        for _ in range(state.sizes["factor"] - 1):
            part = self.alpha * truncated_normal(random, torch.zeros_like(left), left / self.alpha)
            scores.append(part * random.bernoulli(log_odds))
            left = left - scores[-1]
        return torch.stack([*scores, left], -1)


def draw_nonnegative_vertices(state: State[Mixtures]) -> Update:
    """Equation (13), vertex by vertex: a plain draw if it is feasible, else a hit-and-run step."""
    random, basis = state.random, state.data.basis
    precision, linear = conditionals.vertex_conditional(state)
    vertices = state["vertices"].clone()
    noise, directions = random.normal((2, *vertices.shape), vertices.dtype)
    directions = directions / directions.norm(dim=-1, keepdim=True)
    lower, upper = _chord(_origin(state) + vertices @ basis, directions @ basis)
    for k in range(vertices.shape[1]):
        sd = precision[:, k, k, None].rsqrt()
        to_mean = (linear[:, k] - (precision[:, k, None] @ vertices)[:, 0]) * sd**2
        plain = vertices[:, k] + to_mean + sd * noise[:, k]
        along = (to_mean * directions[:, k]).sum(-1, keepdim=True)
        step = truncated_normal(random, (lower[:, k] - along) / sd, (upper[:, k] - along) / sd)
        on_chord = vertices[:, k] + (along + sd * step) * directions[:, k]
        vertices[:, k] = plain.where(_feasible(state, plain), on_chord)
    return {"vertices": vertices}


def _origin(state: State[Mixtures]) -> Tensor:
    """The mean row, lifted where it is not positive, so that some vertex is always feasible."""
    return state.data.origin.maximum(1e-6 * state.data.origin.mean())


def _feasible(state: State[Mixtures], vertices: Tensor) -> Tensor:
    return (_origin(state) + vertices @ state.data.basis).amin(-1, keepdim=True) >= 0


def _chord(signatures: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest x that leave `signatures + x * direction` non-negative."""
    rate = direction / signatures.clamp(min=1e-100)
    rising, falling = rate.amax(-1, keepdim=True), -rate.amin(-1, keepdim=True)
    return -1 / rising.clamp(min=1e-100), 1 / falling.clamp(min=1e-100)
