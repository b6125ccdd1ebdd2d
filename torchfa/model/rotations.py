"""Turning random pairs of columns, which leaves `scores @ loadings'` as it is.

Each column's loadings are first multiplied by a gauge, and its scores divided by it. With gauge 1
a turn leaves the scores' prior unchanged, and with the root of the prior precision the loadings'.
The side with more entries is the stiffer one, so the gauge leans to it.
"""

import torch
from torch import Tensor

from torchfa.kernels import fused
from torchfa.kernels.givens import givens, pair_up, turn_heavy_rows
from torchfa.kernels.linalg import diagonal
from torchfa.model import statistics
from torchfa.model.scores import transformed_scores
from torchfa.samplers import State, Update

_ANGLES = (6.0, 40.0)  # the range of the spread of a proposed angle, times sqrt(p)
_ROUNDS, _FUSED_ROUNDS = 3, 32  # in torch, each round is dozens of operations


def random_order(state: State, active: Tensor | None) -> Tensor:
    """The columns' numbers, shuffled in each chain, with the `active` ones first."""
    keys = state.random.uniform(state.shape("factor"))
    return (keys if active is None else keys - 2 * active).argsort()


def rotate(state: State, precision: Tensor, active: Tensor | None = None) -> Update:
    """For conditionally Gaussian loadings, where twice the angle has a von Mises distribution."""
    loadings, size = state["loadings"].mT, state.sizes["factor"]
    if size < 2:
        return {}
    precision = precision.mT.to(state.dtype).expand(state.chains, size, -1)
    weight = _square_gauge(state, precision.mean(2).double())
    gauge, gram = weight.sqrt()[..., None], statistics.score_gram(state)
    chain = torch.arange(state.chains, device=state.device)[:, None, None]
    pairs = pair_up(random_order(state, active))

    x, y = (loadings * gauge.to(state.dtype))[chain, pairs].unbind(2)
    contrast = (precision / weight[..., None].to(state.dtype))[chain, pairs].diff(dim=2)[:, :, 0]
    along = torch.linalg.vecdot(contrast * (x - y), x + y) / 4
    across = torch.linalg.vecdot(contrast * x, y) / 2

    # The scores' prior adds the same terms, with the weights for precisions.
    gram, weight_contrast = gram / (gauge * gauge.mT), weight[chain, pairs].diff()
    along = along - (weight_contrast * diagonal(gram)[chain, pairs].diff())[..., 0] / 4
    across = across + (weight_contrast * gram[chain, *pairs.split(1, 2)])[..., 0] / 2

    angle = state.random.von_mises(across.atan2(along), along.hypot(across)) / 2
    if active is not None:
        angle *= active.gather(1, pairs[..., 1])
    turn, ratio = givens(pairs, angle, size), gauge / gauge.mT
    return {
        "loadings": ((turn / ratio).to(state.dtype) @ loadings).mT,
        "scores": transformed_scores(state, turn * ratio),
    }


def rotate_heavy_tailed(state: State, precision: Tensor, degrees: float) -> dict[str, Tensor]:
    """For loadings that are Student's t, with a `precision` (chain, factor) for each column.

    With the entries' own scales integrated out, the angles can be far wider than those would allow.
    """
    random, (chains, variables, size) = state.random, state["loadings"].shape
    weight = _square_gauge(state, precision)
    gauge = weight.sqrt()[..., None]
    rounds = _FUSED_ROUNDS if fused.ENABLED.get(state.device.type) else _ROUNDS
    pairs = pair_up(random.uniform((rounds, chains, size)).argsort())
    (narrow, wide), (width, share) = _ANGLES, random.uniform((2, *pairs.shape[:3]))
    spread = (wide / narrow) ** width * (narrow / variables**0.5)
    loadings, turn = turn_heavy_rows(
        state["loadings"].mT * gauge.to(state.dtype),
        precision / weight,
        degrees,
        statistics.score_gram(state) / (gauge * gauge.mT),
        weight,
        pairs,
        (random.normal(spread.shape) * spread).double(),
        share.log(),
    )
    return {
        "loadings": loadings.div_(gauge.to(state.dtype)).mT,
        "scores": transformed_scores(state, turn * (gauge / gauge.mT)),
    }


def _square_gauge(state: State, precision: Tensor) -> Tensor:
    return precision ** (state.sizes["variable"] / (state.sizes["variable"] + state.data.rows))
