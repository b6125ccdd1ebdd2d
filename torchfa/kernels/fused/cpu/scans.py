"""The twins of the scans over rows, in `kernels.scans`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.functions import HALF, ONE, ZERO, log
from torchfa.kernels.fused.cpu.launch import kernel, launch

_WIDTH = 512  # columns that are scanned together, and stay in the cache meanwhile


def scan_regressions(
    values: Tensor,
    cross: Tensor,
    gram: Tensor,
    noise: Tensor,
    precision: Tensor,
    normal: Tensor,
    relaxation: float,
    thresholds: Tensor | None,
) -> Tensor:
    chains, rows, columns = values.shape
    blocks = math.ceil(columns / _WIDTH)
    result = values.clone(memory_format=torch.contiguous_format)
    inputs = (cross, gram, noise, precision.expand_as(values), normal, float(relaxation))
    gates = (normal, False) if thresholds is None else (thresholds, True)
    launch(
        _scan, chains * blocks, values.numel() * (1 + rows / 25), result, *inputs, *gates, blocks
    )
    return result


def shear_rows(
    values: Tensor,
    precision: Tensor,
    gram: Tensor,
    order: Tensor,
    normal: Tensor,
    relaxation: float,
) -> tuple[Tensor, Tensor]:
    result, transform = (
        values.clone(memory_format=torch.contiguous_format),
        gram.new_zeros(gram.shape),
    )
    inputs = (precision.expand_as(values), gram, order, normal, float(relaxation))
    launch(_shear, len(values), values.numel() * values.shape[1] / 12, result, *inputs, transform)
    return result, transform


@kernel
def _scan(
    first: int,
    last: int,
    values: Any,
    cross: Any,
    gram: Any,
    noise: Any,
    precision: Any,
    normal: Any,
    relaxation: float,
    thresholds: Any,
    gated: bool,
    blocks: int,
) -> None:
    unexplained = np.empty(_WIDTH, values.dtype)
    relaxed = values.dtype.type(relaxation)
    for job in range(first, last):
        c, left = job // blocks, np.uint64(job % blocks * _WIDTH)
        right = min(left + np.uint64(_WIDTH), np.uint64(values.shape[2]))
        for h in range(values.shape[1]):
            own = gram[c, h, h]
            for j in range(left, right):
                unexplained[j - left] = cross[c, h, j]
            for other in range(values.shape[1]):
                overlap = ZERO if other == h else gram[c, h, other]
                for j in range(left, right):
                    unexplained[j - left] -= overlap * values[c, other, j]
            for j in range(left, right):
                variance, pull, old = noise[c, 0, j], unexplained[j - left], values[c, h, j]
                prior = variance * precision[c, h, j]
                gain = ONE / (own + prior)
                strength = ZERO if gated & (old == 0) else relaxed
                spread = np.sqrt(gain * variance * (ONE - strength * strength))
                new = (ONE - strength) * gain * pull + strength * old + spread * normal[c, h, j]
                evidence = HALF * (pull * pull * gain / variance + log(gain * prior))
                shut = (gain == 0) | (evidence <= thresholds[c, h, j])
                values[c, h, j] = ZERO if gated & shut else new


@kernel
def _shear(
    first: int,
    last: int,
    values: Any,
    precision: Any,
    gram: Any,
    order: Any,
    normal: Any,
    relaxation: float,
    transform: Any,
) -> None:
    spread = np.sqrt(ONE - relaxation * relaxation)
    for c in range(first, last):
        for later in range(values.shape[1] - 1, -1, -1):
            m = order[c, later]
            for earlier in range(later):
                h = order[c, earlier]
                curvature, pull = gram[c, h, h], gram[c, m, h]
                for j in range(values.shape[2]):
                    weighted = precision[c, h, j] * values[c, m, j]
                    curvature += weighted * values[c, m, j]
                    pull -= weighted * values[c, h, j]
                for i in range(values.shape[1]):
                    pull += gram[c, h, i] * transform[c, m, i]
                noise = spread * np.sqrt(curvature) * normal[c, later, earlier]
                shear = values.dtype.type(((1 - relaxation) * pull + noise) / curvature)
                for j in range(values.shape[2]):
                    values[c, h, j] += shear * values[c, m, j]
                transform[c, m, h] = -shear
            transform[c, m, m] = ONE
