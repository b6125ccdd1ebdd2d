"""The shortcut for tall, complete Gaussian tables: a sweep that costs the same at any n.

Turning the rows by an orthogonal matrix changes nothing in the model. The right turn leaves p rows
that hold the root of Y'Y, and n - p rows of zeros. The scores of those matter only through their
k x k cross-product, so a few zero rows stand in for them all.
"""

import dataclasses

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchfa.kernels.linalg import cholesky, shared_product, wishart_root
from torchfa.kernels.random import RandomStream
from torchfa.model.observations import Observations
from torchfa.samplers import State

_LEAST_ROWS, _ROWS_PER_VARIABLE = 20_000, 20


def condense(data: Observations) -> Observations:
    """`data` in 2 p + 1 rows if they are tall and plain enough, and otherwise as they are."""
    rows, variables = data.values.shape
    if rows < max(_LEAST_ROWS, _ROWS_PER_VARIABLE * variables) or "covariate" in data.designs:
        return data
    blocks = (block.double() for block in data.values.split(max(variables, 2**22 // variables)))
    eigenvalues, axes = torch.linalg.eigh(sum(block.mT @ block for block in blocks))
    values = pad((axes * eigenvalues.clamp(min=0).sqrt()).mT, (0, 0, 0, variables + 1))
    return dataclasses.replace(
        data, values=values, rows_elsewhere=rows - len(values), whole=data.values
    )


def add_absent_rows(state: State, white: Tensor, relaxation: Tensor) -> Tensor:
    """Give the stand-ins in `white` (chain, factor, row) the fresh noise of the absent rows too."""
    factors, variables = white.shape[1], state.sizes["variable"]
    root = wishart_root(state.row_random, state.data.rows_elsewhere, white[..., :factors])
    stand_ins = torch.cat([white[..., variables:], root * (1 - relaxation**2).sqrt()], 2)
    condensed = pad(cholesky(stand_ins @ stand_ins.mT), (0, white.shape[2] - variables - factors))
    return torch.cat([white[..., :variables], condensed], 2)


def whole_scores(state: State, root: Tensor, gain: Tensor) -> Tensor:
    """A draw of the real rows' scores, from their own stream so that thinning changes nothing."""
    whole, seed = state.data.whole, int(state["log_likelihood"].sum().view(torch.int64).abs())
    white = shared_product(gain, whole.mT)
    white += RandomStream(seed, state.device, whole.dtype).normal(white.shape)
    return (root.mT.to(whole.dtype) @ white).mT
