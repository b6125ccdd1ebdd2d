"""The Bernoulli-Gaussian simplex model, after Bazot, Dobigeon, Tourneret and Hero."""

import functools
from typing import Any

import torch
from torch import Tensor

from torchfa.data.encoding import Inputs
from torchfa.model.observations import Observations
from torchfa.model.simplex_densities import exchangeable_log_density
from torchfa.priors.base import ADAPT_EVERY, Prior, require_positive
from torchfa.priors.beg import conditionals, forward, moves
from torchfa.priors.beg.encoding import MixtureEncoding, known_signatures, mixture_table
from torchfa.priors.beg.mixtures import Mixtures, log_likelihood, residual_squares, vertex_prior
from torchfa.priors.beg.pruning import prune_inner_vertex
from torchfa.priors.beg.warmup import annealing, start, start_at_the_count, tally_count
from torchfa.priors.registry import register_prior
from torchfa.samplers import Quantity, Stage, State, Step, Update, Variable

DEFAULT_CAPACITY = 9
_ROUNDS = 2
_AFFORDABLE_ROWS = 6000
_JUMPS = 4


@register_prior("beg")
class BeG(Prior):
    """Each row is a mixture of non-negative signatures, in sparse proportions that sum to one.

        row i ~ N(sum_k a_ik signature_k, noise),  a_ik >= 0,  sum_k a_ik = 1
        factor k is present in a row with probability w_k ~ U(0, 1)
        the present a_ik have a density proportional to exp(-|a_i|^2 / (2 alpha^2))

    Args:
        n_factors: the number of signatures.
        max_factors: count the signatures first, up to this many. With neither, up to 9.
        signatures: known signatures, variables by factors, in the data's units. They are the prior
            means of the first factors. NaN and absent variables are unknown.
        known_sd, signature_sd: the prior sd of known and of other signatures along each principal
            direction, as multiples of the data's sd along the first.
        noise_power: a column's noise variance is proportional to its mean to this power.
            None estimates it, within [0, 1].
        alpha: the sd of the proportions' prior; 10 is nearly flat.
    """

    family = "simplex"
    symmetry = "permutation"
    standardize = None
    score_prior = "exchangeable"

    def __init__(
        self,
        n_factors: int | None = None,
        max_factors: int | None = None,
        *,
        signatures: Any = None,
        known_sd: float = 0.01,
        signature_sd: float = 10.0,
        noise_power: float | None = None,
        alpha: float = 10.0,
    ) -> None:
        super().__init__(n_factors, max_factors)
        require_positive(known_sd=known_sd, signature_sd=signature_sd, alpha=alpha)
        if alpha < 0.1:
            raise ValueError(f"alpha must be at least 0.1, as proportions sum to one, not {alpha}.")
        if noise_power is not None and not 0 <= noise_power <= 2:
            raise ValueError(f"noise_power must be from 0 to 2, or None, not {noise_power!r}.")
        self.signatures, self.known_sd, self.signature_sd = signatures, known_sd, signature_sd
        self.noise_power, self.alpha = noise_power, alpha
        self.default_warmup = 400 if n_factors else 1200

    @staticmethod
    def published(n_factors: int = DEFAULT_CAPACITY, **settings: Any) -> "BeG":
        """The paper's own prior on a library of `n_factors` signatures, sampled exactly."""
        from torchfa.priors.beg.published import PublishedBeG

        return PublishedBeG(n_factors, **settings)

    def encode(self, inputs: Inputs) -> MixtureEncoding:
        table = mixture_table(inputs)
        known = known_signatures(self.signatures, table, inputs.labelled)
        limit = min(len(table) - 1, table.shape[1])
        factors = self.n_factors or self.max_factors or min(DEFAULT_CAPACITY, limit)
        setting = f"{'n_factors' if self.n_factors else 'max_factors'}={factors}"
        if factors > limit:
            raise ValueError(
                f"{setting} is more than {len(table)} rows and {table.shape[1]} columns allow: "
                f"nothing would be left to measure the noise by. Use at most {limit}."
            )
        if factors < known.shape[1]:
            raise ValueError(
                f"{setting} is fewer than the {known.shape[1]} columns of signatures. Raise it."
            )
        return MixtureEncoding.project(
            table,
            factors,
            known,
            noise_power=self.noise_power,
            signature_sd=self.signature_sd,
            known_sd=self.known_sd,
            alpha=self.alpha,
            score_prior=self.score_prior,
        )

    def model_variables(self, data: Observations) -> list[Variable]:
        return [
            Variable("vertices", ("factor", "component"), 0.0, torch.float64),
            Variable("scores", ("row", "factor"), 0.0, torch.float64),
            Variable("noise_level", (), 1.0, torch.float64),
            Variable("noise_floor", (), 0.0, torch.float64, stored=False),
            Variable("factor_on", ("factor",), True, torch.bool, stored=False),
        ]

    def variables(self, data: Observations) -> list[Variable]:
        step = 0.4 / data.sizes["row"] ** 0.5
        return [
            Variable("weights", ("factor",), 0.5, torch.float64),
            Variable("count_visits", ("count",), 0, torch.int32, stored=self.n_factors is None),
            Variable("slide_step", (), step, torch.float64, stored=False),
            Variable("pivot_step", (), step, torch.float64, stored=False),
        ]

    def draw_prior(self, state: State) -> Update:
        weights = state.random.uniform(state.shape("factor"), torch.float64)
        return {"weights": weights * state["factor_on"]}

    def conditional_update(self, state: State) -> Update:
        return conditionals.draw_weights(state)

    def loading_precision(self, state: State) -> Tensor:
        return vertex_prior(state)[1].expand(state.chains, 1, -1)

    def noise_prior(self, data: Mixtures) -> tuple[float, float]:
        """The inverse gamma's shape and scale, from the residuals outside the components."""
        shape = 1 + data.leftover_cells / 2
        return shape, shape * data.shared_variance

    def log_score_prior(self, state: State[Mixtures]) -> Tensor:
        weights, masses = state["weights"][:, None], state.data.log_face_mass
        return exchangeable_log_density(state["scores"], weights, self.alpha, masses).sum(1)

    # The sampler

    def stages(self, data: Observations, warmup: int) -> list[Stage]:
        short, full = self.sweep(data, tune=True, rounds=1), self.sweep(data, tune=True)
        stages, begin = [], self.start
        if self.n_factors is None:
            third, counting = warmup // 3, self.counting_sweep(tune=True)
            prune = Step("prune", prune_inner_vertex, ADAPT_EVERY, on_host=True)
            stages = [
                Stage("search", [prune, *counting, annealing(third)], third, begin),
                Stage("count", [*counting, Step("tally", tally_count)], third),
            ]
            warmup, begin = warmup - 2 * third, start_at_the_count
        return [
            *stages,
            Stage("anneal", [*short, annealing(warmup // 2)], warmup // 2, begin),
            Stage("settle", full, warmup - warmup // 2),
            Stage("sampling", self.sweep(data), 0, sampling=True),
        ]

    def start(self, state: State) -> Update:
        return start(state, state.data.capacity)

    def sweep(
        self, data: Observations, relaxation: float = 0.0, tune: bool = False, rounds: int = _ROUNDS
    ) -> list[Step]:
        """Up to `rounds` slides and pivots a factor; fewer where many rows make them dear."""
        rounds = max(1, min(rounds, _AFFORDABLE_ROWS // data.sizes["row"]))
        return [
            Step("slide", functools.partial(moves.slide, rounds=rounds, tune=tune)),
            Step("pivot", functools.partial(moves.pivot, rounds=rounds, tune=tune)),
            Step("vertices", conditionals.draw_vertices),
            Step("prior", self.conditional_update),
            Step("noise", lambda s: conditionals.draw_noise(s, *self.noise_prior(s.data))),
        ]

    def counting_sweep(self, tune: bool = False) -> list[Step]:
        """An exact sweep over the number of factors too.

        Spare components hold the largest directions of the noise, which would pass for factors if
        the other directions set its level. So it is learned from the components alone.
        """
        return [
            Step("slide", functools.partial(moves.slide, rounds=1, tune=tune)),
            *[Step("split or merge", moves.split_or_merge)] * _JUMPS,
            Step("vertices", conditionals.draw_vertices),
            Step("prior", self.conditional_update),
            Step("noise", lambda s: conditionals.draw_noise(s, 1, s.data.shared_variance)),
        ]

    # What is recorded

    def quantities(self, state: State) -> list[Quantity]:
        def count(state: State) -> Tensor:
            return state["factor_on"].sum(1)

        return [
            Quantity("n_factors", (), count),
            Quantity("scores", ("row", "factor"), lambda s: s["scores"].float(), thinnable=True),
            Quantity("log_likelihood", (), log_likelihood),
            Quantity("log_posterior", (), self._log_posterior),
        ]

    def identified(self, state: State) -> list[Quantity]:
        """Sorting over the factors removes their labels."""
        return [
            Quantity("sorted_vertices", ("rank", "component"), lambda s: s["vertices"].sort(1)[0]),
            Quantity("sorted_shares", ("rank",), lambda s: s["scores"].mean(1).sort(1)[0]),
            Quantity.of(state.variables["noise_level"]),
        ]

    def picture(self, state: State) -> Tensor:
        """How each signature that is on differs from the mean row."""
        return ((state["vertices"][0] * state["factor_on"][0, :, None]) @ state.data.basis).T

    def _log_posterior(self, state: State[Mixtures]) -> Tensor:
        """The joint log density, up to a constant."""
        (mean, precision), (shape, scale) = vertex_prior(state), self.noise_prior(state.data)
        noise, cells = state["noise_level"], state.sizes["row"] * state.sizes["component"]
        return (
            self.log_score_prior(state)
            - (state["vertices"] - mean).square().sum(2) @ precision / 2
            - (shape + 1 + cells / 2) * noise.log()
            - (scale + residual_squares(state) / 2) / noise
        )

    # The model run forwards, for Geweke's test

    def draw_parameters(self, state: State) -> Update:
        state.update(self.draw_prior(state))
        shape, scale = self.noise_prior(state.data)
        return {
            "vertices": self.draw_prior_vertices(state),
            "scores": self.draw_prior_scores(state),
            "noise_level": state.random.inverse_gamma(shape, state.full((), scale, torch.float64)),
        }

    def draw_prior_vertices(self, state: State) -> Tensor:
        return forward.draw_vertices(state)

    def draw_prior_scores(self, state: State) -> Tensor:
        return forward.draw_scores(state)

    def draw_data(self, state: State) -> Update:
        return forward.draw_data(state)

    def test_statistics(self, state: State) -> dict[str, Tensor]:
        scores, vertices = state["scores"], state["vertices"]
        return {
            "presence": scores.sign(),
            "prior density": self.log_score_prior(state),
            "products of vertices": vertices @ vertices.mT,
            "mixtures": scores @ vertices,
            "residuals": residual_squares(state) / state["noise_level"],
        }
