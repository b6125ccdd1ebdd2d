"""Every sum over rows, and the other statistics that several steps share.

Z is the table, or its latent values. Y = Z - W A' is what the covariates W and their coefficients
A leave for the factors. Y is never formed: products with it are products with Z, corrected.
"""

import torch
from torch import Tensor

from torchfa.kernels.host import empty, empty_like
from torchfa.kernels.linalg import shared_product
from torchfa.samplers import State, derived

_WIDEST_LATENT_SCATTER = 100


def row_products(state: State, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` where the inner axis runs over rows: (chain, k, row) by ([chain,] row, m)."""
    return state.data.shards.sum(shared_product(left, right))


def design(state: State) -> Tensor:
    return state.data.designs["covariate"]


@derived("latent")
def table(state: State) -> Tensor:
    """Z: (row, variable), or (chain, row, variable) if any cell is latent."""
    values = state.data.values
    return state["latent"].to(values.dtype) if "latent" in state else values


def linear_predictor(state: State) -> Tensor:
    """The mean of Z, (chain, row, variable)."""
    scores, loadings = state["scores"], state["loadings"]
    if "coefficients" in state:
        scores = torch.cat([scores, design(state).to(state.dtype).expand(state.chains, -1, -1)], 2)
        loadings = torch.cat([loadings, state["coefficients"].to(state.dtype)], 2)
    result = empty(state.shape("row", "variable"), scores.dtype, state.device)
    return torch.bmm(scores, loadings.mT, out=result)


def combine_variables(state: State, weights: Tensor) -> Tensor:
    """`weights @ Y'`, from (chain, k, variable) to (chain, k, row)."""
    product = shared_product(weights, table(state).mT)
    if "coefficients" in state:
        product -= shared_product(weights.double() @ state["coefficients"], design(state).mT)
    return product


def combine_rows(state: State, weights: Tensor) -> Tensor:
    """`weights @ Y`, from (chain, k, row) to (chain, k, variable)."""
    product = row_products(state, weights, table(state))
    if "coefficients" in state:
        product -= row_products(state, weights, design(state)) @ state["coefficients"].mT
    return product


def scatter(state: State) -> Tensor | None:
    """`Y' Y`, ([chain,] variable, variable); None where `scatter_product` is quicker."""
    varies = "coefficients" in state
    if state.sizes["variable"] > (_WIDEST_LATENT_SCATTER if varies else state.data.rows):
        return None
    return _residual_scatter(state) if varies else state.data.scatter


def scatter_product(state: State, vectors: Tensor) -> Tensor:
    """`vectors @ Y' Y`."""
    return combine_rows(state, combine_variables(state, vectors))


@derived("latent", "coefficients")
def square_sums(state: State) -> Tensor:
    """The diagonal of `Y' Y`."""
    if "coefficients" not in state:
        return state.data.square_sums
    return _table_square_sums(state) - 2 * (state["coefficients"].mT * _half_fitted(state)).sum(1)


@derived("scores")
def score_gram(state: State) -> Tensor:
    """`scores' scores`, (chain, factor, factor), in float64."""
    scores = state["scores"].double()
    return row_products(state, scores.mT, scores)


@derived("scores")
def score_design(state: State) -> Tensor:
    """`scores' W`, (chain, factor, covariate), in float64."""
    return row_products(state, state["scores"].mT, design(state))


@derived("scores", "latent", "coefficients")
def score_cross(state: State) -> Tensor:
    """`scores' Y`, (chain, factor, variable)."""
    if "coefficients" not in state:
        return _score_table(state)
    return _score_table(state) - score_design(state) @ state["coefficients"].mT


def design_gram(state: State) -> Tensor:
    """`W' W`, (1, covariate, covariate), in float64."""
    return state.data.design_gram


@derived("latent")
def design_table(state: State) -> Tensor:
    """`W' Z`, (chain or 1, covariate, variable), in float64."""
    return row_products(state, design(state).mT[None], table(state)).double()


def residual_square_sums(state: State) -> Tensor:
    """The sum over rows of `(Y - scores @ loadings')**2`, (chain, variable), in float64."""
    loadings = state["loadings"].mT.double()
    explained = torch.baddbmm(score_cross(state).double(), score_gram(state), loadings, beta=-2)
    return (square_sums(state) + explained.mul_(loadings).sum(1)).clamp_(min=0)


@derived("noise_variance")
def noise_weights(state: State) -> Tensor:
    """One over the noise standard deviation, (chain, 1, variable)."""
    return state["noise_variance"].rsqrt()[:, None]


@derived("loadings", "noise_variance")
def whitened_loadings(state: State) -> Tensor:
    """The loadings in units of the noise, (chain, factor, variable), in float64."""
    return state["loadings"].mT * noise_weights(state)


@derived("loadings", "noise_variance")
def loading_gram(state: State) -> Tensor:
    """`loadings' noise^-1 loadings`, (chain, factor, factor), in float64."""
    whitened = whitened_loadings(state)
    return whitened @ whitened.mT


@derived("scores", "latent")
def _score_table(state: State) -> Tensor:
    return row_products(state, state["scores"].mT, table(state))


@derived("latent")
def _table_square_sums(state: State) -> Tensor:
    if "latent" not in state:
        return state.data.square_sums
    squares = torch.square(table(state), out=empty_like(table(state)))
    return state.data.shards.sum(squares.sum(1).double())


def _half_fitted(state: State) -> Tensor:
    """The F for which `Y' Y = Z' Z - A F - (A F)'`."""
    return design_table(state) - design_gram(state) @ state["coefficients"].mT / 2


@derived("latent", "coefficients")
def _residual_scatter(state: State) -> Tensor:
    values, fitted = table(state), state["coefficients"] @ _half_fitted(state)
    whole = row_products(state, values.mT, values) if "latent" in state else state.data.scatter
    return whole - fitted - fitted.mT
