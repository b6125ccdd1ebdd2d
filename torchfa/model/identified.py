"""Quantities that rotations and relabellings leave alone, on which convergence is judged."""

import numpy as np
import torch
from torch import Tensor

from torchfa.samplers import Quantity, State

_MOST_VARIABLES = 40
_MOST_COVARIANCES = 100


def sample_pairs(variables: int) -> np.ndarray:
    """The (2, pair) covariance entries that are watched: the same for every table this wide."""
    random = np.random.default_rng(0)
    chosen = np.sort(random.permutation(variables)[:_MOST_VARIABLES])
    off_diagonal = np.stack(np.triu_indices(len(chosen), 1))
    kept = np.sort(random.permutation(off_diagonal.shape[1])[:_MOST_COVARIANCES])
    return np.concatenate([np.stack([chosen, chosen]), chosen[off_diagonal[:, kept]]], axis=1)


def covariance_entries(state: State) -> Quantity:
    """The watched covariances; correlations if a column's latent scale is only a convention."""
    scale_free = state.data.intervals is not None and state.data.intervals.any_graded
    pairs = torch.from_numpy(sample_pairs(state.sizes["variable"]))
    chosen, (first, second) = pairs.unique(return_inverse=True)
    chosen = chosen.to(state.device)

    def measure(state: State) -> Tensor:
        noise = state["noise_variance"].index_select(1, chosen)
        return torch.cat([noise[..., None], state["loadings"].index_select(1, chosen)], -1)

    def finish(block: Tensor) -> Tensor:
        noise, loadings = block[..., 0], block[..., 1:]
        if scale_free:
            variance = noise + loadings.square().sum(-1)
            loadings = loadings / variance.sqrt()[..., None]
        # A matrix product would round by the size of the block, and a resumed run has other blocks.
        entries = (loadings[..., first, :] * loadings[..., second, :]).sum(-1)
        return (torch.ones_like(entries) if scale_free else entries + noise[..., first]).where(
            first == second, entries
        )

    return Quantity("correlation" if scale_free else "covariance", ("pair",), measure, finish)
