"""Row and column labels as netCDF coordinates, and back."""

import json

import numpy as np
import pandas as pd
import xarray as xr


def to_coordinate(labels: pd.Index, dimension: str) -> xr.Variable:
    """Numbers and plain dates stay as they are; the rest is text, with a recipe to restore it."""
    recipe: dict = {"names": list(labels.names), "dtype": str(labels.dtype)}
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iufM":
        values = labels.to_numpy()
    else:
        values = np.array([str(label) for label in labels], dtype=object)
        if labels.inferred_type != "string":
            levels = map(labels.get_level_values, range(labels.nlevels))
            recipe["levels"] = [(level.tolist(), str(level.dtype)) for level in levels]
    return xr.Variable(dimension, values, {"labels": json.dumps(recipe, default=str)})


def from_coordinate(coordinate: xr.DataArray) -> pd.Index:
    recipe = json.loads(coordinate.attrs["labels"])
    if "levels" not in recipe:
        return pd.Index(coordinate.values, recipe["dtype"], name=recipe["names"][0])
    levels = [pd.Index(values, dtype=dtype) for values, dtype in recipe["levels"]]
    labels = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return labels.set_names(recipe["names"])
