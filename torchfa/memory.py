"""Refusing, before it starts, a job that cannot fit in memory."""

import math
from collections.abc import Mapping, Sequence

import psutil
import torch

from torchfa.samplers import Variable
from torchfa.samplers.trace import MEMORY_BUDGET

# A step holds about this many temporaries as large as what it updates.
_WORKING_COPIES = 8
_UNTHINNED_BYTES_PER_DRAW = 1200


def require_memory(
    variables: Sequence[Variable],
    sizes: Mapping[str, int],
    chains: int,
    draws: int,
    device: torch.device,
    dtype: torch.dtype,
) -> None:
    def size(variable: Variable) -> int:
        entries = math.prod(sizes.get(axis, 1) for axis in variable.axes)
        return chains * entries * (variable.dtype or dtype).itemsize

    working = _WORKING_COPIES * sum(map(size, variables))
    kept = min(MEMORY_BUDGET, draws * sum(size(each) for each in variables if each.stored))
    kept += chains * draws * _UNTHINNED_BYTES_PER_DRAW
    needs = {"memory": (kept + working * (device.type == "cpu"), psutil.virtual_memory().available)}
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        needs["GPU memory"] = (working, torch.cuda.mem_get_info(device)[0] + cached)
    for name, (needed, free) in needs.items():
        if needed > free:
            remedy = "draws (raise thin instead)" if kept > working else "chains, or split the fit"
            raise MemoryError(
                f"This fit needs about {needed / 2**30:.1f} GiB of {name}, and {free / 2**30:.1f} "
                f"GiB is free. Lower {remedy}."
            )
