"""Live traces in TensorBoard: one run for each chain, and one for all chains together."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from torchfa.posterior import alignment, diagnostics
from torchfa.priors import Prior
from torchfa.samplers import Gibbs, Quantity, State, Sweep, Trace

_AVERAGE_TO_ZERO = ("loadings", "scores")
_POINTS = 300
_MOST_CHAINS = 8
_SECONDS_BETWEEN_WRITES = 2.0
_PANEL_TIME_SHARE = 0.03
_ENTRIES_SO_FAR = 24  # diagnosing all of them each time would cost a tenth of a short fit
_PICTURE_SIZE = 400


class TensorBoard:
    """A callback that logs scalars, the means of arrays, histograms, diagnostics and a picture.

    Measurements wait on the device and are written every two seconds. The dearer panels are
    spaced so that they take a small share of the run. Values are on the sampler's own scale.
    """

    def __init__(
        self,
        folder: Path,
        gibbs: Gibbs,
        trace: Trace,
        diagnosed: Sequence[str],
        prior: Prior,
    ) -> None:
        self.folder, self.trace, self.diagnosed, self.prior = folder, trace, diagnosed, prior
        state, done, sweeps = gibbs.state, gibbs.done, gibbs.schedule.sweeps
        self._every = max(1, sweeps // _POINTS)
        quantities = [q for q in trace.quantities if "pair" not in q.axes]
        self._arrays = [q for q in quantities if q.axes]
        self._curves = [q for q in quantities if not q.axes]
        unsigned = (q.name for q in self._arrays if q.name not in _AVERAGE_TO_ZERO)
        self._curves += [_mean_of(name) for name in unsigned if name in state]
        self._writers: dict[str, SummaryWriter] = {}
        self._pending: list[tuple[int, float, list[Tensor]]] = []
        self._last: tuple[State, int] | None = None
        self._written_at, self._written_sweep = time.time(), done - 1
        self._resumed_at = done or None
        self._panels_due = self._written_at

    def __call__(self, state: State, sweep: Sweep) -> None:
        self._last, now = (state, sweep.number), time.time()
        due = now - self._written_at > _SECONDS_BETWEEN_WRITES
        if due or sweep.number % self._every == 0:
            values = [curve.measure(state)[:_MOST_CHAINS].clone() for curve in self._curves]
            self._pending.append((sweep.number, now, values))
        if due:
            self._write(state, sweep.number, _ENTRIES_SO_FAR if now >= self._panels_due else 0)

    def close(self) -> None:
        try:
            if self._last is not None:
                self._write(*self._last, diagnostics.MOST_ENTRIES)
        finally:
            for writer in self._writers.values():
                writer.close()

    def _write(self, state: State, number: int, entries: int) -> None:
        """The panels come too if there are `entries` of each quantity to diagnose."""
        if all(state[name].sum().isfinite() for name in state.variables):
            self._write_curves(number)
            if entries:
                started = time.time()
                self._write_panels(state, number, entries)
                self._panels_due = started + (time.time() - started) / _PANEL_TIME_SHARE
        for writer in self._writers.values():
            writer.flush()
        self._written_at, self._written_sweep, self._pending = time.time(), number, []

    def _write_curves(self, last: int) -> None:
        speed = (last - self._written_sweep) / (time.time() - self._written_at)
        for number, moment, measured in self._pending:
            columns = {
                curve.name: curve.finish(value.cpu()[:, None])[:, 0].tolist()
                for curve, value in zip(self._curves, measured, strict=True)
            }
            for chain in range(len(measured[0])):
                values = {name: column[chain] for name, column in columns.items()}
                values["sweeps_per_second"] = speed
                # One event for all tags is several times cheaper than add_scalar for each.
                event = Summary(
                    value=[
                        Summary.Value(tag=f"trace/{name}", simple_value=value)
                        for name, value in values.items()
                    ]
                )
                file: Any = self._writer(f"chain_{chain}").file_writer
                file.add_summary(event, number, moment)

    def _write_panels(self, state: State, number: int, entries: int) -> None:
        for array in self._arrays:
            for chain, values in enumerate(array.now(state)[:_MOST_CHAINS].double()):
                if values.numel() and values.isfinite().all():
                    self._writer(f"chain_{chain}").add_histogram(
                        f"values/{array.name}", values, number, "doane"
                    )
        together = self._writer("all_chains")
        loadings = self.prior.picture(state)[None].cpu().numpy()
        aligned = alignment.reference_loadings(loadings, loadings.shape[-1], self.prior.symmetry)
        together.add_image("loadings/chain_0", _heat_map(aligned), number, dataformats="HWC")
        if draws := self.trace.collect():
            for name in self.diagnosed:
                table = diagnostics.diagnose(draws[name].values, entries).dropna()
                if len(table):
                    together.add_scalar(f"r_hat/{name}_largest", table["r_hat"].max(), number)
                    together.add_scalar(f"ess/{name}_least", table["ess_bulk"].min(), number)
                    together.add_scalar(f"ess/{name}_median", table["ess_bulk"].median(), number)

    def _writer(self, run: str) -> SummaryWriter:
        if run not in self._writers:
            # A resumed run repeats the sweeps after its checkpoint; purging hides their old points.
            self._writers[run] = SummaryWriter(
                self.folder / run, purge_step=self._resumed_at, max_queue=1000
            )
        return self._writers[run]


def new_run_folder(log_dir: Path) -> Path:
    """The first free `fit_N` under `log_dir`, so that two fits never share their curves."""
    for number in itertools.count(1):
        try:
            (folder := log_dir / f"fit_{number}").mkdir()
        except FileExistsError:
            continue
        break
    return folder


def _mean_of(name: str) -> Quantity:
    return Quantity(
        f"{name}_mean", (), lambda state: state[name].flatten(1).mean(1, dtype=torch.float64)
    )


def _heat_map(loadings: np.ndarray) -> np.ndarray:
    """Variables down, factors across; red is positive, blue negative and white zero."""
    rows, columns = (np.arange(_PICTURE_SIZE) * size // _PICTURE_SIZE for size in loadings.shape)
    shade = loadings[np.ix_(rows, columns)] / max(np.abs(loadings).max(), 1e-30)
    return np.stack([1 + shade.clip(max=0), 1 - np.abs(shade), 1 - shade.clip(min=0)], -1)
