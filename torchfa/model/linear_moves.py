"""Moves that change the basis of the factors and leave `scores @ loadings'` as it is.

The likelihood cannot see them, so they draw from the priors alone, along the very directions in
which plain Gibbs sampling crawls. They hold for any prior with conditionally Gaussian loadings.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchfa.kernels.gig import generalized_inverse_gaussian
from torchfa.kernels.linalg import diagonal, identity_like, solve_lower
from torchfa.kernels.random import RandomStream
from torchfa.model import statistics
from torchfa.model.loadings import count_free
from torchfa.samplers import State, Update

_ANGLES = (6.0, 40.0)  # the range of the spread of a proposed angle, times sqrt(p)


def rotate_and_shear(
    state: State, precision: Tensor, active: Tensor | None = None, relaxation: float = 0.0
) -> Update:
    """Rotate random pairs of the `active` (chain, factor) columns, then shear all pairs."""
    if state.sizes["factor"] < 2:
        return {}
    if active is None:
        active = state.full(["factor"], True, torch.bool)
    order = (state.random.uniform(active.shape) - 2 * active).argsort()
    chain = torch.arange(state.chains, device=state.device)[:, None]
    loadings = state["loadings"].mT[chain, order]
    precision = precision.mT.to(state.dtype).expand(*active.shape, -1)[chain, order]
    gram = statistics.score_gram(state)

    # `basis` takes the old scores to the new ones, so that the rows are touched only once.
    basis = shuffle = identity_like(gram)[order]
    balance = _balance(state)
    loadings, turn = _rotate(
        state.random, loadings, precision, basis @ gram @ basis.mT, active[chain, order], balance
    )
    basis = turn @ basis
    gram = (basis @ gram @ basis.mT).to(state.dtype)
    basis = _shear(state.random, loadings, precision, gram, relaxation).double() @ basis
    scores = (shuffle.mT @ basis).to(state.dtype) @ state["scores"].mT
    return {"loadings": loadings[chain, order.argsort()].mT, "scores": scores.mT}


def rotate_by_metropolis(
    state: State, column_precision: Tensor, log_prior: Callable[[Tensor], Tensor]
) -> dict[str, Tensor]:
    """Rotate random pairs under any prior that is independent between columns.

    `log_prior` maps loadings to (chain, factor). With per-entry scales integrated out of it, the
    angles can be far wider than those scales would allow.
    """
    size, variables = state.sizes["factor"], state.sizes["variable"]
    if size < 2:
        return {"loadings": state["loadings"]}
    gram, loadings = statistics.score_gram(state), state["loadings"].mT
    shuffle = identity_like(gram)[state.random.uniform(state.shape("factor")).argsort()]
    gauge = column_precision[..., None] ** (_balance(state) / 2)
    ratio = gauge / gauge.mT

    def turn(angle: Tensor) -> tuple[Tensor, Tensor]:
        rotation = shuffle.mT @ givens(angle, size) @ shuffle
        return ((rotation / ratio).to(state.dtype) @ loadings).mT, rotation * ratio

    (narrow, wide), pairs = _ANGLES, (state.chains, size // 2)
    spread = (wide / narrow) ** state.random.uniform(pairs) * (narrow / variables**0.5)
    angle = state.random.normal(pairs, gram.dtype) * spread
    proposed, basis = turn(angle)
    gain = (
        log_prior(proposed) - log_prior(loadings.mT) - diagonal(basis @ gram @ basis.mT - gram) / 2
    )
    pair_gain = (shuffle @ gain[..., None])[:, : size // 2 * 2].view(*angle.shape, 2).sum(-1)
    accepted, basis = turn(angle * state.random.accept(pair_gain))
    return {"loadings": accepted, "scores": (basis.to(state.dtype) @ state["scores"].mT).mT}


def scale_given_precision(state: State, precision: Tensor, mask: Tensor | None) -> Update:
    """Trade each column's scale between its scores and its loadings."""
    loadings = state["loadings"]
    energies = diagonal(statistics.score_gram(state)), (loadings.square() * precision).sum(1)
    power = (state.data.rows - count_free(state, mask)) / 2
    return scale_columns(state, generalized_inverse_gaussian(state.random, power, *energies))


def scale_columns(state: State, factor: Tensor) -> dict[str, Tensor]:
    """Multiply each column's squared scores by `factor` (chain, factor); the loadings give way."""
    root = factor.sqrt().to(state.dtype)[:, None]
    return {"scores": state["scores"] * root, "loadings": state["loadings"] / root}


def givens(angle: Tensor, size: int) -> Tensor:
    """The (chain, size, size) matrix that turns columns 2i and 2i + 1 by `angle[:, i]`."""
    matrix = torch.eye(size, dtype=angle.dtype, device=angle.device).repeat(len(angle), 1, 1)
    first, second = slice(0, size - 1, 2), slice(1, size, 2)
    cos, sin = angle.cos(), angle.sin()
    diagonal(matrix[:, first, first]).copy_(cos)
    diagonal(matrix[:, second, second]).copy_(cos)
    diagonal(matrix[:, first, second]).copy_(sin)
    diagonal(matrix[:, second, first]).copy_(-sin)
    return matrix


def _balance(state: State) -> float:
    return state.sizes["variable"] / (state.sizes["variable"] + state.data.rows)


def _rotate(
    random: RandomStream,
    loadings: Tensor,
    precision: Tensor,
    gram: Tensor,
    active: Tensor,
    balance: float,
) -> tuple[Tensor, Tensor]:
    """Turn neighbouring columns, each pair by half of a von Mises angle.

    Columns are rescaled by a gauge first. Gauge 1 leaves the scores' prior unchanged, and the
    prior standard deviation leaves the loadings'; the side with more entries is the stiffer one,
    so `balance` = p / (n + p) leans to it. Returns the loadings and the scores' transform.
    """
    size = loadings.shape[1]
    first, second = slice(0, size - 1, 2), slice(1, size, 2)
    weight = precision.mean(-1, keepdim=True) ** balance
    gauge = weight.sqrt()

    gauged, stiffness = loadings * gauge, precision / weight
    x, y = gauged[:, first], gauged[:, second]
    contrast = stiffness[:, second] - stiffness[:, first]
    along = (contrast * (x - y) * (x + y)).sum(-1) / 4
    across = (contrast * x * y).sum(-1) / 2

    gram = gram / (gauge * gauge.mT)
    contrast = weight[:, second, 0] - weight[:, first, 0]
    along = along + contrast * (diagonal(gram)[:, first] - diagonal(gram)[:, second]) / 4
    across = across + contrast * diagonal(gram[:, first, second]) / 2

    angle = random.von_mises(across.atan2(along), along.hypot(across)) / 2
    turn = givens(angle * active[:, second], size)
    return (turn.to(gauge.dtype) / gauge) @ gauged, turn * (gauge / gauge.mT)


def _shear(
    random: RandomStream, loadings: Tensor, precision: Tensor, gram: Tensor, relaxation: float
) -> Tensor:
    """For every h < m: `l_h += t l_m` and `eta_m -= t eta_h`, with t from its normal conditional.

    Going down from the last m, the scores that a step needs are still the old ones, and the scan
    over h is one triangular solve. Empty columns come last, so they stay empty. Changes `loadings`
    in place and returns the scores' transform.
    """
    over = 1 - relaxation
    noise = random.normal(gram.shape, gram.dtype) * ((2 - over) / over) ** 0.5
    transform = identity_like(gram).repeat(len(gram), 1, 1)
    for m in range(gram.shape[1] - 1, 0, -1):
        source, targets = loadings[:, m : m + 1], loadings[:, :m]
        weighted = precision[:, :m] * source
        system = gram[:, :m, :m].clone()
        curvature = diagonal(system).add_(torch.linalg.vecdot(weighted, source))
        pull = gram[:, m, :m] - torch.linalg.vecdot(weighted, targets)
        pull.addcmul_(curvature.sqrt(), noise[:, m, :m])
        curvature /= over
        shear = solve_lower(system, pull[..., None])
        targets.addcmul_(shear, source)
        transform[:, :m, m : m + 1].sub_(shear)
    return transform.mT
