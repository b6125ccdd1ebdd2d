"""The scheduler: it runs a schedule over a state, and names no model."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch

from torchfa.kernels.linalg import counting_recoveries
from torchfa.samplers.faults import Checksums, FaultLog, run_steps
from torchfa.samplers.graph import GraphRunner
from torchfa.samplers.schedule import Schedule, Stage, Step
from torchfa.samplers.state import State

_SWEEPS_BETWEEN_CHECKS = 25


class Sweep(NamedTuple):
    """Where a run stands. `number` counts all sweeps from 0, and `position` those of `stage`."""

    number: int
    stage: Stage
    position: int


Callback = Callable[[State, Sweep], None]


class Gibbs:
    """Advances all chains of `state` through `schedule`.

    `run(callbacks)` does it all; `for sweep in gibbs:` hands the loop to the caller. On CUDA the
    sweep is replayed as a graph unless `graph=False`, and the state's tensors are then reused:
    clone what you keep.
    """

    def __init__(self, state: State, schedule: Iterable[Stage], *, graph: bool = True) -> None:
        self.state = state
        self.schedule = Schedule(schedule)
        self.faults = FaultLog()
        self.done = 0  # the sweeps so far; a loop that was left goes on from here
        self.runner: Callable[[Sequence[Step]], Checksums] = functools.partial(run_steps, state)
        if graph and state.device.type == "cuda":
            self.runner = GraphRunner(state)

    def run(self, callbacks: Iterable[Callback] = ()) -> None:
        """Run to the end, calling each `callback(state, sweep)` after every sweep."""
        callbacks = list(callbacks)
        with self._blaming_faults():
            for sweep in self:
                for callback in callbacks:
                    callback(self.state, sweep)

    def __iter__(self) -> Iterator[Sweep]:
        first = 0
        for stage in self.schedule:
            if stage.enter is not None and self.done == first:
                self._advance(first, [Step(stage.name, stage.enter, on_host=True)])
            for number in range(self.done, first + stage.sweeps):
                position = number - first
                self._advance(number, [step for step in stage.steps if position % step.every == 0])
                if number % _SWEEPS_BETWEEN_CHECKS == 0:
                    self.faults.check()
                self.done = number + 1
                yield Sweep(number, stage, position)
            first += stage.sweeps
        self.faults.check()

    def _advance(self, number: int, steps: list[Step]) -> None:
        counting = counting_recoveries(self.state.recoveries)
        with self._blaming_faults(), torch.inference_mode(), _full_precision_products(), counting:
            for step in steps:
                if step.on_host:
                    self.faults.check()
                    self.faults.add(number, run_steps(self.state, [step]))
            if on_device := [step for step in steps if not step.on_host]:
                self.faults.add(number, self.runner(on_device))

    @contextmanager
    def _blaming_faults(self) -> Iterator[None]:
        """Report an unchecked non-finite value in place of the error that it went on to cause."""
        try:
            yield
        except (Exception, KeyboardInterrupt):
            self.faults.check()
            raise


@contextmanager
def _full_precision_products() -> Iterator[None]:
    """Switch off TF32 and bfloat16 products, which spoil small-noise algebra, then restore them."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    reduced = [(b, b.fp32_precision) for b in backends if b.fp32_precision not in ("none", "ieee")]
    for backend, _ in reduced:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, setting in reduced:
            backend.fp32_precision = setting
