"""Keeping draws: buffered on the device, handed over in blocks, thinned to a memory budget."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchfa.samplers.gibbs import Sweep
from torchfa.samplers.state import State, Variable

MEMORY_BUDGET = 2**30
_BLOCK_BYTES = 2**24
_BLOCK_DRAWS = 100


@dataclass(frozen=True)
class Quantity:
    """Something to record. `measure` runs on the device, without waiting for the host.

    `finish` does on the host what needs it: it maps a block (chain, draw, ...) of measurements to
    (chain, draw, *axes). Only a quantity that is `thinnable` gives way to the memory budget.
    """

    name: str
    axes: tuple[str, ...]
    measure: Callable[[State], Tensor]
    finish: Callable[[Tensor], Tensor] = lambda block: block
    thinnable: bool = False

    @classmethod
    def of(cls, variable: Variable) -> "Quantity":
        name, axes = variable.name, variable.axes
        return cls(name, axes, lambda state: state[name], thinnable=bool(axes))

    def now(self, state: State) -> Tensor:
        """The current value, on the host: (chain, *axes)."""
        return self.finish(self.measure(state).cpu()[:, None])[:, 0]


class Draws(NamedTuple):
    """`values` (chain, draw, *axes), holding every `stride`-th draw."""

    values: np.ndarray
    axes: tuple[str, ...]
    stride: int


class _Series:
    """The draws of one quantity."""

    def __init__(self, quantity: Quantity, first: Tensor, draws: int, stride: int) -> None:
        self.quantity, self.stride = quantity, stride
        length = max(1, min(_BLOCK_DRAWS, _BLOCK_BYTES // max(first.nbytes, 1)))
        self.block = first.new_empty((len(first), length, *first.shape[1:]))
        example = quantity.finish(torch.zeros_like(first[:, None], device="cpu")).numpy()
        shape = (len(first), math.ceil(draws / stride), *example.shape[2:])
        self.values = np.empty(shape, example.dtype)
        self.stored = self.seen = 0

    def add(self, value: Tensor) -> None:
        if self.seen - self.stored == self.block.shape[1]:
            self.flush()
        self.block[:, self.seen - self.stored] = value
        self.seen += 1

    def flush(self) -> None:
        if self.seen > self.stored:
            block = self.block[:, : self.seen - self.stored].cpu()
            self.values[:, self.stored : self.seen] = self.quantity.finish(block).numpy()
            self.stored = self.seen


class Trace:
    """A callback that keeps every `thin`-th sweep of the sampling stage, `draws` in all."""

    def __init__(
        self, quantities: Sequence[Quantity], draws: int, thin: int = 1, budget: int = MEMORY_BUDGET
    ) -> None:
        self.quantities, self.draws, self.thin, self.budget = quantities, draws, thin, budget
        self._series: list[_Series] = []
        self._sweeps: list[int] = []

    def __len__(self) -> int:
        return len(self._sweeps)

    @torch.inference_mode()
    def __call__(self, state: State, sweep: Sweep) -> None:
        if not sweep.stage.sampling or (sweep.position + 1) % self.thin:
            return
        if not self._series:
            self._allocate(state)
        for series in self._series:
            if len(self) % series.stride == 0:
                series.add(series.quantity.measure(state))
        self._sweeps.append(sweep.number)

    @torch.inference_mode()
    def collect(self, before_sweep: float = math.inf) -> dict[str, Draws]:
        """The draws so far, by name; empty if there are none."""
        count = sum(number < before_sweep for number in self._sweeps)
        collected = {}
        for series in self._series if count else ():
            series.seen = min(series.seen, math.ceil(count / series.stride))
            series.flush()
            values = series.values[:, : series.seen]
            collected[series.quantity.name] = Draws(values, series.quantity.axes, series.stride)
        return collected

    def export(self, first: int) -> dict[str, Any]:
        """The draws from number `first` on, as tensors and plain values."""
        parts = {
            name: (stride, torch.from_numpy(values[:, math.ceil(first / stride) :].copy()))
            for name, (values, _, stride) in self.collect().items()
        }
        return {"sweeps": self._sweeps[first:], "parts": parts}

    @torch.inference_mode()
    def restore(self, state: State, exported: Mapping[str, Any]) -> None:
        """Append draws from `export`. This trace may be longer, and so more thinned."""
        if not self._series:
            self._allocate(state)
        for series in self._series:
            stride, values = exported["parts"][series.quantity.name]
            step = series.stride // stride
            kept = values[:, -math.ceil(len(self) / stride) % step :: step].numpy()
            series.values[:, series.stored : series.stored + kept.shape[1]] = kept
            series.stored = series.seen = series.stored + kept.shape[1]
        self._sweeps += exported["sweeps"]

    def _allocate(self, state: State) -> None:
        first = {quantity.name: quantity.measure(state) for quantity in self.quantities}
        sizes = {q.name: first[q.name].nbytes for q in self.quantities if q.thinnable}
        strides = _strides(sizes, self.draws, self.budget)
        self._series = [
            _Series(quantity, first[quantity.name], self.draws, strides.get(quantity.name, 1))
            for quantity in self.quantities
        ]


def _strides(draw_bytes: dict[str, int], draws: int, budget: int) -> dict[str, int]:
    """Halve the largest array until all fit. Powers of two leave any two with draws in common."""
    strides = dict.fromkeys(draw_bytes, 1)

    def size(name: str) -> int:
        return draw_bytes[name] * math.ceil(draws / strides[name])

    while sum(map(size, strides)) > budget:
        divisible = [name for name, stride in strides.items() if stride < draws]
        if not divisible:
            break
        strides[max(divisible, key=size)] *= 2
    return strides
