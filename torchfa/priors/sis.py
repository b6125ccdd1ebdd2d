"""Structured increasing shrinkage: sparse loadings, whose zeros follow the variables' traits."""

import dataclasses
import functools
import math
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from torchfa.data.design import Design, join
from torchfa.data.encoding import Encoding, Inputs
from torchfa.kernels.varimax import varimax
from torchfa.model import rank
from torchfa.model.gates import draw_gate_effects
from torchfa.model.linear_moves import shear_sparse
from torchfa.model.observations import Observations
from torchfa.model.sparse_rotation import rotate_sparse
from torchfa.priors import guards
from torchfa.priors.cusp import CUSP
from torchfa.priors.registry import register_prior
from torchfa.samplers import Quantity, Stage, State, Step, Update, Variable

_MOST_RESHEARED = 2000  # variables; with more, a second shear costs as much as a sweep


@register_prior("sis")
class SIS(CUSP):
    """Schiavon, Canale and Dunson (2022), Generalized infinite factorization models.

    CUSP, in which a loading of an active column is also zero unless its gate is open:

        P(gate_jh is open)  = ceiling * sigmoid(traits_j . trait_effects_h)
        trait_effects_h     ~ N(0, I)

    `meta` has a row of traits for each variable, joined by label; there is always an intercept.
    The ceiling is 1, or with `sparse_ceiling` the paper's 2 e log(p) / p.
    """

    symmetry = "signed permutation"
    default_warmup = 800
    relaxation = -0.92

    def __init__(
        self,
        n_factors: int | None = None,
        max_factors: int | None = None,
        *,
        meta: Any = None,
        alpha: float = 5.0,
        slab_shape: float = 2.0,
        slab_scale: float | None = None,
        noise_rate: float | None = None,
        sparse_ceiling: bool = False,
        count_active: bool = False,
    ) -> None:
        shared: dict[str, Any] = {"alpha": alpha, "noise_rate": noise_rate}
        shared |= {"slab_shape": slab_shape, "slab_scale": slab_scale}
        super().__init__(n_factors, max_factors, **shared)
        self._dense = CUSP(n_factors, max_factors, **shared)
        self.meta, self.sparse_ceiling, self.count_active = meta, sparse_ceiling, count_active

    @classmethod
    def published(  # type: ignore[override]
        cls, max_factors: int | None = None, *, meta: Any = None, alpha: float = 5.0
    ) -> Self:
        """The paper's ceiling, slab and noise, and its count: every column with a loading."""
        return cls(
            max_factors=max_factors,
            meta=meta,
            alpha=alpha,
            slab_scale=2.0,
            noise_rate=0.3,
            sparse_ceiling=True,
            count_active=True,
        )

    def encode(self, inputs: Inputs) -> Encoding:
        encoding = super().encode(inputs)
        traits = encoding.table.iloc[:0].T
        if self.meta is not None:
            traits = join(self.meta, encoding.table.columns, inputs.labelled, "meta")
        designs = {**encoding.designs, "trait": Design.of(traits, "meta")}
        return dataclasses.replace(encoding, designs=designs)

    def variables(self, data: Observations) -> list[Variable]:
        effects = Variable("trait_effects", ("trait", "factor"), 0.0, torch.float64)
        return [*super().variables(data), effects]

    def draw_prior(self, state: State) -> Update:
        effects = state.random.normal(state["trait_effects"].shape, torch.float64)
        return {**super().draw_prior(state), "trait_effects": effects}

    def gate_logit(self, state: State) -> Tensor:
        logit, ceiling = state.data.designs["trait"] @ state["trait_effects"], self._ceiling(state)
        if ceiling == 1:
            return logit
        return math.log(ceiling) + logsigmoid(logit) - (-ceiling * logit.sigmoid()).log1p()

    def conditional_update(self, state: State) -> Update:
        traits, effects = state.data.designs["trait"], state["trait_effects"].mT
        is_open = state["loadings"].mT != 0
        if (ceiling := self._ceiling(state)) < 1:
            # The logistic gate may have been open where only the ceiling made the zero.
            is_open = is_open | state.random.bernoulli(effects @ traits.mT + math.log1p(-ceiling))
        effects = draw_gate_effects(state.random, traits, effects, is_open, state["column_active"])
        return {**super().conditional_update(state), "trait_effects": effects.mT}

    scale_moves = CUSP.scale_moves

    def rank_moves(self, data: Observations) -> list[Step]:
        # Behind latent cells, weak sparse columns come and go slowly.
        return super().rank_moves(data) * (1 if data.intervals is None else 4)

    def basis_moves(self, data: Observations, relaxation: float) -> list[Step]:
        return guards.if_still_valid(self, "sparse_moves", relaxation)

    def sparse_moves(self, relaxation: float) -> list[Step]:
        """Changes of basis that allow for the zeros, and assume this very prior."""

        def shear(state: State) -> Update:
            precision = 1 / state["column_variance"]
            return shear_sparse(state, precision, state["column_active"], relaxation)

        return [Step("collapsed rotation", self._rotate, 2), Step("shear", shear)]

    def sweep(self, data: Observations, relaxation: float = 0.0) -> list[Step]:
        """Zeros hold the shear back, and the loadings' scan moves the zeros: they take turns."""
        steps = super().sweep(data, relaxation)
        named = {step.name: step for step in steps}

        def again(*names: str) -> list[Step]:
            return [named[name] for name in names if name in named]

        place = steps.index(named["loadings"]) + 1
        steps[place:place] = again("shear", "loadings") * (
            2 if data.sizes["variable"] <= _MOST_RESHEARED else 0
        )
        if data.intervals is not None:
            steps += again("loadings", "coefficients", "latent values", "scores")
        return steps

    def quantities(self, state: State) -> list[Quantity]:
        def used_columns(state: State) -> Tensor:
            return (state["loadings"] != 0).any(1).sum(1)

        count = [Quantity("n_factors", (), used_columns)] if self.count_active else []
        return [*super().quantities(state), *count]

    def stages(self, data: Observations, warmup: int) -> list[Stage]:
        """Find the rank with dense columns, turn them by varimax, and only then close gates."""
        stages = self._dense.stages(data, warmup)[:2] + super().stages(data, warmup)[2:]
        stages[2].enter = _turn_by_varimax
        all_pairs = functools.partial(self._rotate, pairs=data.sizes["variable"])
        stages[2].steps = [
            Step(step.name, all_pairs) if step.name == "collapsed rotation" else step
            for step in stages[2].steps
        ]
        return stages

    def _ceiling(self, state: State) -> float:
        variables = state.sizes["variable"]
        return min(1, 2 * math.e * math.log(variables) / variables) if self.sparse_ceiling else 1

    def _rotate(self, state: State, pairs: int = 1) -> Update:
        columns = (state["column_active"], state["column_variance"], self.gate_logit(state).mT)
        return rotate_sparse(state, *columns, pairs)


def _turn_by_varimax(state: State) -> Update:
    """Turn each chain's clear principal axes; weak ones would only blur the others."""
    strengths, axes = rank.principal_axes(rank.strength_grams(state))
    active = state["column_active"]
    clear = ((strengths > rank.noise_edge(state) - 1).sum(1)).minimum(active.sum(1)).tolist()
    bases = axes.flip(2).cpu().numpy()
    for basis, loadings, count in zip(bases, state["loadings"].cpu().numpy(), clear, strict=True):
        basis[:, :count] = basis[:, :count] @ varimax(loadings @ basis[:, :count])
    basis = torch.from_numpy(bases).to(state.device)
    active = active.byte().sort(descending=True).values.bool()
    return {
        "loadings": state["loadings"].double() @ basis * active[:, None],
        "scores": state["scores"].double() @ torch.linalg.inv(basis).mT,
        "column_active": active,
        "column_variance": (state["loadings"].double() @ basis).square().mean(1).where(active, 1.0),
    }
