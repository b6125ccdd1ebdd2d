"""Named tensors with a leading chain axis, and the randomness that updates them."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.random import RandomStream

Data = TypeVar("Data")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Variable:
    """The declaration of one tensor in the state.

    `axes` names its axes after the chain axis. `fill` is its first value, and its value in slots
    that an axis gains. `dtype=None` is the state's working precision. `stored=False` keeps it out
    of the posterior and TensorBoard.
    """

    name: str
    axes: tuple[str, ...] = ()
    fill: float = 0.0
    dtype: torch.dtype | None = None
    stored: bool = True


class State(Generic[Data]):
    """The current value of every variable in every chain: `state["name"]` is (chain, *axes).

    Steps never write into these tensors. They return new values, which go through `update`.
    `random` serves the variables that all rows share, and `row_random` the draws made per row:
    states that hold different `shard`s of the rows agree on the first and differ on the second.
    """

    def __init__(
        self,
        data: Data,
        variables: Iterable[Variable],
        sizes: Mapping[str, int],
        *,
        chains: int = 1,
        seed: int | Sequence[int] | None = None,
        shard: int = 0,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float64,
    ) -> None:
        self.data = data
        self.sizes = dict(sizes)
        self.chains = chains
        self.device = torch.device(device)
        self.dtype = dtype
        seeds = np.random.SeedSequence(seed).generate_state(2 + shard, np.uint64)
        self.random = RandomStream(int(seeds[0]), self.device, dtype)
        self.row_random = RandomStream(int(seeds[-1]), self.device, dtype)
        self.recoveries = torch.zeros((), dtype=torch.int64, device=self.device)
        self.variables: dict[str, Variable] = {}
        for variable in variables:
            if variable.name in self.variables:
                raise ValueError(f"The variable {variable.name!r} is declared twice; rename one.")
            self.variables[variable.name] = variable
        self._values = {
            name: self.full(variable.axes, variable.fill, variable.dtype)
            for name, variable in self.variables.items()
        }
        self._derived: dict[Callable, tuple[frozenset[str], Any]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Tensor:
        try:
            return self._values[name]
        except KeyError:
            known = ", ".join(self._values)
            raise KeyError(f"The state has no variable {name!r}. It has: {known}.") from None

    def get(self, name: str, default: Result) -> Tensor | Result:
        return self._values.get(name, default)

    def shape(self, *axes: str) -> tuple[int, ...]:
        """The shape of a tensor with a chain axis and then `axes`."""
        return (self.chains, *(self.sizes[axis] for axis in axes))

    def full(self, axes: Iterable[str], fill: float, dtype: torch.dtype | None = None) -> Tensor:
        return torch.full(self.shape(*axes), fill, dtype=dtype or self.dtype, device=self.device)

    def update(self, values: Mapping[str, Tensor]) -> None:
        """Take new values, and forget the statistics that were derived from the old ones."""
        for name, value in values.items():
            old = self[name]
            if value.shape != old.shape:
                axes = ", ".join(("chain", *self.variables[name].axes))
                raise ValueError(
                    f"The new {name!r} has shape {tuple(value.shape)}; "
                    f"it must be ({axes}) = {tuple(old.shape)}."
                )
            self._values[name] = value if value.dtype == old.dtype else value.to(old.dtype)
        self._derived = {
            compute: entry
            for compute, entry in self._derived.items()
            if entry[0].isdisjoint(values)
        }

    def export(self) -> dict[str, Any]:
        """All that `restore` needs, as tensors and plain values."""
        generators = [each.generator.get_state() for each in (self.random, self.row_random)]
        return {
            "values": dict(self._values),
            "sizes": self.sizes,
            "dtype": self.dtype,
            "generators": generators,
            "recoveries": self.recoveries,
        }

    def restore(self, exported: Mapping[str, Any]) -> None:
        self.sizes, self.dtype = dict(exported["sizes"]), exported["dtype"]
        self._values = {name: value.to(self.device) for name, value in exported["values"].items()}
        self.recoveries = exported["recoveries"].to(self.device)
        for stream, position in zip(
            (self.random, self.row_random), exported["generators"], strict=True
        ):
            stream.generator.set_state(position)
        self.forget_derived()

    def forget_derived(self) -> None:
        self._derived.clear()

    def reindex(self, axis: str, order: Tensor) -> None:
        """Reorder, shrink or grow an axis of every variable that has it.

        `order` is (chain, new size) and holds old positions; -1 asks for a slot of fill values.
        """
        self.sizes[axis] = order.shape[1]
        for name, variable in self.variables.items():
            if axis in variable.axes:
                position = 1 + variable.axes.index(axis)
                old = self._values[name].movedim(position, 1)
                index = order.view(*order.shape, *[1] * (old.ndim - 2))
                new = old.take_along_dim(index.clamp(min=0), 1).masked_fill(
                    index < 0, variable.fill
                )
                self._values[name] = new.movedim(1, position)
        self.forget_derived()


def derived(
    first: str, *others: str
) -> Callable[[Callable[[State], Result]], Callable[[State], Result]]:
    """Cache a function of the state until one of the named variables is updated.

    What depends on the data alone belongs on the data: a CUDA graph keeps its address.
    """

    def decorate(compute: Callable[[State], Result]) -> Callable[[State], Result]:
        @functools.wraps(compute)
        def cached(state: State) -> Result:
            if compute not in state._derived:
                state._derived[compute] = (frozenset((first, *others)), compute(state))
            return state._derived[compute][1]

        return cached

    return decorate
