"""The user's table, and the change of units that the sampler sees it through."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from torchfa.data.table import numeric_table, refuse_cells, refuse_columns
from torchfa.model.observations import Observations

_LARGEST_SCALE = 1e30  # draws are stored in the user's units, in float32


@dataclass(frozen=True)
class Encoding:
    """The sampler's values are `(table - center) / scale`."""

    table: pd.DataFrame
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, data: Any, standardize: bool | None) -> Self:
        """`standardize` is True for a scale per column, False for one in all, None for none."""
        table = numeric_table(data)
        if len(table) < 3 or table.shape[1] < 2:
            raise ValueError(
                "A fit needs at least 3 rows (samples) and 2 columns (variables), but data has "
                f"{len(table)} and {table.shape[1]}."
            )
        values, drop = table.to_numpy(), "Drop what carries no information"
        refuse_columns(table, np.isnan(values).all(0), "Every cell is empty", drop)
        refuse_cells(table, np.isnan(values), "is missing", "Drop or fill incomplete rows")
        refuse_columns(table, values.min(0) == values.max(0), "The values are constant", drop)
        with np.errstate(over="ignore"):
            center, spread = values.mean(0, np.float64), values.std(0, np.float64)
        extreme = ~((spread < _LARGEST_SCALE) & (spread > 1 / _LARGEST_SCALE))
        refuse_columns(table, extreme, "The spread is outside 1e-30 to 1e30", "Change the units")
        common = 1.0 if standardize is None else np.sqrt(np.mean(spread**2))
        return cls(table, center, spread if standardize else np.full_like(spread, common))

    def observations(self, device: torch.device, dtype: torch.dtype) -> Observations:
        values = self.table.to_numpy() - self.center
        values /= self.scale
        return Observations(torch.from_numpy(values).to(device, dtype).contiguous())
