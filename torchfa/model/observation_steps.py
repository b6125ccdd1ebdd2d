"""The steps that depend on the kind of data, and not on the prior of the loadings."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from torchfa.model import collapsed_columns, latent, noise, regression
from torchfa.model.cut_points import draw_cut_points
from torchfa.model.observations import Observations
from torchfa.samplers import State, Step, Update

# The prior precision of the loadings, and which of them are free.
LoadingPrior = Callable[[State], tuple[Tensor, Tensor | None]]


def observation_steps(
    data: Observations, loading_prior: LoadingPrior, learn_noise_rate: bool, relaxation: float
) -> list[Step]:
    """The steps for the coefficients, the noise and the latent values, as the data need."""

    def scale(state: State) -> Update:
        return latent.scale_graded_columns(state, *loading_prior(state))

    def redraw(state: State) -> Update:
        return collapsed_columns.redraw_columns(state, *loading_prior(state))

    steps, cells = [], data.intervals
    if "covariate" in data.designs:
        draw = partial(regression.draw_coefficients, relaxation=relaxation)
        steps.append(Step("coefficients", draw))
    if cells is None or not cells.all_graded:
        steps.append(Step("noise", noise.draw_noise))
        if learn_noise_rate:
            steps.append(Step("noise rate", noise.draw_noise_rate))
    if cells is None:
        return steps
    if cells.any_graded and not cells.shifted:
        steps.append(Step("scale graded columns", scale))
    if cells.any_bounded:
        steps.append(Step("collapsed columns", redraw, collapsed_columns.EVERY))
    if cells.any_ordinal:
        steps.append(Step("cut points", draw_cut_points))
    return [*steps, Step("latent values", partial(latent.draw_latent, relaxation=relaxation))]
