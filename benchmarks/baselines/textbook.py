"""Plain Gibbs samplers in vectorised NumPy: one chain, a fixed capacity, no extra moves."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri


def draw_rows(random: np.random.Generator, precision: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Row j of `linear` gives a draw from N(Q^-1 row, Q^-1); Q is shared, or one per row."""
    factor, noise = np.linalg.cholesky(precision), random.standard_normal(linear.shape)
    if precision.ndim == 2:
        return (linear + noise @ factor.T) @ np.linalg.inv(precision)
    return np.linalg.solve(precision, linear[..., None] + factor @ noise[..., None])[..., 0]


def mgp(values: np.ndarray, columns: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Bhattacharya and Dunson (2011), from principal components. Yields loadings and noise."""
    random, (rows, variables) = np.random.default_rng(seed), values.shape
    _, singular, axes = np.linalg.svd(values, full_matrices=False)
    loadings = axes[:columns].T * singular[:columns] / np.sqrt(rows)
    noise, local, shrinkage = np.full(variables, 0.5), np.ones_like(loadings), np.ones(columns)
    shapes, identity = np.r_[2.1, np.full(columns - 1, 3.1)], np.eye(columns)
    while True:
        weighted = loadings / noise[:, None]
        scores = draw_rows(random, identity + loadings.T @ weighted, values @ weighted)
        prior = (local * shrinkage.cumprod())[..., None] * identity
        precision = scores.T @ scores / noise[:, None, None] + prior
        loadings = draw_rows(random, precision, values.T @ scores / noise[:, None])
        misfit = np.square(values - scores @ loadings.T).sum(0)
        noise = 1 / random.gamma(1 + rows / 2, 1 / (0.3 + misfit / 2))
        local = random.gamma(2, 2 / (3 + shrinkage.cumprod() * loadings**2))
        energy = (local * loadings**2).sum(0)
        for h in range(columns):
            rate = 1 + (shrinkage.cumprod() * energy)[h:].sum() / (2 * shrinkage[h])
            shrinkage[h] = random.gamma(shapes[h] + variables * (columns - h) / 2, 1 / rate)
        yield loadings, noise


def probit(
    present: np.ndarray, design: np.ndarray, columns: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Albert and Chib (1993), with factors. Yields loadings and coefficients."""
    random, (rows, variables) = np.random.default_rng(seed), present.shape
    sign, covariates = 2.0 * present - 1, design.shape[1]
    loadings, scores = random.normal(0, 0.1, (variables, columns)), np.zeros((rows, columns))
    coefficients, variance = np.zeros((variables, covariates)), np.full(columns, 0.25)
    while True:
        mean = design @ coefficients.T + scores @ loadings.T
        quantile = (random.random(mean.shape) * ndtr(sign * mean)).clip(1e-300)
        latent = mean - sign * ndtri(quantile)
        linear = (latent - design @ coefficients.T) @ loadings
        scores = draw_rows(random, np.eye(columns) + loadings.T @ loadings, linear)
        both = np.hstack([design, scores])
        prior = np.diag(1 / np.r_[np.full(covariates, 4.0), variance])
        drawn = draw_rows(random, both.T @ both + prior, latent.T @ both)
        coefficients, loadings = drawn[:, :covariates], drawn[:, covariates:]
        variance = 1 / random.gamma(2 + variables / 2, 1 / (0.5 + (loadings**2).sum(0) / 2))
        yield loadings, coefficients
