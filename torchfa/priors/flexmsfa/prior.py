"""The prior, and the schedule that samples it."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from torchfa.data.encoding import Inputs
from torchfa.model import noise, statistics
from torchfa.model.collapsed_columns import prioritise_columns
from torchfa.model.observations import Observations
from torchfa.priors.base import ADAPT_EVERY, Prior, require_positive
from torchfa.priors.cusp import CUSP
from torchfa.priors.flexmsfa import adaptation, group_noise, roles
from torchfa.priors.flexmsfa.columns import ColumnUpdate
from torchfa.priors.flexmsfa.gates import Gates, SampleGates, SingleGates, SubsetGates, gate_logits
from torchfa.priors.flexmsfa.groups import GroupedEncoding
from torchfa.priors.flexmsfa.reach import trade_reach
from torchfa.priors.flexmsfa.shear import shear_gated
from torchfa.priors.registry import register_prior
from torchfa.samplers import Quantity, Stage, State, Step, Update, Variable

# Passes to a sweep, where chains drift: latent values make each pass a short one.
_DRIFTING_PASSES, _SETTLING_PASSES = 4, 20


@register_prior("flexmsfa")
class FlexMSFA(Prior):
    """Bortolato and Canale's flexible multi-study factor model, published as APAFA.

        shared columns    ~ Poisson(shared_alpha), open in every row
        specific columns  ~ Poisson(specific_alpha), open in row i with probability
                            sigmoid(design_i . gate_effects_h + group_effects_h,group(i))
        gate_effects      ~ N(0, gate_sd^2), and group_effects ~ N(0, group_sd^2)
        score_ih          ~ N(0, 1) if column h is open in row i, else 0

    The loadings are as under CUSP. `n_factors` and `max_factors` count both kinds of column.

    Args:
        groups: a label for each row; or a table, whose first column of text or categories holds
            the labels and whose other columns are covariates of the gates; or None.
        specific_to: "samples"; "groups", where a specific factor belongs to a subset of whole
            groups, as in Tetris; or "one group", as in classical multi-study factor analysis.
        group_means: whether each group has its own means. None gives them to groups of 10 rows.
        group_noise: whether each group has its own noise variances.
    """

    family = "gated"
    independent_coefficients = True  # the shear between group means and factors assumes it
    row_arguments = ("groups",)
    default_warmup = 1000

    def __init__(
        self,
        groups: Any = None,
        n_factors: int | None = None,
        max_factors: int | None = None,
        *,
        specific_to: str = "samples",
        group_means: bool | None = None,
        group_noise: bool = False,
        shared_alpha: float = 1.0,
        specific_alpha: float = 1.0,
        gate_sd: float = 3.0,
        group_sd: float = 6.0,
        slab_shape: float = 2.0,
        slab_scale: float = 0.4,
        noise_rate: float | None = None,
    ) -> None:
        super().__init__(n_factors, max_factors)
        require_positive(shared_alpha=shared_alpha, specific_alpha=specific_alpha)
        require_positive(gate_sd=gate_sd, group_sd=group_sd)
        self._sample_gates = SampleGates(gate_sd, group_sd)
        gates = {"samples": self._sample_gates, "groups": SubsetGates(), "one group": SingleGates()}
        if specific_to not in gates:
            raise ValueError(
                f"specific_to must be 'samples', 'groups' or 'one group', not {specific_to!r}."
            )
        if group_means not in (None, True, False):
            raise ValueError(f"group_means must be True, False or None, not {group_means!r}.")
        if isinstance(groups, str | int):
            raise TypeError(
                f"groups must hold a label for each row, such as table['study'], not {groups!r}."
            )
        self.groups = list(groups) if isinstance(groups, tuple) else groups
        self._gates, self.specific_to = gates[specific_to], specific_to
        self.group_means, self.group_noise = group_means, group_noise
        self.shared_alpha, self.specific_alpha = shared_alpha, specific_alpha
        self.gate_sd, self.group_sd = gate_sd, group_sd
        self.slab_shape, self.slab_scale, self.noise_rate = slab_shape, slab_scale, noise_rate
        self._slab = CUSP(
            n_factors,
            alpha=shared_alpha + specific_alpha,
            slab_shape=slab_shape,
            slab_scale=slab_scale,
            noise_rate=noise_rate,
        )

    def encode(self, inputs: Inputs) -> GroupedEncoding:
        encoding = GroupedEncoding.around(
            super().encode(inputs), inputs, self.groups, self.group_means, self.group_noise
        )
        restricted = self.specific_to != "samples"
        if len(encoding.group_labels) < 2 and (restricted or self.group_noise):
            option = f"specific_to={self.specific_to!r}" if restricted else "group_noise=True"
            raise ValueError(f"{option} needs at least two groups. Pass their labels as `groups`.")
        if restricted and encoding.designs["gate"].terms:
            raise ValueError(
                f"specific_to={self.specific_to!r} has no use for gate covariates. Pass only the "
                "labels as `groups`."
            )
        return encoding

    def variables(self, data: Observations) -> list[Variable]:
        return [
            *self._slab.variables(data),
            Variable("column_specific", ("factor",), False, torch.bool),
            Variable("gates", ("row", "factor"), False, torch.bool, stored=False),
            Variable("gate_effects", ("factor", "gate"), 0.0, torch.float64),
            Variable("group_effects", ("factor", "group"), 0.0, torch.float64),
            *([group_noise.VARIABLE] if self.group_noise else []),
        ]

    def draw_prior(self, state: State) -> Update:
        state.update({**self._slab.draw_prior(state), **self._gates.draw_prior(state)})
        active, odds = state["column_active"], self.specific_alpha / self.shared_alpha
        specific = active & state.random.bernoulli(state.full(["factor"], math.log(odds)))
        gates = state.row_random.bernoulli(gate_logits(state)).mT
        return {
            "column_specific": specific,
            "gates": gates.where(specific[:, None], active[:, None]),
        }

    def conditional_update(self, state: State) -> Update:
        return self._slab.conditional_update(state)

    def loading_precision(self, state: State) -> Tensor:
        return self._slab.loading_precision(state)

    def loading_mask(self, state: State) -> Tensor:
        return self._slab.loading_mask(state)

    def sweep(self, data: Observations, relaxation: float = 0.0) -> list[Step]:
        return self._sweep(data, self._gates, relaxation)

    def _sweep(self, data: Observations, gates: Gates, relaxation: float) -> list[Step]:
        columns = ColumnUpdate(
            gates, self.shared_alpha, self.specific_alpha, bool(self.n_factors), relaxation
        )
        trades = adaptation.drifts(data) and isinstance(gates, SampleGates)
        return [
            Step("types, gates and scores", columns),
            *([Step("reach", self._trade_reach)] if trades else []),
            *gates.steps(),
            Step("shear", functools.partial(shear_gated, relaxation=relaxation)),
            Step("scale", self._scale),
            Step("loadings", functools.partial(self.draw_loadings, relaxation=relaxation)),
            *self.observation_steps(data, relaxation),
            Step("prior", self.conditional_update),
            Step("log likelihood", _log_likelihood),
        ]

    def observation_steps(self, data: Observations, relaxation: float) -> list[Step]:
        return self._with_noise(super().observation_steps(data, relaxation))

    def _with_noise(self, steps: list[Step]) -> list[Step]:
        return group_noise.put_into(steps, self.noise_rate is None) if self.group_noise else steps

    def _trade_reach(self, state: State) -> Update:
        return trade_reach(state, self.gate_sd, self.slab_shape, self.slab_scale)

    def _scale(self, state: State) -> Update:
        return self._slab.scale(state, roles.open_counts(state).sum(2))

    def stages(self, data: Observations, warmup: int) -> list[Stage]:
        """A pooled CUSP fit finds the factors; they are told apart, grown and left to settle."""
        shares = (0.1, 0.1, 0.1, 0.35, 0.1)
        search, pool, separate, grow, trim = lengths = [int(share * warmup) for share in shares]
        pooled = CUSP(self.n_factors, self.max_factors, noise_rate=self.noise_rate).stages(data, 0)
        drifts, one_pass = adaptation.drifts(data), self.sweep(data, self.relaxation)
        passes, settling = (_DRIFTING_PASSES, _SETTLING_PASSES) if drifts else (1, 1)
        exact, further = one_pass * passes, pooled[-1].steps * (passes - 1)
        precision = Step("check precision", noise.raise_precision_if_needed, ADAPT_EVERY, True)
        adapt, pruning, growing = [precision], [], []
        if coarse := adaptation.is_coarse(data):
            adapt.append(Step("prioritise", prioritise_columns, ADAPT_EVERY, on_host=True))
        if self.n_factors is None:
            adapt.append(Step("resize", self.resize, ADAPT_EVERY, on_host=True))
            # A newborn column needs longer to show itself through latent values.
            trial = 3 * ADAPT_EVERY if coarse else ADAPT_EVERY // 2
            pruning = [Step("prune", adaptation.prune, ADAPT_EVERY // 2)]
            growing = [
                Step("prune", adaptation.prune, trial),
                Step("forced birth", adaptation.force_birth, trial),
            ]
        # Gates on samples can shut one at a time, which leads a rough start to a sharp one.
        loose = self._sweep(data, self._sample_gates, 0.0) * passes
        return [
            Stage("pooled search", self._with_noise(pooled[0].steps), search, pooled[0].enter),
            Stage("pooled growth", self._with_noise(pooled[1].steps + further), pool),
            Stage("separate", [*adapt, *loose], separate, self._separate),
            Stage("grow", [*adapt, *growing, *exact], grow),
            Stage("trim", [*adapt, *pruning, *exact], trim),
            Stage("settle", [*adapt, *one_pass * settling], warmup - sum(lengths)),
            Stage("sampling", list(exact), 0, noise.raise_precision_if_needed, sampling=True),
        ]

    def quantities(self, state: State) -> list[Quantity]:
        return roles.quantities()

    def identified(self, state: State) -> list[Quantity]:
        _, *coefficients = super().identified(state)
        return [roles.covariance_entries(state), *coefficients]

    # Warm-up

    def resize(self, state: State) -> Update:
        return adaptation.resize(state, self.capacity_limit(state))

    def _separate(self, state: State) -> Update:
        if adaptation.drifts(state.data):
            state.update(adaptation.richest_chain(state))
        state.update(adaptation.separate(state, keep_all=bool(self.n_factors)))
        return self.conditional_update(state)

    # The model run forwards, for Geweke's test

    def draw_parameters(self, state: State) -> Update:
        values = super().draw_parameters(state)
        added = group_noise.draw_prior(state, values["noise_rate"]) if self.group_noise else {}
        return {**values, **added, "scores": values["scores"] * state["gates"]}

    def draw_data(self, state: State) -> Update:
        values = super().draw_data(state)
        if self.group_noise:
            group_noise.add_to_data(state, values["latent"])
        return values

    def test_statistics(self, state: State) -> dict[str, Tensor]:
        specific = state["column_specific"][..., None]
        agreement = gate_logits(state) * (2 * state["gates"].mT - 1) * specific
        return {**super().test_statistics(state), "gates against their logits": agreement}


def _log_likelihood(state: State) -> Update:
    """Of the table, or its latent values, given the scores."""
    variance = state["noise_variance"]
    energy = statistics.residual_square_sums(state) / variance
    terms = energy + state.sizes["row"] * (2 * math.pi * variance).log()
    return {"log_likelihood": -terms.sum(1) / 2}
