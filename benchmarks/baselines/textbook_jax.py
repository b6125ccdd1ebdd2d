"""The textbook samplers in JAX: compiled, scanned over sweeps and mapped over chains."""

import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import ndtr, ndtri
from scipy.sparse.linalg import svds

from benchmarks.measure import Run
from torchfa.model.identified import sample_pairs


def draw_rows(key: jax.Array, precision: jax.Array, linear: jax.Array) -> jax.Array:
    factor = jnp.linalg.cholesky(precision)
    white = solve_triangular(factor, linear, lower=True) + jax.random.normal(key, linear.shape)
    return solve_triangular(factor, white, lower=True, trans="T")


def timed_chains(sweep: Callable, data: object, start: tuple, chains: int, sweeps: int) -> Run:
    """`sweep(data, state, key)` returns the new state, and the quantities to keep."""

    def chain(data: object, state: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        return jax.lax.scan(lambda s, k: sweep(data, s, k), state, jax.random.split(key, sweeps))

    data, start = jax.tree.map(lambda part: jnp.asarray(part, jnp.float32), (data, start))
    state = tuple(jnp.stack([part] * chains) for part in start)
    advance = jax.jit(jax.vmap(chain, (None, 0, 0)))
    with jax.default_matmul_precision("highest"):
        for seed in (0, 1):  # the first pass compiles and warms up
            started = time.perf_counter()
            state, kept = advance(data, state, jax.random.split(jax.random.key(seed), chains))
            kept = np.asarray(kept)
    return Run(kept, time.perf_counter() - started)


def mgp(values: np.ndarray, columns: int, chains: int, sweeps: int) -> Run:
    """Bhattacharya and Dunson (2011), from principal components. Keeps covariances."""
    rows, variables = values.shape
    first, second = sample_pairs(variables)
    shapes, identity = jnp.full(columns, 3.1).at[0].set(2.1), jnp.eye(columns)

    def sweep(data: jax.Array, state: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        (loadings, noise, local, shrinkage), keys = state, jax.random.split(key, 5)
        weighted = loadings / noise[:, None]
        scores = draw_rows(keys[0], identity + loadings.T @ weighted, weighted.T @ data.T).T
        prior = (local * shrinkage.cumprod())[..., None] * identity
        precision = scores.T @ scores / noise[:, None, None] + prior
        linear = data.T @ scores / noise[:, None]
        loadings = draw_rows(keys[1], precision, linear[..., None])[..., 0]
        misfit = jnp.square(data - scores @ loadings.T).sum(0)
        noise = (0.3 + misfit / 2) / jax.random.gamma(keys[2], 1 + rows / 2, noise.shape)
        local = jax.random.gamma(keys[3], 2.0, local.shape) * 2
        local /= 3 + shrinkage.cumprod() * loadings**2
        energy = (local * loadings**2).sum(0)
        units = jax.random.gamma(keys[4], shapes + variables * (columns - jnp.arange(columns)) / 2)
        for h in range(columns):
            rate = 1 + (shrinkage.cumprod() * energy)[h:].sum() / (2 * shrinkage[h])
            shrinkage = shrinkage.at[h].set(units[h] / rate)
        entries = (loadings[first] * loadings[second]).sum(1) + noise[first] * (first == second)
        return (loadings, noise, local, shrinkage), entries

    _, singular, axes = svds(values, columns, random_state=0)
    loadings = (axes.T * singular / np.sqrt(rows))[:, np.argsort(-singular)]
    start = (loadings, np.full(variables, 0.5), np.ones_like(loadings), np.ones(columns))
    return timed_chains(sweep, values, start, chains, sweeps)


def probit(present: np.ndarray, design: np.ndarray, columns: int, chains: int, sweeps: int) -> Run:
    """Albert and Chib (1993), with factors. Keeps the first coefficients."""
    (rows, variables), covariates = present.shape, design.shape[1]

    def sweep(data: tuple, state: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        (sign, design), (coefficients, loadings, scores, variance) = data, state
        keys = jax.random.split(key, 4)
        mean = jnp.hstack([design, scores]) @ jnp.hstack([coefficients, loadings]).T
        quantile = (jax.random.uniform(keys[0], mean.shape) * ndtr(sign * mean)).clip(1e-37)
        latent = mean - sign * ndtri(quantile)
        linear = latent @ loadings - design @ (coefficients.T @ loadings)
        scores = draw_rows(keys[1], jnp.eye(columns) + loadings.T @ loadings, linear.T).T
        both = jnp.hstack([design, scores])
        prior = jnp.diag(1 / jnp.concatenate([jnp.full(covariates, 4.0), variance]))
        drawn = draw_rows(keys[2], both.T @ both + prior, both.T @ latent).T
        coefficients, loadings = drawn[:, :covariates], drawn[:, covariates:]
        units = jax.random.gamma(keys[3], 2 + variables / 2, variance.shape)
        variance = (0.5 + (loadings**2).sum(0) / 2) / units
        return (coefficients, loadings, scores, variance), coefficients.ravel()[:100]

    loadings = np.random.default_rng(0).normal(0, 0.1, (variables, columns))
    coefficients, scores = np.zeros((variables, covariates)), np.zeros((rows, columns))
    start = (coefficients, loadings, scores, np.full(columns, 0.25))
    return timed_chains(sweep, (2.0 * present - 1, design), start, chains, sweeps)
