"""Closed forms for Gaussian rows that all lack the same cells.

They share one linear map from cells to scores in each draw, so a single matrix product takes the
table through a whole block of draws.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal, identity_like, inverse_cholesky

_BLOCK_ENTRIES = 2**21


class GaussianRows:
    """`values` (row, variable) are N(`design @ coefficients'`, loadings loadings' + noise).

    Each method takes a block of draws: `coefficients` (draw, variable, covariate), `loadings`
    (draw, variable, factor) and the noise's `spread` (draw, 1, variable). The first column of
    `design` is all ones.
    """

    def __init__(self, values: np.ndarray, design: np.ndarray) -> None:
        self._seen = torch.from_numpy(~np.isnan(values[0]))
        # Sums of squares are expanded below, which a column far from zero would not survive.
        self._origin = torch.from_numpy(np.nan_to_num(values[0]))
        self._values = (torch.from_numpy(values) - self._origin).nan_to_num_(0)
        self._design = torch.tensor(design, dtype=torch.float64)

    def log_densities(self, coefficients: Tensor, loadings: Tensor, spread: Tensor) -> Tensor:
        """(draw, row)."""
        weights, root, gain = self._conditional(loadings, spread)
        coefficients = self._from_origin(coefficients)
        weighted = coefficients * weights
        maps = torch.cat([gain, weighted], 2)
        squares = []
        for values, design, products in self._products(maps, coefficients):
            white, crossed = products.split([gain.shape[2], design.shape[1]], 2)
            # With F the fixed part, (Y - F)' W (Y - F) is Y' W Y - 2 (Y - F)' W F - F' W F.
            fixed = ((2 * crossed + design @ (coefficients.mT @ weighted)) * design).sum(2)
            squares.append(weights[..., 0] @ values.square().T - fixed - white.square().sum(2))
        log_scale = (spread[:, 0] * math.sqrt(2 * math.pi)).log() @ self._seen.double()
        return (diagonal(root).log().sum(1) - log_scale)[:, None] - torch.cat(squares, 1) / 2

    def summed_means(self, coefficients: Tensor, loadings: Tensor, spread: Tensor) -> Tensor:
        """(row, variable): the expected cells given the row, summed over the draws."""
        _, root, gain = self._conditional(loadings, spread)
        back = (root @ loadings.mT).flatten(0, 1)
        means = [
            torch.addmm(design @ coefficients.sum(0).T, white.transpose(0, 1).flatten(1), back)
            for _, design, white in self._products(gain, self._from_origin(coefficients))
        ]
        return torch.cat(means)

    def _conditional(self, loadings: Tensor, spread: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's weight; R, with R' R the scores' covariance; and the map to `R^-T scores`."""
        weights = (self._seen / spread.square()).mT
        gram = loadings.mT @ (weighted := loadings * weights)
        root = inverse_cholesky(gram + identity_like(gram))
        return weights, root, weighted @ root.mT

    def _from_origin(self, coefficients: Tensor) -> Tensor:
        return torch.cat([coefficients[..., :1] - self._origin[:, None], coefficients[..., 1:]], 2)

    def _products(
        self, maps: Tensor, coefficients: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For blocks of rows: their values, their design, and their residuals times `maps`."""
        draws, _, width = maps.shape
        stacked, fixed = maps.transpose(0, 1).flatten(1), coefficients.mT @ maps
        rows = max(1, _BLOCK_ENTRIES // max(draws * width, 1))
        for values, design in zip(self._values.split(rows), self._design.split(rows), strict=True):
            products = (values @ stacked).view(len(values), draws, width).transpose(0, 1)
            yield values, design, products - design @ fixed
