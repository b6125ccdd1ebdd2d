"""The spectral start: principal components that stand above the noise."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import identity_like
from torchfa.kernels.varimax import varimax
from torchfa.model import coefficient_prior, rank, statistics
from torchfa.model.noise import where_learned
from torchfa.samplers import State

_LEAST_NOISE_SHARE = 0.05
_SPARE_SIZE = 0.01


def principal_components(values: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The eigenvalues, descending, and the (variable, component) axes of `values' values / n`."""
    if values.shape[1] <= len(values):
        eigenvalues, axes = torch.linalg.eigh((values.mT @ values).double() / rows)
    else:
        eigenvalues, left = torch.linalg.eigh((values @ values.mT).double() / rows)
        axes = torch.nn.functional.normalize(values.mT @ left.to(values.dtype), dim=0).double()
    return eigenvalues.flip(0), axes.flip(1)


def start_regression(state: State) -> Tensor:
    """Set the latent values, cut points and coefficients. Returns the (row, variable) residuals."""
    values = state.data.values
    if "latent" in state:
        state.update({"latent": values.repeat(state.chains, 1, 1)})
    if "cut_points" in state:
        state.update({"cut_points": state.data.intervals.start_cuts.repeat(state.chains, 1, 1)})
    if "coefficients" not in state:
        return values
    gram = statistics.design_gram(state)[0]
    prior = identity_like(gram) / coefficient_prior.START_VARIANCE
    if "coefficient_precision" in state:
        state.update({"coefficient_precision": prior.repeat(state.chains, 1, 1)})
    coefficients = torch.linalg.solve(gram + prior, statistics.design_table(state)[0])
    state.update({"coefficients": coefficients.mT.repeat(state.chains, 1, 1)})
    return values - statistics.design(state).to(values.dtype) @ coefficients.to(values.dtype)


def spectral_start(state: State, fixed: int | None, limit: int, sparse: bool = False) -> int:
    """Set the capacity, the loadings and the noise. Returns the number of components taken.

    `fixed` is a capacity that the user chose; otherwise there are spare columns, up to `limit`.
    A `sparse` start is turned by varimax.
    """
    values, shards = start_regression(state), state.data.shards
    if shards.count > 1:
        own = shards.share(state.data.rows)
        values = shards.sum(
            torch.nn.functional.pad(values, (0, 0, own.start, state.data.rows - own.stop))
        )
    variance = (values.square().sum(0).double() / state.data.rows).clamp(
        min=1e-6 * state.data.mean_squares + 1e-60
    )
    eigenvalues, axes = principal_components(
        values / variance.sqrt().to(values.dtype).clamp(min=1e-30), state.data.rows
    )
    if fixed is None:
        count = min(int((eigenvalues > rank.noise_edge(state)).sum()), limit)
        capacity = min(count + rank.SPARE_COLUMNS, limit)
    else:
        count, capacity = min(fixed, len(eigenvalues)), fixed
    state.reindex("factor", torch.full((state.chains, capacity), -1, device=state.device))

    # Spare columns take the next components, faintly: dropping one is far quicker than finding one.
    strengths = (eigenvalues[:capacity] - 1).clamp(min=_LEAST_NOISE_SHARE)
    strengths[count:].clamp_(max=(state.sizes["variable"] / state.data.rows) ** 0.5 / 2)
    taken = axes[:, :capacity] * strengths.sqrt()
    if sparse:
        clear = taken[:, :count]
        clear.copy_(clear @ torch.from_numpy(varimax(clear.cpu().numpy())).to(state.device))
    noise = (1 - taken.square().sum(1)).clamp(min=_LEAST_NOISE_SHARE) * variance
    # Columns that are exactly zero would send a continuous prior's precision to infinity.
    loadings = _SPARE_SIZE * state.random.normal(state.shape("factor", "variable")).mT
    loadings[..., : taken.shape[1]] += taken
    loadings *= variance.sqrt()[:, None]
    noise = where_learned(state, noise.repeat(state.chains, 1), 1.0)
    state.update({"loadings": loadings, "noise_variance": noise})
    return count
