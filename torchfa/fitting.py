"""From a table and a prior to a posterior."""

import math
import secrets
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from torchfa.data.encoding import Inputs
from torchfa.data.files import writable_folder
from torchfa.monitor.progress import Progress
from torchfa.options import choose_device, choose_dtype, whole_number
from torchfa.posterior import ConvergenceWarning, Posterior, from_tree
from torchfa.posterior.storage import build_tree
from torchfa.priors import Prior
from torchfa.priors.registry import resolve_prior
from torchfa.samplers import Callback, Gibbs, NonFiniteError, Quantity, Schedule, State, Trace


def fit(
    data: Any,
    prior: str | Prior = "cusp",
    *,
    likelihood: str | Mapping[Any, str] = "auto",
    covariates: Any = None,
    offset: Any = None,
    standardize: bool | None = None,
    chains: int = 4,
    warmup: int | None = None,
    draws: int = 1000,
    thin: int = 1,
    seed: int | None = None,
    device: str | torch.device = "auto",
    dtype: torch.dtype | None = None,
    log_dir: str | Path | None = None,
    progress: bool = True,
    callbacks: Iterable[Callback] = (),
) -> Posterior:
    """Sample the posterior of a factor model. Ctrl-C returns the draws so far.

    Args:
        data: samples in rows, as a DataFrame, an array or a tensor. NaN is a missing cell.
        prior: a registered name such as "cusp" or "mgp", or an instance such as `MGP(n_factors=5)`.
        likelihood: "gaussian", "probit", "ordinal" or "count", or a mapping from column to one of
            them. "auto" takes two-valued columns as probit and the rest as Gaussian.
        covariates: a table with a row for each sample, joined by label. Text and categories become
            contrasts, and there is always an intercept.
        offset: added to the mean on the latent scale, such as log effort; per row or per cell.
        standardize: whether the prior treats each column on its own scale. None leaves it to the
            prior. Answers are in the data's units either way.
        chains: the number of chains, which advance together in one batch.
        warmup: sweeps before the first draw. None is the prior's own default.
        draws: the number of draws kept per chain, one for every `thin` sweeps.
        seed: the same seed and device give the same draws. None picks one; the summary shows it.
        device: "auto" is CUDA where there is a GPU.
        dtype: None is float32, with float64 wherever the answer needs it.
        log_dir: a folder for live TensorBoard traces.
        callbacks: each is called as `callback(state, sweep)` after every sweep.
    """
    sampler = Sampler(
        data,
        prior,
        likelihood=likelihood,
        covariates=covariates,
        offset=offset,
        standardize=standardize,
        chains=chains,
        warmup=warmup,
        draws=draws,
        thin=thin,
        seed=seed,
        device=device,
        dtype=dtype,
    )
    return sampler.run(log_dir=log_dir, progress=progress, callbacks=callbacks)


class Sampler:
    """A fit that is set up but has not run. Its `schedule` can be printed and edited.

    The arguments are those of `fit`. `run()` does the rest; or drive `Gibbs(state, schedule)`
    yourself, call `trace(state, sweep)` after each sweep, and ask for `posterior()` at the end.
    """

    def __init__(
        self,
        data: Any,
        prior: str | Prior = "cusp",
        *,
        likelihood: str | Mapping[Any, str] = "auto",
        covariates: Any = None,
        offset: Any = None,
        standardize: bool | None = None,
        chains: int = 4,
        warmup: int | None = None,
        draws: int = 1000,
        thin: int = 1,
        seed: int | None = None,
        device: str | torch.device = "auto",
        dtype: torch.dtype | None = None,
    ) -> None:
        self._started = time.perf_counter()
        self.prior = prior = resolve_prior(prior)
        chains, draws = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
        thin = whole_number("thin", thin, 1)
        self.warmup = prior.default_warmup if warmup is None else whole_number("warmup", warmup, 0)
        self.seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
        device, dtype = choose_device(device), choose_dtype(dtype)

        self.encoding = prior.encode(Inputs(data, likelihood, covariates, offset, standardize))
        observations = self.encoding.observations(device, dtype)
        self.state = State(
            observations,
            [*prior.model_variables(observations), *prior.variables(observations)],
            {**observations.sizes, "factor": 1},
            chains=chains,
            seed=self.seed,
            device=device,
            dtype=dtype,
        )
        self.schedule = Schedule(prior.stages(observations, self.warmup))
        self.schedule[-1].sweeps = draws * thin
        stored = [Quantity.of(each) for each in self.state.variables.values() if each.stored]
        identified = prior.identified(self.state)
        self._diagnosed = [quantity.name for quantity in identified]
        quantities = {
            each.name: each for each in (*stored, *prior.quantities(self.state), *identified)
        }
        self.trace = Trace(list(quantities.values()), draws, thin)
        self._posterior: Posterior | None = None

    def run(
        self,
        *,
        log_dir: str | Path | None = None,
        progress: bool = True,
        callbacks: Iterable[Callback] = (),
    ) -> Posterior:
        if len(self.trace):
            raise RuntimeError(
                "This Sampler has run already. Ask for posterior(), or make another."
            )
        try:
            with ExitStack() as stack:
                monitors = [
                    stack.enter_context(closing(m)) for m in self._monitors(log_dir, progress)
                ]
                Gibbs(self.state, self.schedule).run([self.trace, *monitors, *callbacks])
        except KeyboardInterrupt:
            if not len(self.trace):
                raise
        except NonFiniteError as error:
            if self.trace.collect(error.sweep):
                error.posterior = self.posterior(error.sweep)
                error.add_note("The draws made before that are in this error's `posterior`.")
            raise
        posterior = self.posterior()
        for problem in posterior.problems():
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        return posterior

    def posterior(self, before_sweep: float = math.inf) -> Posterior:
        """The result. It takes over the trace's memory, so ask once sampling is over."""
        if self._posterior is None:
            if not (draws := self.trace.collect(before_sweep)):
                raise RuntimeError("There are no draws yet: sampling has not begun.")
            self._posterior = from_tree(build_tree(draws, self.encoding, self._record()))
        return self._posterior

    def _monitors(self, log_dir: str | Path | None, progress: bool) -> Iterable[Any]:
        sweeps = self.schedule.sweeps
        if log_dir is not None:
            from torchfa.monitor.tensorboard import TensorBoard, new_run_folder

            folder = new_run_folder(writable_folder(log_dir, "TensorBoard logs"))
            yield TensorBoard(folder, sweeps, self.trace, self._diagnosed, self.prior)
        if progress:
            yield Progress(sweeps, f"{type(self.prior).__name__} on {self.state.device}")

    def _record(self) -> dict[str, Any]:
        state, prior = self.state, self.prior
        could_be_more = prior.n_factors is None and state.sizes["factor"] < state.sizes["variable"]
        return {
            "prior": repr(prior),
            "family": prior.family,
            "symmetry": prior.symmetry,
            "diagnosed": " ".join(self._diagnosed),
            "rank_ceiling": state.sizes["factor"] if could_be_more else 0,
            "warmup": self.warmup,
            "draws": self.trace.draws,
            "thin": self.trace.thin,
            "seed": str(self.seed),
            "device": str(state.device),
            "dtype": str(state.dtype).removeprefix("torch."),
            "seconds": time.perf_counter() - self._started,
        }
