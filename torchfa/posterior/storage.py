"""The stored form of a fit: an ArviZ-style tree, and the netCDF file that holds it."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from torchfa.data.encoding import Encoding
from torchfa.data.labels import to_coordinate
from torchfa.samplers.trace import Draws

FORMAT_VERSION = 1


def build_tree(draws: Mapping[str, Draws], encoding: Encoding, attrs: Mapping) -> xr.DataTree:
    """Label the draws and put them, in place, into the user's units."""
    labels = {axis: to_coordinate(index, axis) for axis, index in encoding.labels().items()}
    groups: dict[str, dict[str, xr.DataArray]] = {}
    for name, (values, axes, stride) in draws.items():
        encoding.to_user_units(name, axes, values)
        sizes = dict(zip(("chain", "draw", *axes), values.shape, strict=True))
        coordinates = {axis: labels.get(axis, np.arange(size)) for axis, size in sizes.items()}
        coordinates["draw"] = np.arange(sizes["draw"]) * stride
        group = "posterior" if stride == 1 else f"posterior_{name}"
        groups.setdefault(group, {})[name] = xr.DataArray(values, coordinates, tuple(sizes))

    cells = {axis: labels[axis] for axis in ("row", "variable")}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs={"torchfa_format": FORMAT_VERSION, **attrs}),
            **{group: xr.Dataset(arrays) for group, arrays in groups.items()},
            "observed_data": xr.Dataset({"data": (tuple(cells), encoding.table.to_numpy())}, cells),
            "constant_data": xr.Dataset(encoding.constants(), labels),
        }
    )


def write_tree(tree: xr.DataTree, path: str | Path) -> None:
    """Write beside `path` and then rename, so that a failed save spoils no earlier one."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        tree.to_netcdf(partial, engine="h5netcdf")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_tree(path: str | Path) -> xr.DataTree:
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file '{path}'. Name the .nc file that a fit saved.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
    except OSError as error:
        raise ValueError(f"'{path}' is damaged, or it is not a saved fit: {error}") from None
    if "torchfa_format" not in tree.attrs:
        raise ValueError(f"'{path}' is a netCDF file, but torchfa did not save it.")
    if tree.attrs["torchfa_format"] > FORMAT_VERSION:
        raise ValueError(f"'{path}' was saved by a later torchfa. Upgrade to open it.")
    return tree
