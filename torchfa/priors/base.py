"""The class to subclass for a new prior."""

import functools
import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral

import torch
from torch import Tensor

from torchfa.data.encoding import Encoding, Inputs
from torchfa.model import (
    births,
    collapsed_columns,
    forward,
    identified,
    latent,
    noise,
    rank,
    regression,
    statistics,
)
from torchfa.model.cut_points import draw_cut_points
from torchfa.model.linear_moves import rotate_and_shear
from torchfa.model.loadings import scan_loadings
from torchfa.model.observations import Observations
from torchfa.model.scores import draw_scores
from torchfa.model.start import spectral_start
from torchfa.samplers import Quantity, Stage, State, Step, Update, Variable

ADAPT_EVERY = 10
_DEFINE_THE_PRIOR = ("conditional_update", "draw_prior", "loading_precision", "loading_mask")


class Prior(ABC):
    """A prior on the loadings. It holds hyperparameters only; its variables live in the state.

    A shrinkage prior implements the four abstract methods and inherits the rest of the sampler.
    `n_factors` fixes the rank and `max_factors` caps it; with neither, capacity grows in warm-up.
    """

    family = "gaussian"  # which predictive density the draws define
    symmetry = "rotation"  # what alignment may do to a draw
    standardize: bool | None = True  # True: per column; False: one scale for all; None: no scale
    noise_rate: float | None = None  # None learns it
    row_arguments: tuple[
        str, ...
    ] = ()  # attributes with a value per row, which prediction takes too
    default_warmup = 500
    relaxation = -0.9

    def __init__(self, n_factors: int | None = None, max_factors: int | None = None) -> None:
        for name, value in (("n_factors", n_factors), ("max_factors", max_factors)):
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if n_factors is not None and max_factors is not None:
            raise ValueError("n_factors fixes the rank and max_factors caps it: give only one.")
        self.n_factors, self.max_factors = n_factors, max_factors

    @abstractmethod
    def variables(self, data: Observations) -> list[Variable]:
        """The prior's own variables."""

    @abstractmethod
    def draw_prior(self, state: State) -> Update:
        """A draw of the prior's own variables that ignores the loadings."""

    @abstractmethod
    def conditional_update(self, state: State) -> Update:
        """New values of the prior's own variables, given `state["loadings"]`."""

    @abstractmethod
    def loading_precision(self, state: State) -> Tensor:
        """The prior precision of the loadings: (chain, variable or 1, factor or 1)."""

    def loading_mask(self, state: State) -> Tensor | None:
        """False where a loading is exactly zero: (chain, variable or 1, factor)."""
        return None

    def scale_moves(self) -> list[Step]:
        """Steps that trade a column's scale between scores, loadings and this very prior."""
        return []

    def rank_moves(self, data: Observations) -> list[Step]:
        """Steps that assume this very prior and integrate out the scores, which are drawn next."""
        return []

    # The sampler

    @property
    def splits_rows(self) -> bool:
        """Whether every sum over rows goes through `model.statistics`, so that rows can shard."""
        return self.family == "gaussian"

    def encode(self, inputs: Inputs) -> Encoding:
        """Check the user's tables, before any sampling, and say how the sampler sees them."""
        standardize = inputs.standardize
        if standardize is None or (not standardize and self.standardize is None):
            standardize = self.standardize
        encoding = Encoding.of(inputs, standardize)
        if (self.n_factors or 0) > (columns := encoding.table.shape[1]):
            raise ValueError(
                f"n_factors={self.n_factors} is more than the {columns} columns of "
                "the data. Lower it, or leave it out to have it learned."
            )
        return encoding

    def model_variables(self, data: Observations) -> list[Variable]:
        return [
            Variable("loadings", ("variable", "factor")),
            Variable("scores", ("row", "factor")),
            Variable("scores_stale", (), False, torch.bool, stored=False),
            Variable("noise_variance", ("variable",), 1.0, torch.float64),
            Variable("noise_rate", (), self.noise_rate or 0.3, torch.float64),
            Variable("log_likelihood", (), 0.0, torch.float64),
            *regression.variables(data),
            *latent.variables(data),
        ]

    def stages(self, data: Observations, warmup: int) -> list[Stage]:
        """The whole run. The caller sets the length of the last stage, which is the sampling."""
        search, grow, settle = (round(share * warmup) for share in (0.3, 0.2, 0.3))
        exact = self.sweep(data, self.relaxation)
        precision = Step("check precision", noise.raise_precision_if_needed, ADAPT_EVERY, True)
        adapt = [precision]
        if self.n_factors is None:
            adapt.append(Step("resize", self.resize, ADAPT_EVERY, on_host=True))
        if data.intervals is not None and data.intervals.any_bounded:
            adapt.append(
                Step("prioritise", collapsed_columns.prioritise_columns, ADAPT_EVERY, True)
            )
        growing = [*adapt, *self.growth_steps()]
        return [
            Stage(
                "search", [*self.search_steps(), *growing, *self.sweep(data)], search, self.start
            ),
            Stage("grow", [*growing, *exact], grow),
            Stage("settle", [*adapt, *exact], settle),
            Stage("burn in", [precision, *exact], warmup - search - grow - settle),
            Stage("sampling", list(exact), 0, noise.raise_precision_if_needed, sampling=True),
        ]

    def sweep(self, data: Observations, relaxation: float = 0.0) -> list[Step]:
        """The exact steps of one sweep. A negative `relaxation` over-relaxes the Gaussian draws."""
        return [
            *self.basis_moves(relaxation),
            *self._if_still_valid("scale_moves"),
            *([Step("shift", regression.shift_scores)] if "covariate" in data.designs else []),
            Step("loadings", functools.partial(self.draw_loadings, relaxation=relaxation)),
            *self.observation_steps(data, relaxation),
            Step("prior", self.conditional_update),
            *self._if_still_valid("rank_moves", data),
            Step("scores", functools.partial(draw_scores, relaxation=relaxation)),
        ]

    def draw_loadings(self, state: State, relaxation: float) -> Update:
        return scan_loadings(
            state, self.loading_precision(state), self.loading_mask(state), relaxation
        )

    def observation_steps(self, data: Observations, relaxation: float) -> list[Step]:
        """The steps for the coefficients, the noise and the latent values, as the data need."""

        def given_prior(
            update: Callable[[State, Tensor, Tensor | None], Update],
        ) -> Callable[[State], Update]:
            return lambda state: update(
                state, self.loading_precision(state), self.loading_mask(state)
            )

        steps, cells = [], data.intervals
        if "covariate" in data.designs:
            steps.append(
                Step(
                    "coefficients",
                    functools.partial(regression.draw_coefficients, relaxation=relaxation),
                )
            )
        if cells is None or not cells.all_graded:
            steps.append(Step("noise", noise.draw_noise))
            if self.noise_rate is None:
                steps.append(Step("noise rate", noise.draw_noise_rate))
        if cells is not None:
            if cells.any_graded and not cells.shifted:
                steps.append(Step("scale graded columns", given_prior(latent.scale_graded_columns)))
            if cells.any_bounded:
                steps.append(
                    Step(
                        "collapsed columns",
                        given_prior(collapsed_columns.redraw_columns),
                        collapsed_columns.EVERY,
                    )
                )
            if cells.any_ordinal:
                steps.append(Step("cut points", draw_cut_points))
            steps.append(
                Step("latent values", functools.partial(latent.draw_latent, relaxation=relaxation))
            )
        return steps

    def basis_moves(self, relaxation: float) -> list[Step]:
        def move(state: State) -> Update:
            mask = self.loading_mask(state)
            if mask is not None and mask.shape[1] > 1:
                return {}  # mixing the columns would fill in their zeros
            active = None if mask is None else mask[:, 0]
            return rotate_and_shear(state, self.loading_precision(state), active, relaxation)

        return [Step("rotate and shear", move)]

    def quantities(self, state: State) -> list[Quantity]:
        """What to record beside the stored variables; `n_factors` must be among them."""
        if (fixed := self.n_factors) is None:
            return [rank.clear_count(state)]
        return [Quantity("n_factors", (), lambda state: state.full((), fixed, torch.int64))]

    def identified(self, state: State) -> list[Quantity]:
        """What convergence is judged on: quantities that no symmetry of the model changes."""
        coefficients = (
            [Quantity.of(state.variables["coefficients"])] if "coefficients" in state else []
        )
        return [identified.covariance_entries(state), *coefficients]

    def picture(self, state: State) -> Tensor:
        """The (variable, factor) loadings of the first chain, for TensorBoard."""
        return state["loadings"][0]

    # Warm-up

    def capacity_limit(self, state: State) -> int:
        return min(self.max_factors or state.sizes["variable"], state.sizes["variable"])

    def start(self, state: State) -> Update:
        components = spectral_start(state, self.n_factors, self.capacity_limit(state))
        self.start_own_variables(state, components)
        return draw_scores(state)

    def start_own_variables(self, state: State, components: int) -> None:
        """Fit the prior's variables to the first loadings, which have `components` real columns."""
        state.update(self.draw_prior(state))
        for _ in range(20):
            state.update(self.conditional_update(state))

    def search_steps(self) -> list[Step]:
        """Steps, not necessarily exact, that help the first stage to find the rank."""
        return []

    def growth_steps(self) -> list[Step]:
        """Steps, not necessarily exact, that add factors in the first half of warm-up."""
        return [] if self.n_factors else [Step("forced birth", self._forced_birth, ADAPT_EVERY)]

    def resize(self, state: State) -> Update:
        """Keep a few columns more than any chain has clear factors."""
        wanted = int(rank.clear_count(state).now(state).max()) + rank.SPARE_COLUMNS
        size = max(min(wanted, self.capacity_limit(state)), state.sizes["factor"])
        return rank.resize(state, size)

    def _forced_birth(self, state: State) -> Update:
        """Where the data still hold a direction above the noise, give it the weakest column."""
        column, found = births.strongest_direction(state)
        weakest = statistics.whitened_loadings(state).square().sum(2).argmin(1, keepdim=True)
        born = found[:, None] & (
            torch.arange(state.sizes["factor"], device=state.device) == weakest
        )
        loadings = column.where(born[..., None], state["loadings"].mT).mT
        return self._restart(state, {"loadings": loadings})

    def _restart(self, state: State, values: Update) -> Update:
        """Take `values`, and bring the prior's variables and the scores into line with them."""
        state.update(values)
        for _ in range(3):
            state.update(self.conditional_update(state))
        return draw_scores(state)

    # The model run forwards, for Geweke's test

    def draw_parameters(self, state: State) -> Update:
        state.update(self.draw_prior(state))
        precision, mask = self.loading_precision(state), self.loading_mask(state)
        return forward.draw_parameters(state, precision, mask, self.noise_rate)

    def draw_data(self, state: State) -> Update:
        return forward.draw_data(state)

    def test_statistics(self, state: State) -> dict[str, Tensor]:
        """Functions of several variables, which show errors that no variable shows alone."""
        loadings, scores = state["loadings"], state["scores"]
        residuals = statistics.table(state) - statistics.linear_predictor(state)
        return {
            "loadings over their prior sd": loadings * self.loading_precision(state).sqrt(),
            "products of loadings": loadings.mT @ loadings,
            "products of scores": scores.mT @ scores,
            "residuals": residuals / state["noise_variance"].sqrt()[:, None],
        }

    def _if_still_valid(self, moves: str, *arguments: object) -> list[Step]:
        """The steps of the method `moves`, unless a subclass has changed the prior under them."""
        steps = getattr(self, moves)(*arguments)
        classes = type(self).__mro__
        owner = next(cls for cls in classes if moves in vars(cls))
        subclasses = classes[: classes.index(owner)]
        changed = [name for cls in subclasses for name in _DEFINE_THE_PRIOR if name in vars(cls)]
        if steps and changed:
            warnings.warn(
                f"{type(self).__name__} overrides {changed[0]}, so it runs without "
                f"{owner.__name__}.{moves}, which assumes {owner.__name__}'s own prior. If those "
                f"steps still hold, write `{moves} = {owner.__name__}.{moves}` in the class.",
                stacklevel=2,
            )
            return []
        return steps

    def __repr__(self) -> str:
        """The constructor call, with the numbers that differ from its defaults."""
        settings = [
            f"{name}={value!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if isinstance(value := getattr(self, name, None), int | float | str | tuple)
            and value != parameter.default
        ]
        return f"{type(self).__name__}({', '.join(settings)})"


def require_positive(**hyperparameters: float | None) -> None:
    for name, value in hyperparameters.items():
        if value is not None and not 0 < value < float("inf"):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")


def detectable_variance(state: State) -> float:
    """The smallest loading variance that n rows of p standardised columns can tell from noise."""
    return (state.data.rows * state.sizes["variable"]) ** -0.5
