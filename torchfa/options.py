"""Checks of the settings of a fit, made before any work."""

import os
from numbers import Integral
from typing import Any

import torch

from torchfa.samplers.processes import Processes

_DTYPES = {"float32": torch.float32, "float64": torch.float64}


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def choose_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if kind == "cuda" and int(index or 0) >= (found := torch.cuda.device_count()):
        raise ValueError(
            f"device={str(device)!r} needs a CUDA GPU, and torch {torch.__version__} finds "
            f"{found or 'none'}. Use device='cpu', or install a CUDA build of torch beside a GPU."
        )
    return torch.device(device)


def join_processes(split: str | None, device: torch.device) -> tuple[Processes, torch.device]:
    """The processes that share the fit, and this one's own device."""
    if split is None:
        return Processes(), device
    if split not in ("chains", "rows"):
        raise ValueError(f"split must be 'chains', 'rows' or None, not {split!r}.")
    if device.type == "cuda":
        if device.index is None:
            device = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    return Processes.launched(device), device


def choose_dtype(dtype: Any) -> torch.dtype:
    name = str(getattr(dtype, "__name__", dtype or "float32")).removeprefix("torch.")
    if name not in _DTYPES:
        raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}.")
    return _DTYPES[name]
