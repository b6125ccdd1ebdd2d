"""The noise variances: 1 / s_j ~ Gamma(1, rate), with rate ~ Gamma(1, 1) unless it is fixed.

Probit and ordinal columns keep a variance of 1.
"""

import torch
from torch import Tensor

from torchfa.model import statistics
from torchfa.samplers import State, Update

# As a share of the column's variance. Without a floor, a column that is a linear function of
# others takes its own noise and the rate to zero together.
NOISE_FLOOR = 1e-8
# Under this share, a residual sum of squares from float32 products loses too many digits.
_FLOAT32_LIMIT = 1e-3


def noise_floor(state: State) -> Tensor:
    return NOISE_FLOOR * state.data.mean_squares.clamp(min=1e-60)


def where_learned(state: State, values: Tensor, otherwise: float) -> Tensor:
    """`values` (chain, variable) in the columns whose noise variance is not fixed."""
    intervals = state.data.intervals
    return values if intervals is None else values.masked_fill(intervals.graded, otherwise)


def draw_noise(state: State) -> Update:
    """1 / s_j ~ Gamma(1 + n / 2, rate + RSS_j / 2), truncated at the floor."""
    rate = state["noise_rate"][:, None] + statistics.residual_square_sums(state) / 2
    shape = 1 + state.data.rows / 2
    cap, current = 1 / noise_floor(state), 1 / state["noise_variance"]
    variance = state.random.capped_gamma(shape, rate, cap, current).reciprocal_()
    return {"noise_variance": where_learned(state, variance, 1.0)}


def draw_noise_rate(state: State) -> Update:
    """rate ~ Gamma(1 + p, 1 + sum_j 1 / s_j)."""
    precision = where_learned(state, state["noise_variance"].reciprocal(), 0.0)
    return {"noise_rate": state.random.gamma(1 + (precision > 0).sum(1), 1 + precision.sum(1))}


def raise_precision_if_needed(state: State) -> Update:
    """Move the products with the data to float64 once some column has very little noise."""
    data = state.data
    tiny = state["noise_variance"] < _FLOAT32_LIMIT * data.mean_squares
    if data.values.dtype != torch.float64 and tiny.any():
        state.data = data.in_float64()
        state.forget_derived()
    return {}
