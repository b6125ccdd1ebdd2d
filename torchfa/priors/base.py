"""The class to subclass for a new prior."""

import functools
import inspect
import math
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
from torchfa.model.linear_moves import scale_given_precision, shear
from torchfa.model.loadings import scan_loadings
from torchfa.model.observation_steps import observation_steps
from torchfa.model.observations import Observations
from torchfa.model.rotations import rotate
from torchfa.model.scores import draw_scores, real_scores
from torchfa.model.start import spectral_start
from torchfa.priors import guards
from torchfa.samplers import Quantity, Stage, State, Step, Update, Variable

ADAPT_EVERY = 10


class Prior(ABC):
    """A prior on the loadings. It holds hyperparameters only; its variables live in the state.

    A shrinkage prior implements the four abstract methods and inherits the rest of the sampler.
    `n_factors` fixes the rank and `max_factors` caps it; with neither, capacity grows in warm-up.
    """

    n_factors: int | None = None
    max_factors: int | None = None
    family = "gaussian"  # which predictive density the draws define
    symmetry = "rotation"  # what alignment may do to a draw
    standardize: bool | None = True  # True: per column; False: one scale for all; None: no scale
    noise_rate: float | None = None  # None learns it
    row_arguments: tuple[str, ...] = ()  # attributes with a value per row; prediction takes them
    independent_coefficients = False  # see model.coefficient_prior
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

    def gate_logit(self, state: State) -> Tensor | None:
        """For a spike at zero: the log odds of a non-zero loading, shaped like the precision."""
        return None

    def log_prob(self, state: State) -> Tensor | None:
        """Optional, for `check_prior`: the log prior density of the own variables, (chain,)."""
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
            *regression.variables(data, self.independent_coefficients),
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
        searching = [*self.search_steps(), *growing, *self.sweep(data)]
        return [
            Stage("search", searching, search, self.start),
            Stage("grow", [*growing, *exact], grow),
            Stage("settle", [*adapt, *exact], settle),
            Stage("burn in", [precision, *exact], warmup - search - grow - settle),
            Stage("sampling", list(exact), 0, noise.raise_precision_if_needed, sampling=True),
        ]

    def sweep(self, data: Observations, relaxation: float = 0.0) -> list[Step]:
        """The exact steps of one sweep. A negative `relaxation` over-relaxes the Gaussian draws."""
        if data.intervals is not None and data.intervals.any_bounded:
            # Latent values hold the parameters in place, and longer memory carries them further.
            relaxation = math.copysign(abs(relaxation) ** 0.4, relaxation)
        scale = Step(
            "scale", lambda state: scale_given_precision(state, *self.loading_prior(state))
        )
        steps = [
            *self.basis_moves(data, relaxation),
            *(guards.if_still_valid(self, "scale_moves") or [scale]),
            *([Step("shift", regression.shift_scores)] if "covariate" in data.designs else []),
            Step("loadings", functools.partial(self.draw_loadings, relaxation=relaxation)),
            *self.observation_steps(data, relaxation),
            Step("prior", self.conditional_update),
            *guards.if_still_valid(self, "rank_moves", data),
            Step("scores", functools.partial(draw_scores, relaxation=relaxation)),
        ]
        gaussian = type(self).draw_loadings is Prior.draw_loadings
        return steps if gaussian else guards.without_gaussian_moves(self, steps)

    def loading_prior(self, state: State) -> tuple[Tensor, Tensor | None]:
        """The precision of the loadings, and which of them are now free."""
        return self.loading_precision(state), self.free_loadings(state)

    def free_loadings(self, state: State) -> Tensor | None:
        gated = type(self).gate_logit is not Prior.gate_logit
        return state["loadings"] != 0 if gated else self.loading_mask(state)

    def draw_loadings(self, state: State, relaxation: float) -> Update:
        precision, mask = self.loading_precision(state), self.loading_mask(state)
        return scan_loadings(state, precision, mask, relaxation, self.gate_logit(state))

    def observation_steps(self, data: Observations, relaxation: float) -> list[Step]:
        return observation_steps(data, self.loading_prior, self.noise_rate is None, relaxation)

    def basis_moves(self, data: Observations, relaxation: float) -> list[Step]:
        def among_active(
            move: Callable[[State, Tensor, Tensor | None], Update], state: State
        ) -> Update:
            precision, mask = self.loading_prior(state)
            if mask is not None and mask.shape[1] > 1:
                return {}  # mixing the columns would fill in their zeros
            return move(
                state,
                precision,
                None if mask is None else mask[:, 0].bool().expand(state.shape("factor")),
            )

        relaxed_shear = functools.partial(shear, relaxation=relaxation)
        # With few variables the shear is not held back by the loadings' prior, and needs less help.
        every = 1 if 5 * data.sizes["variable"] > data.rows else 3
        return [
            Step("rotate", functools.partial(among_active, rotate), every),
            Step("shear", functools.partial(among_active, relaxed_shear)),
        ]

    def quantities(self, state: State) -> list[Quantity]:
        """What to record beside the stored variables; `n_factors` must be among them."""
        count = rank.clear_count(state)
        if (fixed := self.n_factors) is not None:
            count = Quantity("n_factors", (), lambda state: state.full((), fixed, torch.int64))
        return [count, Quantity("scores", ("row", "factor"), real_scores, thinnable=True)]

    def identified(self, state: State) -> list[Quantity]:
        """What convergence is judged on: quantities that no symmetry of the model changes."""
        watched = [identified.covariance_entries(state)]
        if "coefficients" in state:
            watched.append(Quantity.of(state.variables["coefficients"]))
        return watched

    def picture(self, state: State) -> Tensor:
        """The (variable, factor) loadings of the first chain, for TensorBoard."""
        return state["loadings"][0]

    # Warm-up

    def capacity_limit(self, state: State) -> int:
        return min(self.max_factors or state.sizes["variable"], state.sizes["variable"])

    def start(self, state: State) -> Update:
        components = spectral_start(
            state, self.n_factors, self.capacity_limit(state), self.symmetry != "rotation"
        )
        self.start_own_variables(state, components)
        for method in ("loading_precision", "loading_mask", "gate_logit"):
            guards.require_loading_shape(state, method, getattr(self, method)(state))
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
        if (size := min(wanted, self.capacity_limit(state))) <= state.sizes["factor"]:
            return {}
        state.update(rank.resize(state, size))
        return self.draw_loadings(state, 0.0)

    def _forced_birth(self, state: State) -> Update:
        """Where the data still hold a direction above the noise, give it the weakest column."""
        column, found = births.strongest_direction(state)
        weakest = statistics.whitened_loadings(state).square().sum(2).argmin(1, keepdim=True)
        slots = torch.arange(state.sizes["factor"], device=state.device)
        born = found[:, None] & (slots == weakest)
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
        if (gate_logit := self.gate_logit(state)) is not None:
            gates = state.random.bernoulli(gate_logit.expand_as(state["loadings"]))
            mask = gates if mask is None else gates & mask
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
