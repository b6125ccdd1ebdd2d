"""The groups: read from the user's labels, and summed over."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pandas.api import types
from torch import Tensor

from torchfa.data.design import Design, join
from torchfa.data.encoding import Encoding, Inputs
from torchfa.data.table import refuse_cells
from torchfa.kernels.linalg import shared_product
from torchfa.model.observations import Observations

LARGE_GROUP = 10  # the rows it takes to carry a mean, or to show that a factor is absent
_MOST_WATCHED = 4
_FEW_GROUPS = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedObservations(Observations):
    """`group` (row,) numbers each row's group; `watched` are those whose covariance is diagnosed.

    `designs["gate"]` holds the gates' intercept and covariates.
    """

    group: Tensor
    group_sizes: Tensor
    watched: Tensor

    @property
    def sizes(self) -> dict[str, int]:
        return super().sizes | {"group": len(self.group_sizes)}

    @cached_property
    def membership(self) -> Tensor:
        """(row, group), one-hot."""
        groups = torch.arange(len(self.group_sizes), device=self.group.device)
        return (self.group[:, None] == groups).double()

    def by_group(self, values: Tensor) -> Tensor:
        """Sum (chain, k, row) to (chain, k, group), in float64."""
        groups = len(self.group_sizes)
        # On a GPU `index_add_` sums in no fixed order, which would break seeding.
        if groups <= _FEW_GROUPS or values.device.type != "cpu":
            return shared_product(values, self.membership)
        sums = values.new_zeros((*values.shape[:2], groups), dtype=torch.float64)
        return sums.scatter_add_(2, self.group.expand(values.shape), values.double())

    def by_row(self, values: Tensor) -> Tensor:
        """Spread (..., group) to (..., row)."""
        return values.gather(-1, self.group.expand(*values.shape[:-1], -1))


@dataclass(frozen=True, kw_only=True)
class GroupedEncoding(Encoding):
    """`group` numbers each row's entry of `group_labels`.

    `sources` names the column of `groups` that holds the "labels", and the covariate that carries
    the groups' "means"; either may be None.
    """

    group: np.ndarray
    group_labels: pd.Index
    sources: dict[str, str | None] = field(default_factory=dict)
    group_noise: bool = False

    @classmethod
    def around(
        cls, plain: Encoding, inputs: Inputs, groups: Any, means: bool | None, noise: bool
    ) -> Self:
        """Add `groups` to an encoding. `means=None` gives the large groups their own means."""
        rows = plain.table.index
        frame = pd.DataFrame(index=rows)
        if groups is not None:
            frame = join(groups, rows, inputs.labelled, "groups")
        refuse_cells(
            frame,
            frame.isna().to_numpy(bool),
            "of groups is missing",
            "Fill it in, or drop the row",
        )
        source = _label_column(frame)
        labels = pd.Series("all", rows) if source is None else frame[source]
        group, names = pd.factorize(labels, sort=True)
        gate_covariates = frame if source is None else frame.drop(columns=source)
        designs = {**plain.designs, "gate": Design.of(gate_covariates, "groups")}

        least = {None: LARGE_GROUP, True: 1, False: len(rows) + 1}[means]
        own_mean = (np.bincount(group) >= least) & (len(names) > 1)
        covariates, term, scale = frame.iloc[:, :0], None, plain.scale
        if inputs.covariates is not None:
            covariates = join(inputs.covariates, rows, inputs.labelled, "covariates")
        if own_mean.any():
            term = "group mean" if "group" in covariates else "group"
            covariates = covariates.assign(**{term: _mean_levels(names, own_mean)[group]})
            share = _spread_within(plain, np.where(own_mean[group], group, -1))
            scale = scale * (share if inputs.standardize is not False else 1)
        # Centring is no substitute for an intercept: it would move the shut rows off zero.
        designs["covariate"] = Design.of(covariates, "covariates")
        return cls(
            **{**_fields(plain), "designs": designs, "scale": scale},
            group=group,
            group_labels=pd.Index(np.asarray(names)),
            sources={"labels": None if source is None else str(source), "means": term},
            group_noise=noise,
        )

    @property
    def has_latent_cells(self) -> bool:
        return self.group_noise or super().has_latent_cells

    @property
    def watched(self) -> np.ndarray:
        return np.sort(np.argsort(-np.bincount(self.group), kind="stable")[:_MOST_WATCHED])

    def observations(self, device: torch.device, dtype: torch.dtype) -> GroupedObservations:
        return GroupedObservations(
            **_fields(super().observations(device, dtype)),
            group=torch.tensor(self.group, device=device),
            group_sizes=torch.tensor(np.bincount(self.group), dtype=torch.float64, device=device),
            watched=torch.tensor(self.watched, device=device),
        )

    def to_user_units(self, name: str, axes: tuple[str, ...], values: np.ndarray) -> None:
        super().to_user_units("noise_variance" if name == "group_noise" else name, axes, values)

    def labels(self) -> dict[str, pd.Index]:
        parts = ["shared", *(f"group {label}" for label in self.group_labels[self.watched])]
        return {**super().labels(), "group": self.group_labels, "part": pd.Index(parts)}

    def constants(self) -> dict[str, tuple]:
        sources = {"sources": json.dumps(self.sources)}
        return {**super().constants(), "row_group": ("row", self.group, sources)}


def _label_column(frame: pd.DataFrame) -> Any:
    """The first column of text or categories, or a lone column of whole numbers; else None."""
    for name, column in frame.items():
        if not types.is_numeric_dtype(column):
            return name
    if frame.shape[1] == 1 and (frame.to_numpy(float) % 1 == 0).all():
        return frame.columns[0]
    return None


def _mean_levels(names: pd.Index, own_mean: np.ndarray) -> pd.Categorical:
    """Each group's level of the covariate. Groups without a mean of their own are the baseline."""
    levels = [str(name) for name in names[own_mean]]
    if own_mean.all():
        return pd.Categorical(levels, levels)
    return pd.Categorical.from_codes(own_mean.cumsum() * own_mean, ["(small groups)", *levels])


def _spread_within(plain: Encoding, group: np.ndarray) -> np.ndarray:
    """The share of each Gaussian column's spread that the groups' means leave to the factors."""
    values = pd.DataFrame(plain.to_sampler_units(plain.table.to_numpy(np.float64)))
    grouped = values.groupby(group)
    squares = (grouped.var(ddof=0) * grouped.count()).sum().to_numpy()
    freedom = (grouped.count() - 1).clip(lower=0).sum().to_numpy()
    share = np.sqrt(squares / freedom.clip(min=1)).clip(max=1)
    return np.where((plain.likelihoods == "gaussian") & (share > 1e-6), share, 1)


def _fields(instance: Any) -> dict[str, Any]:
    return {each.name: getattr(instance, each.name) for each in dataclasses.fields(instance)}
