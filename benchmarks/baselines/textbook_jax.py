"""The textbook MGP sampler in JAX: compiled, scanned over sweeps and mapped over chains."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from benchmarks.measure import Run
from torchfa.model.identified import sample_pairs


def draw_rows(key: jax.Array, precision: jax.Array, linear: jax.Array) -> jax.Array:
    factor = jnp.linalg.cholesky(precision)
    white = solve_triangular(factor, linear, lower=True) + jax.random.normal(key, linear.shape)
    return solve_triangular(factor, white, lower=True, trans="T")


def run(values: np.ndarray, columns: int, chains: int, sweeps: int) -> Run:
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

    def chain(data: jax.Array, state: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        return jax.lax.scan(lambda s, k: sweep(data, s, k), state, jax.random.split(key, sweeps))

    _, singular, axes = np.linalg.svd(values, full_matrices=False)
    loadings = axes[:columns].T * singular[:columns] / np.sqrt(rows)
    start = (loadings, np.full(variables, 0.5), np.ones_like(loadings), np.ones(columns))
    state = tuple(jnp.stack([jnp.asarray(part, jnp.float32)] * chains) for part in start)
    advance, data = jax.jit(jax.vmap(chain, (None, 0, 0))), jnp.asarray(values, jnp.float32)
    with jax.default_matmul_precision("highest"):
        for seed in (0, 1):  # the first pass compiles and warms up
            started = time.perf_counter()
            state, entries = advance(data, state, jax.random.split(jax.random.key(seed), chains))
            entries = np.asarray(entries)
    return Run(entries, time.perf_counter() - started)
