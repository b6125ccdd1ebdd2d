"""The birth or death of one column of loadings, with the scores integrated out.

Everything here is in units of the noise. Without the column, a row has covariance
O = I + L L'. With a column l, and t = l' O^-1 l, the log likelihood gains
`|Y O^-1 l|^2 / (2 (1 + t)) - n log(1 + t) / 2`.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchfa.kernels import power
from torchfa.kernels.linalg import diagonal, identity_like, inverse_cholesky
from torchfa.model import rank, statistics
from torchfa.samplers import State

POWER_ITERATIONS = 10


class Remainder:
    """The covariance O that the loadings `others` (chain, factor, variable) leave."""

    def __init__(self, others: Tensor) -> None:
        self.others = others
        gram = others @ others.mT
        root = inverse_cholesky(gram + identity_like(gram))
        self.log_determinant = -2 * diagonal(root).log().sum(-1)
        self.reduction = root @ others

    def solve(self, vectors: Tensor) -> Tensor:
        """`vectors @ O^-1`, by Woodbury's identity."""
        return power.reduce(vectors, self.reduction)

    def draw(self, state: State) -> Tensor:
        """(chain, 1, variable) from N(0, O)."""
        chains, factors, variables = self.others.shape
        draws = state.random.normal((chains, 1, factors + variables), state.dtype).double()
        return draws[..., factors:] + draws[..., :factors] @ self.others


def dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum((1, 2))


def data_energy(state: State, solved: Tensor) -> Tensor:
    """`|Y solved|^2`, (chain,)."""
    projected = statistics.combine_variables(state, solved * statistics.noise_weights(state))
    return statistics.row_products(state, projected.double(), projected.double().mT)[:, 0, 0]


def log_likelihood_gain(state: State, remainder: Remainder, column: Tensor) -> Tensor:
    solved = remainder.solve(column)
    size = dot(solved, column)
    return (data_energy(state, solved) / (1 + size) - state.data.rows * size.log1p()) / 2


class Proposal(NamedTuple):
    """An equal mixture of a weak column in any direction and the strongest direction left.

    The density is N(0, weak O) / 2 + N(mean, spread O) / 4 + N(-mean, spread O) / 4. `eigenvalue`
    is the data's variance along `mean`, in units of O.
    """

    mean: Tensor
    spread: Tensor
    weak: float
    eigenvalue: Tensor

    @classmethod
    def fit(cls, state: State, remainder: Remainder) -> "Proposal":
        rows, variables = state.data.rows, state.sizes["variable"]
        weights = statistics.noise_weights(state)
        problem = (state.random.normal(weights.shape).double(), remainder.reduction, weights)
        if (scatter := statistics.scatter(state)) is not None:
            direction = power.iterate_on_matrix(*problem, scatter, POWER_ITERATIONS)
        else:
            product = functools.partial(statistics.scatter_product, state)
            direction = power.iterate(*problem, product, POWER_ITERATIONS)
        solved = remainder.solve(direction)
        norm = dot(solved, direction).sqrt().clamp_(min=1e-300)[:, None, None]
        eigenvalue = data_energy(state, solved / norm) / rows

        # The spiked covariance model gives a factor's strength from its sample eigenvalue, and
        # the part of that strength which lies along the sample eigenvector.
        ratio = variables / rows
        excess = (eigenvalue - 1 - ratio).clamp(min=2 * ratio**0.5)
        strength = (excess + (excess**2 - 4 * ratio).clamp(min=0).sqrt()) / 2
        aligned = ((strength**2 - ratio) / (strength + ratio)).clamp(min=0)
        mean = direction * (aligned.sqrt()[:, None, None] / norm)
        return cls(mean, (strength - aligned) / variables, (rows * variables) ** -0.5, eigenvalue)

    def draw(self, state: State, remainder: Remainder) -> Tensor:
        choice = state.random.uniform(self.spread.shape)
        sign = (choice > 0.75).double() - (choice < 0.25).double()
        scale = self.spread.where(sign != 0, self.weak).sqrt()
        return sign[:, None, None] * self.mean + scale[:, None, None] * remainder.draw(state)

    def log_density(self, remainder: Remainder, column: Tensor, free: Tensor | int) -> Tensor:
        """The density of the `free` entries; the others are zero in every argument."""
        vectors = torch.cat([column, self.mean], 1)
        size, overlap, _, mean_size = (remainder.solve(vectors) @ vectors.mT).flatten(1).unbind(1)
        weak = -(size / self.weak + free * math.log(self.weak)) / 2
        strong = -((size + mean_size) / self.spread + free * self.spread.log()) / 2
        tilt = overlap / self.spread
        mixture = weak.logaddexp(strong + tilt.logaddexp(-tilt) - math.log(2)) - math.log(2)
        return mixture - (remainder.log_determinant + free * math.log(2 * math.pi)) / 2


def strongest_direction(state: State) -> tuple[Tensor, Tensor]:
    """The best column (chain, 1, variable) to add, and whether it stands above the noise."""
    proposal = Proposal.fit(state, Remainder(statistics.whitened_loadings(state)))
    column = (proposal.mean / statistics.noise_weights(state)).to(state.dtype)
    return column, proposal.eigenvalue > 1.25 * rank.noise_edge(state)


class Change(NamedTuple):
    """A proposed `birth` (chain,) or death in `slot` (chain, factor), which is one-hot or empty.

    `column` (chain, 1, variable) is in the data's units and has `free` non-zero entries.
    `log_odds` is the Metropolis-Hastings ratio of the birth, but for the prior of the column.
    """

    birth: Tensor
    slot: Tensor
    column: Tensor
    free: Tensor
    log_odds: Tensor

    def decide(self, state: State, log_prior: Tensor) -> Tensor:
        """`slot` where the change is accepted. `log_prior` is the intensity of such columns."""
        log_ratio = self.log_odds + log_prior
        return self.slot & state.random.accept(log_ratio.where(self.birth, -log_ratio))[:, None]


def propose(state: State, active: Tensor, gate_logit: Tensor | None = None) -> Change:
    """Propose a birth in a free slot, or the death of an active column, weak ones above all.

    With `gate_logit` (chain, variable, factor), a new column takes its zeros from their prior.
    """
    whitened, weights = statistics.whitened_loadings(state), statistics.noise_weights(state)
    frailty = _log_frailty(diagonal(statistics.loading_gram(state))).where(active, -math.inf)
    birth = state.random.uniform(state.shape()) < 0.5
    eligible = active != birth[:, None]
    choice = state.random.categorical(frailty.where(active, 0).where(eligible, -math.inf))
    slot = eligible & (torch.arange(active.shape[1], device=state.device) == choice[:, None])

    remainder = Remainder(whitened * ~slot[..., None])
    proposal = Proposal.fit(state, remainder)
    old = slot[:, None].double() @ whitened
    new, support, on_support = proposal.draw(state, remainder), torch.ones_like(old), remainder
    if gate_logit is not None:
        gates = state.random.bernoulli(slot[:, None].double() @ gate_logit.mT)
        support = gates.where(birth[:, None, None], old != 0).double()
        proposal = proposal._replace(mean=proposal.mean * support)
        on_support = Remainder(remainder.others * support)
    column, free = (new * support).where(birth[:, None, None], old), support.sum((1, 2))

    own = _log_frailty(dot(column, column))
    log_picked = own - own.logaddexp(frailty.masked_fill(slot, -math.inf).logsumexp(1))
    log_proposal = proposal.log_density(on_support, column, free) + dot(weights.log(), support)
    log_odds = log_likelihood_gain(state, remainder, column) + log_picked - log_proposal
    return Change(birth, slot, column / weights, free, log_odds)


def _log_frailty(square_norm: Tensor) -> Tensor:
    return -2 * (square_norm + 1e-12).log()
