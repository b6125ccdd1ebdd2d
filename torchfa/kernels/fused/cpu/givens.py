"""The twin of `givens.turn_heavy_rows`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.functions import log
from torchfa.kernels.fused.cpu.launch import kernel, launch


def turn_heavy_rows(
    values: Tensor,
    stiffness: Tensor,
    degrees: float,
    gram: Tensor,
    weight: Tensor,
    pairs: Tensor,
    angles: Tensor,
    thresholds: Tensor,
) -> tuple[Tensor, Tensor]:
    values, gram = (each.clone(memory_format=torch.contiguous_format) for each in (values, gram))
    rotation = torch.zeros_like(gram)
    priors = (stiffness.to(values.dtype), float(degrees), weight)
    work = len(pairs) * values.numel() / 3
    launch(_turn, len(values), work, values, gram, rotation, *priors, pairs, angles, thresholds)
    return values, rotation


@kernel
def _turn(
    first: int,
    last: int,
    values: Any,
    gram: Any,
    rotation: Any,
    stiffness: Any,
    degrees: float,
    weight: Any,
    pairs: Any,
    angles: Any,
    thresholds: Any,
) -> None:
    real, (_, rows, columns) = values.dtype.type, values.shape
    floor = real(degrees)
    for c in range(first, last):
        g, turn = gram[c], rotation[c]
        for h in range(rows):
            turn[h, h] = 1
        for offer in range(pairs.shape[0] * pairs.shape[2]):
            r, i = divmod(offer, pairs.shape[2])
            a, b = pairs[r, c, i, 0], pairs[r, c, i, 1]
            cos, sin = math.cos(angles[r, c, i]), math.sin(angles[r, c, i])
            along, across, on_a, on_b = real(cos), real(sin), stiffness[c, a], stiffness[c, b]
            logs = real(0)
            for j in range(np.uint64(columns)):
                x, y = values[c, a, j], values[c, b, j]
                u, v = along * x + across * y, along * y - across * x
                ratio = (floor + on_a * u * u) / (floor + on_a * x * x)
                logs += log(ratio * (floor + on_b * v * v) / (floor + on_b * y * y))
            moved = sin * (2 * cos * g[a, b] + sin * (g[b, b] - g[a, a]))
            loss = ((degrees + 1) * logs + (weight[c, a] - weight[c, b]) * moved) / 2
            if not -loss > thresholds[r, c, i]:
                continue
            for j in range(np.uint64(columns)):
                x, y = values[c, a, j], values[c, b, j]
                values[c, a, j], values[c, b, j] = along * x + across * y, along * y - across * x
            for h in range(rows):
                turn[a, h], turn[b, h] = (
                    cos * turn[a, h] + sin * turn[b, h],
                    cos * turn[b, h] - sin * turn[a, h],
                )
                g[a, h], g[b, h] = cos * g[a, h] + sin * g[b, h], cos * g[b, h] - sin * g[a, h]
            for h in range(rows):
                g[h, a], g[h, b] = cos * g[h, a] + sin * g[h, b], cos * g[h, b] - sin * g[h, a]
