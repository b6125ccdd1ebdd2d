"""Every sum over rows, and the other statistics that several steps share."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import shared_product
from torchfa.samplers import State, derived


def row_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` where the inner axis runs over rows: (chain, k, row) by ([chain,] row, m)."""
    return shared_product(left, right)


def combine_variables(state: State, weights: Tensor) -> Tensor:
    """`weights @ Y'`, from (chain, k, variable) to (chain, k, row)."""
    return shared_product(weights, state.data.values.mT)


def combine_rows(state: State, weights: Tensor) -> Tensor:
    """`weights @ Y`, from (chain, k, row) to (chain, k, variable)."""
    return row_products(weights, state.data.values)


def scatter_product(state: State, vectors: Tensor) -> Tensor:
    """`vectors @ Y' Y`, through the p x p matrix where that is the smaller."""
    if state.sizes["variable"] <= state.sizes["row"]:
        return shared_product(vectors, state.data.scatter)
    return combine_rows(state, combine_variables(state, vectors))


def square_sums(state: State) -> Tensor:
    """The diagonal of `Y' Y`."""
    return state.data.square_sums


@derived("scores")
def score_gram(state: State) -> Tensor:
    """`scores' scores`, (chain, factor, factor), in float64."""
    scores = state["scores"].double()
    return row_products(scores.mT, scores)


@derived("scores")
def score_cross(state: State) -> Tensor:
    """`scores' Y`, (chain, factor, variable)."""
    return combine_rows(state, state["scores"].mT)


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
