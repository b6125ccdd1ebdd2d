"""Data from a known factor model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from torchfa.options import whole_number

_OUTCOMES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda latent: latent,
    "probit": lambda latent: (latent > 0).astype(int),
    "ordinal": lambda latent: 1 + np.digitize(latent, [-1.5, -0.5, 0.3, 1.5]),
    "count": lambda latent: np.floor(np.exp(latent)),
}


@dataclass(frozen=True)
class Simulation:
    """`data`, and the truth behind it."""

    data: pd.DataFrame
    loadings: pd.DataFrame
    scores: pd.DataFrame
    noise_variance: pd.Series
    covariates: pd.DataFrame | None
    coefficients: pd.DataFrame

    @property
    def covariance(self) -> pd.DataFrame:
        return self.loadings @ self.loadings.T + np.diag(self.noise_variance)

    @property
    def correlation(self) -> pd.DataFrame:
        spread = np.sqrt(np.diag(self.covariance))
        return self.covariance / np.outer(spread, spread)


def simulate(
    n_rows: int = 250,
    n_variables: int = 20,
    n_factors: int = 3,
    *,
    loading_sd: ArrayLike = 1.0,
    noise_sd: ArrayLike = 1.0,
    density: float = 1.0,
    likelihood: str = "gaussian",
    n_covariates: int = 0,
    missing: float = 0.0,
    seed: int | None = None,
) -> Simulation:
    """Draw `data = scores @ loadings.T + noise`, all three normal.

    `loading_sd` is one number or one per factor, and `noise_sd` one or one per variable.
    `density` is the chance that a loading is not zero. Covariates are standard normal, with slopes
    of sd 0.5. Under another `likelihood` those values are latent, with intercepts in (-1, 1), and
    are cut at 0, cut into five levels, or turned into counts. `missing` is a share of the cells.
    """
    rows = pd.RangeIndex(whole_number("n_rows", n_rows, 1))
    variables = pd.Index([f"x{j + 1}" for j in range(whole_number("n_variables", n_variables, 1))])
    factors = pd.Index([f"F{h + 1}" for h in range(whole_number("n_factors", n_factors, 0))])
    random = np.random.default_rng(seed)
    loadings = random.normal(size=(n_variables, n_factors)) * np.asarray(loading_sd)
    loadings *= random.random(loadings.shape) < density
    scores = random.normal(size=(n_rows, n_factors))
    noise = np.broadcast_to(np.asarray(noise_sd, float), n_variables)
    values = scores @ loadings.T + noise * random.normal(size=(n_rows, n_variables))
    names = [f"w{number + 1}" for number in range(whole_number("n_covariates", n_covariates, 0))]
    design = np.c_[np.ones(n_rows), random.normal(size=(n_rows, n_covariates))]
    intercepts = random.uniform(-1, 1, n_variables) * (likelihood != "gaussian")
    coefficients = np.c_[intercepts, random.normal(0, 0.5, (n_variables, n_covariates))]
    if likelihood not in _OUTCOMES:
        raise ValueError(f"Unknown likelihood {likelihood!r}. Choose from: {', '.join(_OUTCOMES)}.")
    values = _OUTCOMES[likelihood](values + design @ coefficients.T)
    if missing:
        values = np.where(random.random(values.shape) < missing, np.nan, values)
    return Simulation(
        pd.DataFrame(values, rows, variables),
        pd.DataFrame(loadings, variables, factors),
        pd.DataFrame(scores, rows, factors),
        pd.Series(noise**2, variables),
        pd.DataFrame(design[:, 1:], rows, names) if names else None,
        pd.DataFrame(coefficients, variables, ["intercept", *names]),
    )
