"""The data as the sampler sees them."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` (row, variable), centred and scaled; tests may put a chain axis in front."""

    values: Tensor

    @property
    def sizes(self) -> dict[str, int]:
        return {"row": self.values.shape[-2], "variable": self.values.shape[-1]}

    @cached_property
    def square_sums(self) -> Tensor:
        """The sum of squares of each column, in float64."""
        blocks = self.values.split(max(1, 2**22 // self.sizes["variable"]), dim=-2)
        return torch.stack([block.double().square().sum(-2) for block in blocks]).sum(0)

    @cached_property
    def mean_squares(self) -> Tensor:
        return self.square_sums / self.sizes["row"]

    @cached_property
    def scatter(self) -> Tensor:
        return self.values.mT @ self.values

    def in_float64(self) -> "Observations":
        return dataclasses.replace(self, values=self.values.double())
