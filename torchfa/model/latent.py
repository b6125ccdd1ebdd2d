"""Probit, ordinal, count and missing cells: a latent normal value that lies in an interval."""

import torch
from torch import Tensor

from torchfa.kernels.host import empty_like
from torchfa.kernels.truncated import relax_in_intervals
from torchfa.model import coefficient_prior, statistics
from torchfa.model.cut_points import CUT_VARIANCE
from torchfa.model.loadings import count_free
from torchfa.model.observations import Observations
from torchfa.samplers import State, Update, Variable


def variables(data: Observations) -> list[Variable]:
    if data.intervals is None:
        return []
    needed = [Variable("latent", ("row", "variable"), stored=False)]
    if data.intervals.any_bounded:
        needed.append(Variable("column_priority", ("variable",), stored=False))
    if data.intervals.any_ordinal:
        needed.append(Variable("cut_points", ("variable", "cut"), 0.0, torch.float64))
    return needed


def bounds(state: State) -> tuple[Tensor, Tensor]:
    intervals = state.data.intervals
    if intervals.any_ordinal:
        return intervals.bounds(state["cut_points"])
    return intervals.lower, intervals.upper


def draw_latent(state: State, relaxation: float = 0.0) -> Update:
    """Each latent value is N(linear predictor, noise variance), truncated to its interval."""
    intervals, mean = state.data.intervals, statistics.linear_predictor(state)
    weight, (lower, upper) = statistics.noise_weights(state).to(state.dtype), bounds(state)

    current, velocity = state["latent"], state.row_random.normal(mean.shape)
    if not intervals.any_bounded:
        spread = (1 - relaxation**2) ** 0.5 / weight
        return {
            "latent": mean.lerp_(current, relaxation)
            .addcmul_(velocity, spread)
            .clamp_(lower, upper)
        }
    return {"latent": relax_in_intervals(current, mean, weight, lower, upper, velocity, relaxation)}


def scale_graded_columns(state: State, precision: Tensor, mask: Tensor | None) -> Update:
    """Multiply all that belongs to a probit or ordinal column by one number, drawn from its gamma.

    The data cannot see that number, since the first cut point is 0 (Liu and Wu, 1999).
    """
    intervals, loadings, coefficients = (
        state.data.intervals,
        state["loadings"],
        state["coefficients"],
    )
    count = count_free(state, mask, 2).double() + state.data.rows + state.sizes["covariate"]
    energy = statistics.residual_square_sums(state) + (loadings.square() * precision).sum(2)
    mean, prior = coefficient_prior.mean_and_precision(state)
    energy += (coefficients @ prior * coefficients).sum(2)
    scaled = {"loadings": loadings, "coefficients": coefficients}
    if intervals.any_ordinal:
        scaled["cut_points"] = state["cut_points"]
        count += intervals.marginal_cuts[:, 1:].isfinite().sum(1)
        energy += state["cut_points"].square().sum(2) / CUT_VARIANCE
    scale = state.random.gamma(count / 2, energy / 2).sqrt_()
    # The gamma is the conditional but for the coefficients' prior mean.
    pull = (mean @ prior * coefficients).sum(2)
    scale = scale.where(intervals.graded & state.random.accept((scale - 1) * pull), 1.0)
    moved = {name: value * scale[..., None].to(value.dtype) for name, value in scaled.items()}
    values = state["latent"]
    return {
        **moved,
        "latent": torch.mul(values, scale[:, None].to(state.dtype), out=empty_like(values)),
    }


def information(state: State) -> Tensor:
    """Roughly the share of a Gaussian column's information that each column has, (chain, variable).

    A threshold t noise deviations from the mean has phi(t)^2 / (Phi(t) Phi(-t)) of it, which is
    close to 0.64 exp(-0.37 t^2). That is averaged over a normal linear predictor.
    """
    intervals, coefficients = state.data.intervals, state["coefficients"]
    observed, enclosed = intervals.observed_share, intervals.enclosed_share
    if not intervals.any_bounded:
        return observed.expand(state.chains, -1)
    slopes, gram = coefficients[..., 1:], statistics.design_gram(state)[:, 1:, 1:]
    variance = (slopes @ gram * slopes).sum(2) / state.data.rows + state["loadings"].square().sum(2)
    noise = state["noise_variance"][..., None]
    spread = noise + 0.74 * variance[..., None]
    cuts = intervals.first_threshold[:, None] + state.get("cut_points", 0)
    each = (
        0.64
        * (noise / spread).sqrt()
        * (-0.37 * (cuts - coefficients[..., :1]) ** 2 / spread).exp()
    )
    own = intervals.marginal_cuts.isfinite()
    own[:, 0].fill_(True)
    return observed - (observed - enclosed) * (1 - each * own).prod(2)
