"""Running steps so that the first non-finite value can be traced, without waiting for the host."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchfa.kernels.host import on_host
from torchfa.samplers.schedule import Step
from torchfa.samplers.state import State


class NonFiniteError(RuntimeError):
    """A step returned NaN or infinity. From `fit`, `posterior` holds the draws made before it."""

    def __init__(self, step: str, variable: str, chain: int, sweep: int) -> None:
        super().__init__(
            f"The step {step!r} gave a non-finite {variable!r} in chain {chain} at sweep {sweep}."
        )
        self.step, self.variable, self.chain, self.sweep = step, variable, chain, sweep
        self.posterior: Any = None

    def __reduce__(self) -> tuple:
        return type(self), (self.step, self.variable, self.chain, self.sweep), self.__dict__


class Checksums(NamedTuple):
    """The sum of each value that a sweep wrote, which is finite only if the whole value is.

    On the host, where it costs nothing to look, only those that are not finite are kept.
    """

    sources: list[tuple[str, str]]  # (step, variable)
    sums: Tensor  # (source, chain)


def run_steps(state: State, steps: Sequence[Step]) -> Checksums:
    sources, sums = [], []
    for step in steps:
        values = step.update(state)
        if not isinstance(values, Mapping):
            raise TypeError(f"The step {step.name!r} must return a dict of new values by name.")
        state.update(values)
        for name in values:
            value = state[name]
            if value.is_floating_point() and not (on_host(value) and math.isfinite(value.sum())):
                sources.append((step.name, name))
                sums.append(value.sum(tuple(range(1, value.ndim))) if value.ndim > 1 else value)
    return Checksums(sources, torch.stack(sums) if sums else state.full((), 0)[None])


class FaultLog:
    """Checksums that wait on the device until someone asks whether all was well."""

    def __init__(self) -> None:
        self._pending: list[tuple[int, Checksums]] = []

    def add(self, sweep: int, checksums: Checksums) -> None:
        self._pending.append((sweep, checksums))

    def check(self) -> None:
        """Raise `NonFiniteError` for the earliest fault since the last check."""
        pending, self._pending = self._pending, []
        if not pending or torch.cat([checksums.sums for _, checksums in pending]).isfinite().all():
            return
        for sweep, (sources, sums) in pending:
            for source, chain in (~sums.isfinite()).nonzero().tolist():
                step, variable = sources[source]
                raise NonFiniteError(step, variable, chain, sweep)
