"""The cumulative shrinkage process, with a spike at exactly zero."""

import math

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal
from torchfa.kernels.metropolis import gamma_multiplier
from torchfa.model import births, rank, statistics
from torchfa.model.linear_moves import scale_columns
from torchfa.model.loadings import count_free
from torchfa.model.noise import where_learned
from torchfa.model.observations import Observations
from torchfa.priors.base import ADAPT_EVERY, Prior, detectable_variance, require_positive
from torchfa.priors.published_cusp import PublishedCUSP
from torchfa.priors.registry import register_prior
from torchfa.samplers import Quantity, State, Step, Update, Variable


@register_prior("cusp")
class CUSP(Prior):
    """Legramanti, Durante and Dunson (2020), Bayesian cumulative shrinkage for infinite
    factorizations, Biometrika 107.

        number of active columns  ~ Poisson(alpha), up to the capacity
        column_variance_h         ~ InverseGamma(slab_shape, scale=slab_scale)
        loading_jh                ~ N(0, column_variance_h) if column h is active, else 0

    The Poisson law is the paper's stick-breaking with the sticks and the order summed out.
    `slab_scale=None` is max(3, 120 / p) / sqrt(n p), close to the smallest loading variance that
    the data can show. Columns that weak come and go easily, and carry chains between ranks.
    """

    def __init__(
        self,
        n_factors: int | None = None,
        max_factors: int | None = None,
        *,
        alpha: float = 5.0,
        slab_shape: float = 2.0,
        slab_scale: float | None = None,
        noise_rate: float | None = None,
    ) -> None:
        super().__init__(n_factors, max_factors)
        require_positive(alpha=alpha, slab_shape=slab_shape, slab_scale=slab_scale)
        require_positive(noise_rate=noise_rate)
        self.alpha, self.slab_shape, self.slab_scale = alpha, slab_shape, slab_scale
        self.noise_rate = noise_rate

    @staticmethod
    def published(max_factors: int | None = None, *, alpha: float = 5.0) -> PublishedCUSP:
        """The paper's own prior and adaptation, on data that are centred but not scaled."""
        return PublishedCUSP(max_factors, alpha=alpha)

    def variables(self, data: Observations) -> list[Variable]:
        return [
            Variable("column_active", ("factor",), fill=False, dtype=torch.bool),
            Variable("column_variance", ("factor",), fill=1.0, dtype=torch.float64),
        ]

    def draw_prior(self, state: State) -> Update:
        capacity = state.sizes["factor"]
        counts = torch.arange(capacity + 1, device=state.device, dtype=torch.float64)
        log_weights = counts * math.log(self.alpha) - (counts + 1).lgamma()
        count = state.random.categorical(log_weights.expand(state.chains, -1))[:, None]
        place = state.random.uniform(state.shape("factor")).argsort()
        scale = state.full(["factor"], self._slab_scale(state), torch.float64)
        return {
            "column_active": place < (self.n_factors or count),
            "column_variance": state.random.inverse_gamma(self.slab_shape, scale),
        }

    def loading_precision(self, state: State) -> Tensor:
        return 1 / state["column_variance"][:, None]

    def loading_mask(self, state: State) -> Tensor:
        return state["column_active"][:, None]

    def conditional_update(self, state: State) -> Update:
        free = count_free(state, self.free_loadings(state))
        variance = state.random.inverse_gamma(*self._slab_given(state, state["loadings"], free))
        return {"column_variance": variance}

    def scale_moves(self) -> list[Step]:
        return [Step("scale", self.scale)]

    def rank_moves(self, data: Observations) -> list[Step]:
        # With many variables the move is dear, and it is seldom accepted.
        every = min(math.ceil(data.sizes["variable"] / 100), 5)
        return [] if self.n_factors else [Step("birth or death", self._birth_or_death, every)]

    def quantities(self, state: State) -> list[Quantity]:
        count = Quantity("active_columns", (), lambda state: state["column_active"].sum(1))
        return [*super().quantities(state), count]

    def _slab_scale(self, state: State) -> float:
        return self.slab_scale or max(3, 120 / state.sizes["variable"]) * detectable_variance(state)

    def _slab_given(self, state: State, loadings: Tensor, free: Tensor) -> tuple[Tensor, Tensor]:
        """The shape and scale of a column's variance, given its `free` non-zero loadings."""
        squares = loadings.square().sum(1).double()
        return self.slab_shape + free.double() / 2, self._slab_scale(state) + squares / 2

    def scale(self, state: State, scores: Tensor | None = None) -> Update:
        """Scale a column's scores by sqrt(u) and its variance by 1 / u, with u from its gamma.

        `scores` (chain, factor) counts each column's free scores, if not every row has one.
        """
        variance, count = state["column_variance"], state.data.rows if scores is None else scores
        rate = diagonal(statistics.score_gram(state)) / 2 + self._slab_scale(state) / variance
        scale = gamma_multiplier(state.random, count / 2 + self.slab_shape, rate)
        return {**scale_columns(state, scale), "column_variance": variance / scale}

    def _birth_or_death(self, state: State) -> Update:
        """Switch one column on or off, with its variance and all the scores integrated out."""
        change = births.propose(state, state["column_active"], self.gate_logit(state))
        free = change.free[:, None]
        shape, scale = self._slab_given(state, change.column.mT, free)
        log_slab = (
            shape.lgamma()
            - shape * scale.log()
            + self.slab_shape * math.log(self._slab_scale(state))
            - math.lgamma(self.slab_shape)
            - free * (math.log(2 * math.pi) / 2)
        )
        switched = change.decide(state, math.log(self.alpha) + log_slab[:, 0])
        born = change.birth[:, None]
        variance = state.random.inverse_gamma(
            shape.where(born, self.slab_shape), scale.where(born, self._slab_scale(state))
        )
        new = (change.column * born[..., None]).to(state.dtype)
        return {
            "loadings": new.where(switched[..., None], state["loadings"].mT).mT,
            "column_active": state["column_active"] ^ switched,
            "column_variance": variance.where(switched, state["column_variance"]),
            "scores_stale": state["scores_stale"] | switched.any(1),
        }

    # Warm-up

    def start_own_variables(self, state: State, components: int) -> None:
        slots = torch.arange(state.sizes["factor"], device=state.device)
        active = (slots < (self.n_factors or components)).repeat(state.chains, 1)
        state.update({"column_active": active, "loadings": state["loadings"] * active[:, None]})
        state.update(self.conditional_update(state))

    def search_steps(self) -> list[Step]:
        return [] if self.n_factors else [Step("prune", self._prune, ADAPT_EVERY, on_host=True)]

    def resize(self, state: State) -> Update:
        active = state["column_active"]
        wanted = min(int(active.sum(1).max()) + rank.SPARE_COLUMNS, self.capacity_limit(state))
        # Each change of shape costs a new CUDA graph, so a column or two too many may stay.
        return {} if 0 <= active.shape[1] - wanted <= 2 else rank.resize(state, wanted, active)

    def _forced_birth(self, state: State) -> Update:
        """Switch on a spare column wherever the data still hold a direction above the noise."""
        active = state["column_active"]
        column, found = births.strongest_direction(state)
        born = found[:, None] & ~active & ((~active).cumsum(1) == 1)
        loadings = column.where(born[..., None], state["loadings"].mT).mT
        return self._restart(state, {"loadings": loadings, "column_active": active | born})

    def _prune(self, state: State) -> Update:
        """Turn to the principal axes, and hand the weak ones back to the noise."""
        strengths, axes = rank.principal_axes(rank.strength_grams(state))
        keep = strengths.flip(1) > 2 * rank.noise_edge(state)
        loadings = (axes.flip(2).mT.to(state.dtype) @ state["loadings"].mT).mT
        noise = state["noise_variance"] + (loadings * ~keep[:, None]).square().sum(2)
        kept = {
            "loadings": loadings * keep[:, None],
            "noise_variance": where_learned(state, noise, 1.0),
        }
        return self._restart(state, {**kept, "column_active": keep})
