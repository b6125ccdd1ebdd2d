"""Each column's type and gates, with the scores integrated out; then the scores.

Rows differ in their open columns, so each needs its own small matrix. Columns are therefore taken
in random blocks: a row's matrix covers one block, the shared columns outside it are integrated out
once for all rows, and the specific ones outside it keep their scores.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchfa.kernels.linalg import cholesky, identity_like, inverse_cholesky
from torchfa.kernels.row_systems import RowSystems
from torchfa.model import statistics
from torchfa.priors.flexmsfa.gates import Gates
from torchfa.samplers import State, Update

WIDEST_BLOCK = 12
_MOST_ENTRIES = 2**25  # in all the rows' matrices together: 256 MiB
_WRITTEN = ("loadings", "scores", "gates", "group_effects", "column_active", "column_specific")


class Outside:
    """What the columns outside `block` leave for it: `precision` and `linear` of its scores."""

    def __init__(self, state: State, loadings: Tensor, block: Tensor) -> None:
        outside = state["column_active"].index_fill(1, block, False)[..., None]
        self.shared = outside & ~state["column_specific"][..., None]
        self.held = state["scores"].mT.double() * (outside & ~self.shared)

        weights = statistics.noise_weights(state)
        whitened = loadings * weights
        gram = whitened @ whitened.mT
        linear = statistics.combine_variables(state, whitened * weights) - gram @ self.held
        root = inverse_cholesky(gram * (self.shared & self.shared.mT) + identity_like(gram))
        self.root = root * self.shared
        self.mean, self.coupling = self.root @ linear, self.root @ gram[:, :, block]
        own = gram[:, block][:, :, block]
        self.precision = own + identity_like(own) - self.coupling.mT @ self.coupling
        self.linear = linear[:, block] - self.coupling.mT @ self.mean

    def draw_scores(self, state: State, block: Tensor, scores: Tensor) -> Tensor:
        """All the scores (chain, factor, row), given those of the block."""
        if len(block) < state.sizes["factor"]:
            white = self.mean - self.coupling @ scores + state.row_random.normal(self.mean.shape)
            self.held = self.held.baddbmm(self.root.mT, white)
        return self.held.index_copy(1, block, scores)


@dataclass(frozen=True)
class ColumnUpdate:
    """One step for births, deaths, changes between shared and specific, gates and scores.

    With d shared and k specific columns among H, a configuration has prior weight
    `shared_alpha^d specific_alpha^k (H - d - k)!`. Under `fixed_rank` no column is ever off.
    """

    gates: Gates
    shared_alpha: float
    specific_alpha: float
    fixed_rank: bool
    relaxation: float = 0.0

    def __call__(self, state: State) -> Update:
        size, rows = state.sizes["factor"], state.chains * state.sizes["row"]
        widest = min(WIDEST_BLOCK, max(2, math.isqrt(_MOST_ENTRIES // rows) - 1))
        for block in state.random.uniform((size,)).argsort().tensor_split(math.ceil(size / widest)):
            state.update(self._update_block(state, block))
        return {name: state[name] for name in _WRITTEN}

    def _update_block(self, state: State, block: Tensor) -> Update:
        # A column that is off has no say in the likelihood, so its loadings follow their prior.
        offered = state.random.normal(state.shape("factor", "variable"))
        offered *= state["column_variance"].sqrt().to(state.dtype)[..., None]
        loadings = state["loadings"].mT.where(state["column_active"][..., None], offered)

        outside, before = Outside(state, loadings, block), state["gates"].mT[:, block]
        # Solved against a draw from N(0, precision), any row's equations give it the right noise.
        noise = cholesky(outside.precision) @ state.row_random.normal(before.shape).double()
        systems = RowSystems(outside.precision[..., None], [outside.linear, noise], before)
        kinds, effects, gates = self._draw_columns(state, block, systems, before)

        # A row whose gates stayed as they were still has valid scores to relax against.
        strength = self.relaxation * (gates == before).all(1, keepdim=True).double()
        mean, noise = systems.solutions()
        scores = mean.lerp(state["scores"].mT[:, block].double(), strength)
        scores = scores.addcmul_(noise, (1 - strength**2).sqrt()) * gates
        active = state["column_active"].index_copy(1, block, kinds > 0)
        return {
            "loadings": (loadings * active[..., None]).mT,
            "scores": outside.draw_scores(state, block, scores).mT,
            "gates": state["gates"].mT.index_copy(1, block, gates).mT,
            "group_effects": state["group_effects"].index_copy(1, block, effects),
            "column_active": active,
            "column_specific": state["column_specific"].index_copy(1, block, kinds == 2),
        }

    def _draw_columns(
        self, state: State, block: Tensor, systems: RowSystems, before: Tensor
    ) -> list[Tensor]:
        """Each column's kind (0 off, 1 shared, 2 specific), group effects and gates, in turn."""
        offers, is_off = self.gates.offers(state, block), ~state["column_active"]
        was_off, idle = is_off[:, block].double(), is_off.sum(1).double()
        noise = -(-state.random.uniform((*was_off.shape, 3), torch.float64).log()).log()
        noise[..., 0] -= math.inf if self.fixed_rank else 0
        noise[..., 1] += math.log(self.shared_alpha)
        noise[..., 2] += math.log(self.specific_alpha)
        drawn = []
        for h in range(len(block)):
            log_ratio = systems.log_ratio(h)
            offer = offers(h, log_ratio)
            idle = idle - was_off[:, h]
            weights = torch.stack([idle.log1p(), log_ratio.sum(1), offer.log_evidence], 1)
            kind = (weights + noise[:, h]).argmax(1, keepdim=True)
            idle = idle + (kind[:, 0] == 0)
            gates = offer.gates.where(kind == 2, kind == 1)
            systems.switch(h, gates != before[:, h])
            drawn.append((kind[:, 0], offer.group_effects, gates))
        return [torch.stack(each, 1) for each in zip(*drawn, strict=True)]
