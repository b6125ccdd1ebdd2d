"""The cumulative shrinkage process as published: a narrow normal spike, and sticks."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from torchfa.model import rank
from torchfa.model.observations import Observations
from torchfa.model.scores import draw_scores
from torchfa.model.start import start_regression
from torchfa.priors.base import Prior, require_positive
from torchfa.samplers import Quantity, Stage, State, Step, Update, Variable

_WIDEST_START = 100


class PublishedCUSP(Prior):
    """What `CUSP.published()` returns: Algorithms 1 and 2 of Legramanti, Durante and Dunson (2020).

        stick_m            ~ Beta(1, alpha), and the last stick is 1
        P(label_h = m)     = stick_m * prod_{i < m} (1 - stick_i); column h is active if label_h > h
        column_variance_h  ~ InverseGamma(2, scale=2) if column h is active, else it is 0.05

    These variances are in the data's own units, so the answer depends on those.
    """

    standardize = None
    noise_rate = 0.3
    default_warmup = 2000
    spike, slab_shape, slab_scale = 0.05, 2.0, 2.0

    def __init__(self, max_factors: int | None = None, *, alpha: float = 5.0) -> None:
        super().__init__(max_factors=max_factors)
        require_positive(alpha=alpha)
        self.alpha = alpha

    def variables(self, data: Observations) -> list[Variable]:
        return [
            Variable(
                "stick_logit", ("factor",), -math.log(self.alpha), torch.float64, stored=False
            ),
            Variable("column_active", ("factor",), False, torch.bool),
            Variable("column_variance", ("factor",), self.spike, torch.float64),
        ]

    def stick_shapes(self, state: State) -> tuple[Tensor, Tensor]:
        """The two parameters of each stick's beta prior, (chain, factor)."""
        ones = state.full(["factor"], 1.0, torch.float64)
        return ones, self.alpha * ones

    def draw_prior(self, state: State) -> Update:
        nothing = state.full(["factor"], 0.0, torch.float64)
        sticks = state.random.beta_logit(*self.stick_shapes(state))
        _, active = _draw_labels(state, sticks, nothing)
        variance = state.random.inverse_gamma(self.slab_shape, self.slab_scale + nothing)
        return self._values(sticks, active, variance)

    def loading_precision(self, state: State) -> Tensor:
        return 1 / state["column_variance"][:, None]

    def conditional_update(self, state: State) -> Update:
        half = state.sizes["variable"] / 2
        energy = state["loadings"].double().square().sum(1) / 2
        shape, scale = self.slab_shape + half, self.slab_scale + energy
        log_slab = math.lgamma(shape) - math.lgamma(self.slab_shape) - shape * scale.log()
        log_slab += self.slab_shape * math.log(self.slab_scale)
        log_spike = -half * math.log(self.spike) - energy / self.spike
        counts, active = _draw_labels(state, state["stick_logit"], log_slab - log_spike)
        later = state.sizes["factor"] - counts.cumsum(1)
        counts[:, -1].zero_()  # the last label takes what is left, so its stick plays no part
        first, second = self.stick_shapes(state)
        sticks = state.random.beta_logit(first + counts, second + later)
        return self._values(sticks, active, state.random.inverse_gamma(shape, scale))

    def quantities(self, state: State) -> list[Quantity]:
        count = Quantity("n_factors", (), lambda state: state["column_active"].sum(1))
        return [*super().quantities(state), count]

    def capacity_limit(self, state: State) -> int:
        return super().capacity_limit(state) + 1  # the last column is never active

    def stages(self, data: Observations, warmup: int) -> list[Stage]:
        """The paper adapts from sweep 500, about one time in three; here that ends with warm-up."""
        exact, wide, adapting = self.sweep(data, self.relaxation), warmup // 4, warmup // 2
        return [
            Stage("wide", self.sweep(data), wide, self.start),
            Stage("adapt", [Step("resize", self.resize, 3, on_host=True), *exact], adapting),
            Stage("burn in", list(exact), warmup - wide - adapting),
            Stage("sampling", list(exact), 0, sampling=True),
        ]

    def start(self, state: State) -> Update:
        """Start, like the paper, with a standard normal column for each variable."""
        state.data = state.data.in_float64()  # unscaled columns may differ widely in size
        start_regression(state)
        rank.resize(state, min(self.capacity_limit(state), _WIDEST_START))
        state.update({"loadings": state.random.normal(state["loadings"].shape)})
        state.update(self.conditional_update(state))
        return draw_scores(state)

    def resize(self, state: State) -> Update:
        active = state["column_active"]
        size = min(int(active.sum(1).max()) + 1, active.shape[1])
        if size == active.shape[1]:
            size = min(size + 1, self.capacity_limit(state))
        return rank.resize(state, size, active)

    def _values(self, sticks: Tensor, active: Tensor, slab_variance: Tensor) -> Update:
        variance = slab_variance.where(active, self.spike)
        return {"stick_logit": sticks, "column_active": active, "column_variance": variance}

    def __repr__(self) -> str:
        return super().__repr__().replace("PublishedCUSP(", "CUSP.published(")


def _draw_labels(state: State, stick_logit: Tensor, evidence: Tensor) -> tuple[Tensor, Tensor]:
    """Label each column, given its log `evidence` for the slab over the spike.

    Returns the number of columns with each label, and which columns are active.
    """
    breaks = stick_logit[:, :-1]
    log_weights = pad(logsigmoid(breaks), (0, 1)) + pad(logsigmoid(-breaks).cumsum(1), (1, 0))
    position = torch.arange(state.sizes["factor"], device=state.device)
    is_slab = position > position[:, None]
    labels = state.random.categorical(log_weights[:, None] + evidence[..., None] * is_slab)
    return (labels[..., None] == position).sum(1).double(), labels > position
