"""The processes that share one run, on torch.distributed."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from torchfa.samplers.trace import Draws

Item = TypeVar("Item")


@dataclass(frozen=True)
class Processes:
    """This process is number `rank` of `count`. The default is a process on its own."""

    rank: int = 0
    count: int = 1

    @classmethod
    def launched(cls, device: torch.device) -> Self:
        """Join the processes that torchrun started; without torchrun there is only this one."""
        if not dist.is_initialized():
            if "WORLD_SIZE" not in os.environ:
                return cls()
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        return cls(dist.get_rank(), dist.get_world_size())

    def share(self, total: int) -> slice:
        """This process's part of `total` things."""
        return slice(total * self.rank // self.count, total * (self.rank + 1) // self.count)

    def sum(self, values: Tensor) -> Tensor:
        if self.count > 1:
            values = values.clone(memory_format=torch.contiguous_format)
            dist.all_reduce(values)
        return values

    def gather(self, item: Item) -> list[Item]:
        """Every process's `item`, in order."""
        items = [item] * self.count
        if self.count > 1:
            dist.all_gather_object(items, item)
        return items

    def merge(self, draws: Mapping[str, Draws], axis: str) -> dict[str, Draws]:
        """Join each process's draws along `axis`, "chain" or "row"."""
        if not all(self.gather(bool(draws))):
            return {}
        return {name: _join(self.gather(own), axis) for name, own in draws.items()}


def _join(parts: Sequence[Draws], axis: str) -> Draws:
    axes = ("chain", "draw", *parts[0].axes)
    if len(parts) == 1 or axis not in axes:
        return parts[0]
    stride = max(part.stride for part in parts)
    arrays = [part.values[:, :: stride // part.stride] for part in parts]
    shape: Any = np.max([array.shape for array in arrays], 0)
    shape[1] = min(array.shape[1] for array in arrays)
    padded = []
    for array in arrays:  # processes may have ended warm-up with different numbers of columns
        gaps = [
            (0, max(0, gap) * (name != axis))
            for name, gap in zip(axes, shape - array.shape, strict=True)
        ]
        padded.append(np.pad(array[:, : shape[1]], gaps))
    return Draws(np.concatenate(padded, axes.index(axis)), parts[0].axes, stride)
