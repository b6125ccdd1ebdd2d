"""Reading a stored fit."""

import json
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from torchfa.data.design import Terms
from torchfa.data.labels import from_coordinate

_BLOCK_ENTRIES = 2**22


class StoredFit:
    """The labels, units and draws in a tree."""

    def __init__(self, tree: xr.DataTree) -> None:
        self.tree, self.attrs = tree, tree.attrs
        self.arrays = {
            str(name): array
            for group, node in tree.children.items()
            if group.startswith("posterior")
            for name, array in node.data_vars.items()
        }

    @cached_property
    def rows(self) -> pd.Index:
        return self.labels("row")

    @cached_property
    def variables(self) -> pd.Index:
        return self.labels("variable")

    def labels(self, axis: str) -> pd.Index:
        return from_coordinate(self.tree.children["constant_data"].dataset[axis])

    def terms(self, axis: str) -> Terms:
        """How the user's columns became the regressors along `axis`."""
        return json.loads(
            self.tree.children["constant_data"].dataset[f"{axis}_design"].attrs["terms"]
        )

    @property
    def categories(self) -> dict[str, list[str]]:
        return json.loads(self.tree.children["constant_data"].dataset["levels"].attrs["categories"])

    def constant(self, name: str) -> np.ndarray:
        return self.tree.children["constant_data"].dataset[name].values

    @property
    def data(self) -> np.ndarray:
        return self.tree.children["observed_data"].dataset["data"].values

    def blocks(
        self, *names: str, most: int | None = None, longest: int = 10**9
    ) -> Iterator[list[np.ndarray]]:
        """The draws that these arrays share, as blocks (draw, ...) of a bounded size.

        `most` asks for about that many draws, evenly spread; `longest` limits a block's length.
        """
        arrays = [self.arrays[name] for name in names]
        shared = min((array["draw"].values for array in arrays), key=len)
        chains = arrays[0].sizes["chain"]
        if most is not None:
            each = min(len(shared), -(-most // chains))
            shared = shared[np.arange(each) * len(shared) // each]
        positions = [array["draw"].values.searchsorted(shared) for array in arrays]
        length = max(1, _BLOCK_ENTRIES // max(max(array[0, 0].size for array in arrays), 1))
        length = max(1, min(length, longest))
        for chain in range(chains):
            for start in range(0, len(shared), length):
                yield [
                    array.values[chain, position[start : start + length]]
                    for array, position in zip(arrays, positions, strict=True)
                ]
