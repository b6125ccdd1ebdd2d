"""The multiplicative gamma process."""

import functools
from typing import Self

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal
from torchfa.model import statistics
from torchfa.model.linear_moves import scale_columns
from torchfa.model.observations import Observations
from torchfa.model.rotations import rotate_heavy_tailed
from torchfa.priors.base import ADAPT_EVERY, Prior, detectable_variance, require_positive
from torchfa.priors.registry import register_prior
from torchfa.samplers import State, Step, Update, Variable, derived

_LARGEST_PRECISION = 1e24  # its products must fit in float32


@register_prior("mgp")
class MGP(Prior):
    """Bhattacharya and Dunson (2011), Sparse Bayesian infinite factor models, Biometrika 98.

        loading_jh        ~ N(0, 1 / (local_precision_jh * shrinkage_1 * ... * shrinkage_h))
        local_precision   ~ Gamma(degrees / 2, rate=degrees / 2)
        shrinkage_h       ~ Gamma(first_shape if h = 1 else later_shape, rate=shrinkage_rate_h)
        shrinkage_rate_h  ~ Gamma(rate_shape, mean=first_rate if h = 1 else 1)

    The paper fixes the rates, as `rate_shape=None` does. Learning them lets the precision leap
    after the last real factor; where it cannot, that factor is squeezed or false ones follow it.
    The paper's `later_shape` of 3.1 switches weak factors on and off too slowly to converge.
    `first_rate=None` is 5 / sqrt(n p), which follows the size of loading that the data can show.
    """

    def __init__(
        self,
        n_factors: int | None = None,
        max_factors: int | None = None,
        *,
        first_shape: float = 2.1,
        later_shape: float = 1.5,
        first_rate: float | None = None,
        rate_shape: float | None = 4.0,
        degrees: float = 3.0,
        noise_rate: float | None = None,
    ) -> None:
        super().__init__(n_factors, max_factors)
        require_positive(first_shape=first_shape, later_shape=later_shape, first_rate=first_rate)
        require_positive(rate_shape=rate_shape, degrees=degrees, noise_rate=noise_rate)
        self.first_shape, self.later_shape, self.first_rate = first_shape, later_shape, first_rate
        self.rate_shape, self.degrees, self.noise_rate = rate_shape, degrees, noise_rate

    @classmethod
    def published(cls, n_factors: int | None = None, max_factors: int | None = None) -> Self:
        """The paper's shapes and fixed rates."""
        return cls(
            n_factors, max_factors, later_shape=3.1, first_rate=1.0, rate_shape=None, noise_rate=0.3
        )

    def variables(self, data: Observations) -> list[Variable]:
        return [
            Variable("local_precision", ("variable", "factor"), fill=1.0, stored=False),
            Variable("shrinkage", ("factor",), fill=1.0, dtype=torch.float64),
            Variable("shrinkage_rate", ("factor",), fill=1.0, dtype=torch.float64, stored=False),
        ]

    def draw_prior(self, state: State) -> Update:
        half = self.degrees / 2
        local = state.random.gamma(half, state.full(["factor", "variable"], half)).mT
        rates = self._draw_rates(state, 0.0, 0.0)
        shrinkage = state.random.gamma(self.shapes(state), rates)
        return {"local_precision": local, "shrinkage": shrinkage, "shrinkage_rate": rates}

    def loading_precision(self, state: State) -> Tensor:
        return state["local_precision"] * _column_precision(state)

    def conditional_update(self, state: State) -> Update:
        energy = _energy(state, state["loadings"])
        local = self._draw_local(state, energy)
        column_energy = energy.mul_(local).sum(1).double()
        shrinkage, _ = self._scale_precisions(state, state.sizes["variable"], column_energy)
        rates = self._draw_rates(state, self.shapes(state), shrinkage)
        return {"local_precision": local, "shrinkage": shrinkage, "shrinkage_rate": rates}

    def sweep(self, data: Observations, relaxation: float = 0.0) -> list[Step]:
        # With many rows a weak column's scores hold its loadings tightly, so they need momentum.
        tall = data.rows >= 20 * data.sizes["variable"]
        steps = super().sweep(data, min(relaxation, -0.97) if tall and relaxation else relaxation)
        collapsed = any(step.name == "collapsed rotation" for step in steps)
        return [step for step in steps if not (collapsed and step.name == "rotate")]

    def scale_moves(self) -> list[Step]:
        return [Step("scale", self._scale), Step("collapsed rotation", self._rotate)]

    def start_own_variables(self, state: State, components: int) -> None:
        """Start from the fill values: a prior draw would shrink the later components away."""
        for _ in range(20):
            state.update(self.conditional_update(state))

    def growth_steps(self) -> list[Step]:
        return [
            Step("sort columns", self._sort_columns, ADAPT_EVERY, True),
            *super().growth_steps(),
        ]

    def _sort_columns(self, state: State) -> Update:
        """Put the weak columns last. No exact step carries one past a strong column."""
        log_precision, order = state["shrinkage"].log().cumsum(1).sort(1)
        state.reindex("factor", order)
        shrinkage = torch.nn.functional.pad(log_precision, (1, 0)).diff().exp()
        rates = self._draw_rates(state, self.shapes(state), shrinkage)
        return {"shrinkage": shrinkage, "shrinkage_rate": rates}

    def _draw_local(self, state: State, energy: Tensor) -> Tensor:
        return state.random.gamma((self.degrees + 1) / 2, energy + self.degrees / 2)

    def _rotate(self, state: State) -> Update:
        """Rotate with the local precisions integrated out, which leaves Student's t."""
        precision = _column_precision(state)[:, 0].double()
        moved = rotate_heavy_tailed(state, precision, self.degrees)
        local = self._draw_local(state, _energy(state, moved["loadings"]))
        return {**moved, "local_precision": local}

    def _scale(self, state: State) -> Update:
        """Scale each column's squared scores and its precision together; the loadings give way."""
        energy = diagonal(statistics.score_gram(state)) / 2
        shrinkage, scale = self._scale_precisions(state, state.data.rows, energy)
        return {**scale_columns(state, scale), "shrinkage": shrinkage}

    def _scale_precisions(self, state: State, count: int, energy: Tensor) -> tuple[Tensor, Tensor]:
        """Multiply each column's precision by a u with likelihood `u^(count / 2) exp(-u energy)`.

        The column's shrinkage term gains u and the next one loses it, so no other column changes:
        drawing one term alone would move all later columns, and so hardly moves. The proposal is
        u's conditional but for the next term's prior. Even columns go together, then odd ones.
        Returns the new shrinkage and u.
        """
        following = functools.partial(torch.nn.functional.pad, pad=(-1, 1))
        shapes, rates = self.shapes(state), state["shrinkage_rate"]
        shapes = shapes - following(shapes) + count / 2
        shrinkage, total = state["shrinkage"].clone(), torch.ones_like(energy)
        # A proposal needs a positive shape, which a very small count may not give.
        draws = state.random.gamma(shapes.clamp(min=0.5), total)
        surplus = shapes - shapes.clamp(min=0.5)
        for parity in (0, 1):
            proposal = draws / (energy + rates * shrinkage)
            log_ratio = following(rates * shrinkage) * (1 - 1 / proposal) + surplus * proposal.log()
            scale = proposal.where(state.random.accept(log_ratio), 1.0)
            scale[:, 1 - parity :: 2].fill_(1)
            shrinkage *= scale
            shrinkage[:, 1:] /= scale[:, :-1]
            total *= scale
        return shrinkage, total

    def shapes(self, state: State) -> Tensor:
        """The gamma shape of each shrinkage term, (chain, factor)."""
        return _first_and_later(state, self.first_shape, self.later_shape)

    def _draw_rates(
        self, state: State, shapes: Tensor | float, shrinkage: Tensor | float
    ) -> Tensor:
        """The rates given `shrinkage` terms of these `shapes`; zeros give a draw from the prior."""
        mean = _first_and_later(state, self.first_rate or 5 * detectable_variance(state), 1.0)
        if self.rate_shape is None:
            return mean
        return state.random.gamma(self.rate_shape + shapes, self.rate_shape / mean + shrinkage)


def _first_and_later(state: State, first: float, later: float) -> Tensor:
    values = state.full(["factor"], later, torch.float64)
    values[:, 0].fill_(first)
    return values


@derived("shrinkage")
def _column_precision(state: State) -> Tensor:
    return state["shrinkage"].cumprod(1).clamp_(max=_LARGEST_PRECISION).to(state.dtype)[:, None]


def _energy(state: State, loadings: Tensor) -> Tensor:
    return loadings.square().mul_(_column_precision(state) / 2)
