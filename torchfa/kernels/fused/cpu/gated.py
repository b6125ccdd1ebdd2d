"""The twins of the kernels in which entries are switched on and off."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.launch import kernel, launch
from torchfa.kernels.fused.cpu.linalg import add_weighted_gram
from torchfa.kernels.gated_shear import Partner
from torchfa.kernels.linalg import identity_like

_RUN = 32  # rows that are switched together; a run in which none switches is skipped


def switch_columns(array: Tensor, start: int, rows: Tensor) -> Tensor:
    if not array.is_contiguous():
        return NotImplemented
    runs = math.ceil(rows.shape[2] / _RUN)
    launch(_switch, len(array) * runs, array.numel() * rows.shape[1] / 20, array, start, rows, runs)
    return array


def shear_open_entries(
    values: Tensor,
    gates: Tensor,
    precision: Tensor,
    weights: Tensor,
    partner: Partner,
    in_use: Tensor,
    normal: Tensor,
    relaxation: float,
) -> tuple[Tensor, Tensor]:
    values = values.clone(memory_format=torch.contiguous_format)
    (chains, rows, cases), grams = values.shape, torch.stack([partner.gram, partner.fit], 1)
    transform = identity_like(partner.gram).repeat(chains, 1, 1)
    own = (values, gates, precision.expand(gates.shape[:2]), weights.expand(chains, 1, cases))
    others = (transform, grams, partner.precision, partner.projected)
    work = values.numel() * rows * rows / 30
    launch(_shear, chains, work, *own, *others, in_use, normal, float(relaxation))
    return values, transform


@kernel
def _switch(first: int, last: int, array: Any, start: int, rows: Any, runs: int) -> None:
    _, size, width, cases = array.shape
    inverse = np.empty(_RUN)
    for job in range(first, last):
        c, left = job // runs, np.uint64(job % runs * _RUN)
        right, a = min(left + np.uint64(_RUN), np.uint64(cases)), array[c]
        for h in range(start, start + rows.shape[1]):
            chosen, count = rows[c, h - start], 0
            for i in range(left, right):
                count += chosen[i]
            if count == 0:
                continue
            for i in range(left, right):
                inverse[i - left] = chosen[i] / a[h, h, i]
            for row in range(size):
                for column in range(width):
                    if row != h and column != h:
                        for i in range(left, right):
                            a[row, column, i] -= a[h, row, i] * a[h, column, i] * inverse[i - left]
            for column in range(width):
                for i in range(left, right):
                    a[h, column, i] *= abs(inverse[i - left]) if chosen[i] else 1.0
            for i in range(left, right):
                a[h, h, i] = -inverse[i - left] if chosen[i] else a[h, h, i]
            for row in range(size):
                for i in range(left, right):
                    a[row, h, i] = a[h, row, i]


@kernel
def _shear(
    first: int,
    last: int,
    values: Any,
    gates: Any,
    precision: Any,
    weights: Any,
    transform: Any,
    grams: Any,
    partner_precision: Any,
    projected: Any,
    in_use: Any,
    normal: Any,
    relaxation: float,
) -> None:
    _, rows, cases = values.shape
    stiffness, force, step = np.empty(cases), np.empty(cases), np.empty(rows)
    system, moving = np.empty((rows, rows)), np.empty(rows, np.int64)
    for c in range(first, last):
        x, gram, fit = values[c], grams[c, 0], grams[c, 1]
        for h in range(gates.shape[1]):
            if not in_use[c, h]:
                continue
            count, tightness, own_fit = 0, precision[c, h], fit[h, h]
            for i in range(cases):
                force[i] = 0
            for m in range(rows):
                moving[count] = m
                count += in_use[c, m] and m != h
                share, overlap = transform[c, h, m], fit[h, m]
                source = min(m, gates.shape[1] - 1)  # past the gated rows, the share is zero
                for i in range(cases):
                    force[i] += share * projected[c, source, i] - overlap * x[m, i]
            for i in range(cases):
                is_open, weight, value = gates[c, h, i], weights[c, 0, i], x[h, i]
                stiffness[i] = tightness if is_open else own_fit * weight
                force[i] = tightness * value if is_open else force[i] * weight

            for a in range(count):
                m = moving[a]
                for b in range(a):
                    system[a, b] = 0
                system[a, a] = partner_precision[c, m] * gram[h, h]
                pull = -partner_precision[c, m] * gram[h, m]
                for i in range(cases):
                    pull += force[i] * x[m, i]
                step[a] = pull
            add_weighted_gram(system, stiffness, x, moving[:count])
            for a in range(count):  # Cholesky's factor, and the forward solve with it
                for b in range(a + 1):
                    total = system[a, b]
                    for earlier in range(b):
                        total -= system[a, earlier] * system[b, earlier]
                    system[a, b] = np.sqrt(total) if a == b else total / system[b, b]
                for b in range(a):
                    step[a] -= system[a, b] * step[b]
                step[a] /= system[a, a]

            for a in range(count - 1, -1, -1):
                m = moving[a]
                total = (1 - relaxation) * step[a] + np.sqrt(1 - relaxation**2) * normal[c, h, m]
                for b in range(a + 1, count):
                    total -= system[b, a] * step[b]
                step[a] = shear = total / system[a, a]
                for i in range(cases):
                    x[h, i] -= gates[c, h, i] * shear * x[m, i]
                for b in range(rows):
                    transform[c, m, b] += shear * transform[c, h, b]
                    gram[m, b] += shear * gram[h, b]
                    fit[m, b] += shear * fit[h, b]
                for b in range(rows):
                    gram[b, m] += shear * gram[b, h]
                    fit[b, m] += shear * fit[b, h]
