"""Checking a table of mixtures, and projecting it onto its leading principal directions."""

import json
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from torchfa.data.encoding import Encoding, Inputs
from torchfa.data.table import listing, numeric_table, refuse_cells, refuse_columns
from torchfa.model.simplex_densities import log_face_masses
from torchfa.priors.beg.mixtures import Mixtures

# Noise variances, relative to the first principal component's.
_LEAST_VARIANCE = 1e-10
_MOST_SHARED_VARIANCE = 0.01  # residuals that share more are a missing factor, not noise
_LARGEST_LOG_VALUE = 25


@dataclass(frozen=True, kw_only=True)
class MixtureEncoding(Encoding):
    """A row y becomes `(y - center) / scale @ basis.T`; `basis` has orthonormal rows.

    `scale` is proportional to `center ** (noise_power / 2)`, so that one variance serves all
    columns. `known` names the factors whose `vertex_mean` the user gave.
    """

    basis: np.ndarray
    coordinates: np.ndarray
    leftover_squares: np.ndarray
    leftover_variances: np.ndarray
    shared_variances: np.ndarray
    noise_power: float
    vertex_mean: np.ndarray
    vertex_sd: np.ndarray
    known: list[str]
    alpha: float
    score_prior: str

    @classmethod
    def project(
        cls,
        table: pd.DataFrame,
        factors: int,
        known: pd.DataFrame,
        *,
        noise_power: float | None,
        signature_sd: float,
        known_sd: float,
        alpha: float,
        score_prior: str,
    ) -> Self:
        values = table.to_numpy(np.float64)
        (rows, variables), components = values.shape, max(factors - 1, 1)
        center = values.mean(0)
        centred = (values - center) / center.mean()
        level = np.maximum(center / center.mean(), 1e-3)
        if noise_power is None:
            noise_power = _noise_power(centred, level, components)
        scale = level ** (noise_power / 2)
        basis, squares = _principal_directions(centred / scale, components)
        scale *= center.mean() * np.sqrt(squares[0] / (rows - 1))
        squares *= (rows - 1) / squares[0]

        kept = np.arange(components + 1)
        freedom = np.maximum(rows - 1 - kept, 1) * (variables - kept)
        leftover = np.maximum(squares[::-1].cumsum()[::-1][kept], _LEAST_VARIANCE * freedom)
        shared = [_shared_variance(squares[d:], rows - 1 - d) for d in kept]

        vertex_mean = np.zeros((factors, components))
        for mean, signature in zip(vertex_mean, known.to_numpy().T, strict=False):
            given = ~np.isnan(signature)
            mean[:] = np.linalg.lstsq(basis.T[given], ((signature - center) / scale)[given])[0]
        return cls(
            table=table,
            center=center,
            scale=scale,
            likelihoods=np.full(variables, "gaussian", object),
            levels=np.full((variables, 2), np.nan),
            offset=np.zeros((1, 1)),
            basis=basis,
            coordinates=(values - center) / scale @ basis.T,
            leftover_squares=leftover,
            leftover_variances=leftover / freedom,
            shared_variances=np.maximum(shared, leftover / freedom),
            noise_power=noise_power,
            vertex_mean=vertex_mean,
            vertex_sd=np.where(np.arange(factors) < known.shape[1], known_sd, signature_sd),
            known=[str(name) for name in known.columns],
            alpha=alpha,
            score_prior=score_prior,
        )

    def observations(self, device: torch.device, dtype: torch.dtype) -> Mixtures:
        """In float64 whatever `dtype` is: exact zeros are weighed against far normal tails."""

        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(np.ascontiguousarray(values)).to(device, torch.float64)

        return Mixtures(
            tensor(self.coordinates.T).mT,
            origin=tensor(self.center / self.scale),
            basis=tensor(self.basis),
            vertex_mean=tensor(self.vertex_mean),
            vertex_precision=tensor(self.vertex_sd**-2.0),
            known=len(self.known),
            alpha=self.alpha,
            log_face_mass=tensor(log_face_masses(self.alpha, len(self.vertex_mean) + 1)),
            leftover_squares=tuple(self.leftover_squares.tolist()),
            leftover_variances=tuple(self.leftover_variances.tolist()),
            shared_variances=tuple(self.shared_variances.tolist()),
        )

    def labels(self) -> dict[str, pd.Index]:
        counts = pd.RangeIndex(1, len(self.vertex_mean) + 1)
        return {"row": self.table.index, "variable": self.table.columns, "count": counts}

    def constants(self) -> dict[str, tuple]:
        settings = {
            "alpha": self.alpha,
            "score_prior": self.score_prior,
            "noise_power": self.noise_power,
            "known": self.known,
            "leftover_variances": self.leftover_variances.tolist(),
        }
        basis = (("component", "variable"), self.basis, {"settings": json.dumps(settings)})
        means = (("slot", "component"), self.vertex_mean)
        return {**super().constants(), "basis": basis, "prior_means": means}


def mixture_table(inputs: Inputs) -> pd.DataFrame:
    """The data, after a check that they can be mixtures of non-negative signatures."""
    named = inputs.likelihood
    names = [named] if isinstance(named, str) else dict(named).values()
    if others := sorted(set(names) - {"auto", "gaussian"}):
        raise ValueError(
            f"BeG mixes signatures on the data's own scale, so its likelihood is Gaussian, not "
            f"{listing(others)}. Leave out `likelihood`; for counts, pass counts per million."
        )
    for name in ("covariates", "offset"):
        if getattr(inputs, name) is not None:
            raise ValueError(f"BeG explains each row by proportions alone: leave out `{name}`.")
    if inputs.standardize:
        raise ValueError(
            "BeG does not standardise, which would amplify the noise of faint columns. Leave out "
            "`standardize`; BeG(noise_power=...) sets how the noise grows with a column's mean."
        )
    table = inputs.table()
    values = table.to_numpy(np.float64)
    refuse_cells(table, np.isnan(values), "is missing", "BeG needs every cell: impute or drop it")
    if not np.ptp(values, axis=0).any():
        raise ValueError("All rows of data are the same, so there is nothing to unmix.")
    if -values.clip(max=0).sum() > values.clip(min=0).sum() / 2:
        raise ValueError(
            f"The data look centred or negative ({(values < 0).mean():.0%} of cells are below "
            f"zero, most in column {listing([table.columns[(values < 0).sum(0).argmax()]])}), and "
            "BeG's signatures are non-negative. Pass the values before centring or taking logs."
        )
    if _looks_logged(values):
        warnings.warn(
            f"These data look log-transformed (they run from {values.min():.3g} to "
            f"{values.max():.3g}, with little skew). Mixing is linear on the original scale: "
            "if they are log2 values, pass `2 ** data`.",
            stacklevel=5,
        )
    return table


def known_signatures(signatures: Any, table: pd.DataFrame, labelled: bool) -> pd.DataFrame:
    """(variable, known factor), NaN where nothing is known."""
    if signatures is None:
        return pd.DataFrame(index=table.columns)
    if isinstance(signatures, pd.Series):
        signatures = signatures.to_frame()
    known = numeric_table(signatures, "signatures")
    if not isinstance(signatures, pd.DataFrame | dict):
        known.columns = [f"F{number + 1}" for number in range(known.shape[1])]
    if labelled and isinstance(signatures, pd.DataFrame | dict):
        if known.index.has_duplicates:
            twice = listing(known.index[known.index.duplicated()].unique())
            raise ValueError(f"signatures has more than one row called {twice}. Keep one of each.")
        known = known.reindex(table.columns)
    elif len(known) != table.shape[1]:
        raise ValueError(
            f"signatures has {len(known)} rows, and data {table.shape[1]} columns. Give it a row "
            "for each column of data, and a column for each known factor."
        )
    remedy = "Give signatures a row for each column of data, under the same labels"
    refuse_columns(known, known.isna().all().to_numpy(), "No known value matches the data", remedy)
    return known


def _looks_logged(values: np.ndarray) -> bool:
    """Expression on its own scale has a long right tail; its logarithm is small and has none."""
    means = values.mean(0)
    small = 8 < values.max() < _LARGEST_LOG_VALUE
    return bool(small and means.max() < 4 * means.mean() and means.std() > values.std(0).mean())


def _principal_directions(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` orthonormal rows, and the sum of squares along every direction, largest first."""
    wide = centred.shape[0] < centred.shape[1]
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    leading = vectors[:, ::-1][:, :count]
    return np.linalg.qr(centred.T @ leading if wide else leading)[0].T, squares[::-1].clip(min=0)


def _shared_variance(squares: np.ndarray, freedom: int) -> float:
    """tr(S^2) / tr(S) for the residual covariance S, corrected for sampling.

    It is the noise variance along a direction that resembles the residuals. For white noise that
    is the plain variance; for residuals that many columns share it is far larger.
    """
    if freedom < 2 or squares.sum() < _LEAST_VARIANCE:
        return 0.0
    excess = np.square(squares).sum() / squares.sum() - squares.sum() / freedom
    return min(excess * freedom / ((freedom - 1) * (freedom + 2)), _MOST_SHARED_VARIANCE)


def _noise_power(centred: np.ndarray, level: np.ndarray, components: int) -> float:
    """The slope of log residual variance on log mean, kept within [0, 1]."""
    basis, _ = _principal_directions(centred, components)
    variance = np.square(centred - centred @ basis.T @ basis).mean(0)
    noisy = variance > _LEAST_VARIANCE * np.square(centred).mean(0)
    noisy &= np.ptp(centred, axis=0) > 0
    if noisy.sum() < 10 or np.log(level[noisy]).std() < 0.1:
        return 0.0
    return float(np.polyfit(np.log(level[noisy]), np.log(variance[noisy]), 1)[0].clip(0, 1))
