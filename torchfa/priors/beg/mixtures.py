"""The data as BeG's sampler sees them: points in the span of the leading principal directions."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from torchfa.model.observations import Observations
from torchfa.samplers import State, derived


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixtures(Observations):
    """`values` (row, component), in units that give the first component a variance of one.

    A vertex t stands for the signature `origin + t @ basis`. Its prior is normal, with one row of
    `vertex_mean` and one entry of `vertex_precision` for each factor; the first `known` are the
    user's. Entry d of the tuples describes what lies outside the first d components: its sum of
    squares, its variance per cell, and the noise variance that it suggests for the components.
    """

    origin: Tensor
    basis: Tensor
    vertex_mean: Tensor
    vertex_precision: Tensor
    known: int
    alpha: float
    log_face_mass: Tensor
    leftover_squares: tuple[float, ...]
    leftover_variances: tuple[float, ...]
    shared_variances: tuple[float, ...]

    @property
    def capacity(self) -> int:
        return len(self.vertex_mean)

    @property
    def sizes(self) -> dict[str, int]:
        rows, components = self.values.shape[-2:]
        variables = len(self.origin)
        return {"row": rows, "variable": variables, "component": components, "count": self.capacity}

    @property
    def leftover_square(self) -> float:
        return self.leftover_squares[len(self.basis)]

    @property
    def leftover_variance(self) -> float:
        return self.leftover_variances[len(self.basis)]

    @property
    def shared_variance(self) -> float:
        return self.shared_variances[len(self.basis)]

    @property
    def leftover_cells(self) -> int:
        return self.sizes["row"] * (len(self.origin) - len(self.basis))

    def narrowed(self, factors: int) -> Self:
        """The same data in the fewest components that hold a simplex of `factors` vertices."""
        kept = max(factors - 1, 1)
        return dataclasses.replace(
            self,
            values=self.values[:, :kept],
            basis=self.basis[:kept],
            vertex_mean=self.vertex_mean[:, :kept],
        )


def vertex_prior(state: State[Mixtures]) -> tuple[Tensor, Tensor]:
    """The prior mean (factor, component) and precision (factor,) of the state's vertices."""
    factors = state.sizes["factor"]
    return state.data.vertex_mean[:factors], state.data.vertex_precision[:factors]


@derived("scores", "vertices")
def residual_squares(state: State[Mixtures]) -> Tensor:
    return (state.data.values - state["scores"] @ state["vertices"]).square().sum((1, 2))


def log_likelihood(state: State[Mixtures]) -> Tensor:
    data, noise = state.data, state["noise_level"]
    cells, outside = state.sizes["row"] * state.sizes["component"], data.leftover_variance
    leftover = data.leftover_square / outside + data.leftover_cells * math.log(
        2 * math.pi * outside
    )
    return -(residual_squares(state) / noise + cells * (2 * math.pi * noise).log() + leftover) / 2
