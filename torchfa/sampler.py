"""A fit in its parts: the encoded data, the state, the schedule and the trace."""

import dataclasses
import hashlib
import math
import secrets
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchfa.data.encoding import Inputs
from torchfa.data.files import writable_folder
from torchfa.memory import require_memory
from torchfa.model.tall import condense
from torchfa.monitor.progress import Progress
from torchfa.options import choose_device, choose_dtype, join_processes, whole_number
from torchfa.posterior import ConvergenceWarning, Posterior, from_tree
from torchfa.posterior.storage import build_tree
from torchfa.priors import Prior
from torchfa.priors.registry import resolve_prior
from torchfa.samplers import (
    Callback,
    Gibbs,
    NonFiniteError,
    Quantity,
    Schedule,
    State,
    Sweep,
    Trace,
)
from torchfa.samplers.checkpoint import Checkpoint
from torchfa.samplers.processes import Processes

_TYPICAL_COLUMNS = 16
_SWEEPS_BETWEEN_COMPARISONS = 50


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
        split: str | None = None,
    ) -> None:
        self._started = time.perf_counter()
        self.prior = prior = resolve_prior(prior)
        chains, draws = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
        thin = whole_number("thin", thin, 1)
        self.warmup = prior.default_warmup if warmup is None else whole_number("warmup", warmup, 0)
        self._chosen_seed = None if seed is None else whole_number("seed", seed, 0)
        self._all, device = join_processes(split, choose_device(device))
        dtype, self._split = choose_dtype(dtype), split
        self.seed = self._all.gather(secrets.randbits(32) if seed is None else int(seed))[0]
        self._shards = self._all if split == "rows" else Processes()
        teams = self._all if split == "chains" else Processes()
        if chains < teams.count:
            raise ValueError(f"{teams.count} processes cannot share {chains} chains. Raise chains.")
        if split == "rows" and not prior.splits_rows:
            raise ValueError(f"{type(prior).__name__} cannot split rows. Use split='chains'.")
        chains = len(range(chains)[teams.share(chains)])

        self.encoding = prior.encode(Inputs(data, likelihood, covariates, offset, standardize))
        observations = dataclasses.replace(self.encoding.observations(device, dtype), teams=teams)
        if self._shards.count > 1:
            observations = observations.shard(self._shards)
        elif prior.splits_rows and not any("row" in v.axes for v in prior.variables(observations)):
            observations = condense(observations)
        variables = [*prior.model_variables(observations), *prior.variables(observations)]
        columns = prior.n_factors or min(prior.max_factors or math.inf, _TYPICAL_COLUMNS)
        require_memory(
            variables, {**observations.sizes, "factor": int(columns)}, chains, draws, device, dtype
        )
        self.state = state = State(
            observations,
            variables,
            {**observations.sizes, "factor": 1},
            chains=chains,
            seed=[self.seed, teams.rank],
            shard=self._shards.rank,
            device=device,
            dtype=dtype,
        )
        self.schedule = Schedule(prior.stages(observations, self.warmup))
        self.schedule[-1].sweeps = draws * thin
        self._own_steps = self._steps()

        stored = [Quantity.of(each) for each in variables if each.stored]
        identified = prior.identified(state)
        quantities = {each.name: each for each in (*stored, *prior.quantities(state), *identified)}
        self.trace = Trace(list(quantities.values()), draws, thin)
        self.trace.budget //= self._all.count
        self._diagnosed = [quantity.name for quantity in identified]
        self._posterior: Posterior | None = None

    def run(
        self,
        *,
        log_dir: str | Path | None = None,
        checkpoint: str | Path | None = None,
        progress: bool = True,
        callbacks: Iterable[Callback] = (),
    ) -> Posterior:
        if len(self.trace):
            raise RuntimeError(
                "This Sampler has run already. Ask for posterior(), or make another."
            )
        gibbs = Gibbs(self.state, self.schedule, graph=self._shards.count == 1)
        saver = None if checkpoint is None else self._resume(gibbs, Path(checkpoint))
        try:
            with ExitStack() as stack:
                monitors = self._monitors(gibbs, log_dir, progress, saver.notes if saver else {})
                every_sweep = [
                    self.trace,
                    *(stack.enter_context(closing(m)) for m in monitors),
                    *callbacks,
                ]
                if self._shards.count > 1:
                    every_sweep.append(self._compare_shards)
                if saver is not None:
                    stack.enter_context(saver.catching_signals())
                    every_sweep.append(saver)
                gibbs.run(every_sweep)
        except KeyboardInterrupt:
            if not len(self.trace):
                raise
        except Exception as error:
            end = error.sweep if isinstance(error, NonFiniteError) else math.inf
            if self._all.count == 1 and self.trace.collect(end):
                error.posterior = self.posterior(end)  # type: ignore[attr-defined]
                error.add_note("The draws made before that are in this error's `posterior`.")
            raise
        posterior = self.posterior()
        for problem in posterior.problems() if self._all.rank == 0 else ():
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        return posterior

    def posterior(self, before_sweep: float = math.inf) -> Posterior:
        """The result. It takes over the trace's memory, so ask once sampling is over."""
        if self._posterior is None:
            axis = "row" if self._split == "rows" else "chain"
            if not (draws := self._all.merge(self.trace.collect(before_sweep), axis)):
                raise RuntimeError("There are no draws yet: sampling has not begun.")
            self._posterior = from_tree(build_tree(draws, self.encoding, self._record()))
        return self._posterior

    def _steps(self) -> list[str]:
        return [str(step) for stage in self.schedule for step in stage.steps]

    def _resume(self, gibbs: Gibbs, folder: Path) -> Checkpoint:
        if self._all.count > 1:
            folder = folder / f"process_{self._all.rank}"
        table = self.encoding.table
        arrays = {"data": table, "row labels": table.index, "column labels": table.columns}
        constants, steps = self.encoding.constants().items(), self._steps()
        settings = {
            **{name: self._record()[name] for name in ("prior", "warmup", "thin", "dtype")},
            **{
                f"the prior's {name}": repr(value)
                for name, value in vars(self.prior).items()
                if isinstance(value, Number | str | tuple | None)
            },
            "seed": self._chosen_seed,
            "chains": self.state.chains,
            "device": self.state.device.type,
            "processes": f"{self._all.count} {self._split if self._all.count > 1 else ''}".strip(),
            **{name: _digest(values) for name, values in arrays.items()},
            **{name.replace("_", " "): _digest(entry[1], True) for name, entry in constants},
            # Any exact sweep can take over a state, so a later version's own steps may differ.
            "steps": _digest("default" if steps == self._own_steps else steps),
        }
        saver = Checkpoint(
            writable_folder(folder, "checkpoints"), gibbs, self.trace, settings, self._all
        )
        saver.resume()
        self.seed = saver.settings["seed"] = (
            self.seed if gibbs.done == 0 else saver.settings["seed"]
        )
        return saver

    def _monitors(
        self, gibbs: Gibbs, log_dir: str | Path | None, progress: bool, notes: dict[str, str]
    ) -> Iterator[Any]:
        if log_dir is not None and self._all.rank == 0:
            from torchfa.monitor.tensorboard import TensorBoard, new_run_folder

            log_dir = writable_folder(log_dir, "TensorBoard logs")
            notes["log"] = notes.get("log") or new_run_folder(log_dir).name
            yield TensorBoard(
                log_dir / notes["log"], gibbs, self.trace, self._diagnosed, self.prior
            )
        if progress and self._all.rank == 0:
            title = f"{type(self.prior).__name__} on {self.state.device}"
            yield Progress(self.schedule.sweeps, title, gibbs.done)

    def _compare_shards(self, state: State, sweep: Sweep) -> None:
        """Each shard draws the shared variables for itself, so all must round alike."""
        due = sweep.number % _SWEEPS_BETWEEN_COMPARISONS == 0
        if due and len(set(self._shards.gather(_digest(state["loadings"].cpu())))) > 1:
            raise RuntimeError(
                "The processes have drifted apart. With split='rows' they need the same data, "
                "hardware and number of threads; split='chains' does not."
            )

    def _record(self) -> dict[str, Any]:
        state, prior = self.state, self.prior
        could_be_more = prior.n_factors is None and state.sizes["factor"] < state.sizes["variable"]
        return {
            "prior": repr(prior),
            "family": prior.family,
            "symmetry": prior.symmetry,
            "diagnosed": " ".join(self._diagnosed),
            "rank_ceiling": state.sizes["factor"] if could_be_more else 0,
            "recoveries": int(state.recoveries),
            "warmup": self.warmup,
            "draws": self.trace.draws,
            "thin": self.trace.thin,
            "seed": str(self.seed),
            "device": str(state.device),
            "dtype": str(state.dtype).removeprefix("torch."),
            "seconds": time.perf_counter() - self._started,
        }


def _digest(values: Any, rounded: bool = False) -> bytes:
    array = np.asarray(values)
    if rounded and array.dtype.kind == "f":  # the last bits of a computed value vary by machine
        array = array.astype(np.float32)
    content = (
        repr(array.tolist()).encode()
        if array.dtype.kind in "OUMm"
        else np.ascontiguousarray(array).data
    )
    return hashlib.blake2b(content, digest_size=16).digest()
