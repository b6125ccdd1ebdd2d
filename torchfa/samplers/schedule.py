"""What a sampler does, as plain data that can be printed and edited."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor

from torchfa.samplers.state import State

Update = Mapping[str, Tensor]


@dataclass(frozen=True, eq=False)
class Step:
    """A function from the state to new values, run on every `every`-th sweep of its stage.

    A step `on_host` may wait for the device and reshape the state. Such steps run before the
    others, outside the CUDA graph.
    """

    name: str
    update: Callable[[State], Update]
    every: int = 1
    on_host: bool = False

    def __str__(self) -> str:
        return self.name if self.every == 1 else f"{self.name} (every {self.every})"


@dataclass
class Stage:
    """`sweeps` passes through `steps`. `enter` runs first, on the host, and may reshape the state.

    Draws are kept from the stages marked `sampling`, whose steps must all be exact.
    """

    name: str
    steps: list[Step]
    sweeps: int
    enter: Callable[[State], Update] | None = None
    sampling: bool = False

    def __str__(self) -> str:
        return f"{self.name}, {self.sweeps} sweeps: {', '.join(map(str, self.steps))}"


class Schedule(list[Stage]):
    """The stages of a run, in order."""

    @property
    def sweeps(self) -> int:
        return sum(stage.sweeps for stage in self)

    def replace(self, name: str, *steps: Step) -> None:
        """Put `steps` in place of the step called `name`, in every stage; none removes it."""
        self._rewrite(name, lambda _: list(steps))

    def insert_after(self, name: str, step: Step) -> None:
        self._rewrite(name, lambda found: [found, step])

    def _rewrite(self, name: str, rewrite: Callable[[Step], list[Step]]) -> None:
        names = dict.fromkeys(step.name for stage in self for step in stage.steps)
        if name not in names:
            raise KeyError(f"No step is called {name!r}. The steps are: {', '.join(names)}.")
        for stage in self:
            stage.steps = [
                new for old in stage.steps for new in (rewrite(old) if old.name == name else [old])
            ]

    def __str__(self) -> str:
        return "\n".join(map(str, self))
