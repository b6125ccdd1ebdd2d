"""For each kernel, `check_NAME(twin, device)` compares a twin with the torch version in float64."""

import itertools
from types import SimpleNamespace

import torch

from torchfa.kernels import (
    gated_shear,
    givens,
    grouped,
    levels,
    linalg,
    power,
    row_systems,
    scans,
    truncated,
)
from torchfa.kernels.random import RandomStream

# Lone rows and columns, odd sizes, and more columns than one block holds.
SHAPES = [(1, 1, 1), (2, 2, 3), (3, 5, 700), (2, 17, 33)]


def stream(device, dtype=torch.float32):
    return RandomStream(0, torch.device(device), dtype)


def reference(kernel, *arguments):
    return kernel.__wrapped__(
        *(a.double() if torch.is_tensor(a) and a.is_floating_point() else a for a in arguments)
    )


def assert_agrees(twin, kernel, *arguments, tolerance):
    before = [(each, each.clone()) for each in arguments if torch.is_tensor(each)]
    found = twin(*arguments)
    assert all(torch.equal(*pair) for pair in before)
    torch.testing.assert_close(
        found, reference(kernel, *arguments), atol=tolerance, rtol=tolerance, check_dtype=False
    )


def tolerance_of(dtype):
    return 1e-9 if dtype == torch.float64 else 2e-4


def gram_of(random, chains, rows):
    scores = random.normal((chains, rows, 50))
    return scores @ scores.mT


def intervals(random, size, reach):
    """Open below or above, unbounded, enclosed and exact."""
    kind, edge = random.uniform(size), reach * random.normal(size)
    lower = edge.masked_fill(kind < 0.4, -torch.inf)
    return lower, (edge + (kind < 0.9) * kind).masked_fill((kind > 0.3) & (kind < 0.7), torch.inf)


def check_relax_in_intervals(twin, device):
    random, size = stream(device), (3, 211, 13)
    for bounds_size in (size, size[1:]):
        lower, upper = intervals(random, bounds_size, 15)
        mean, weight = random.normal(size), 0.5 + random.uniform((3, 1, 13))
        white = truncated.truncated_normal(random, (lower - mean) * weight, (upper - mean) * weight)
        current = (mean + white / weight).clamp(lower, upper)
        inputs = (current, mean, weight, lower, upper, random.normal(size), -0.9)
        error = (twin(*inputs) - reference(truncated.relax_in_intervals, *inputs)).abs()
        assert error.max() < 5e-3
        assert error.mean() < 1e-5


def check_scan_regressions(twin, device, dtype=torch.float32):
    random = stream(device, dtype)
    for (chains, rows, columns), gated, shared in itertools.product(SHAPES, *[(False, True)] * 2):
        size = (chains, rows, columns)
        precision = random.uniform((chains, rows, 1 if shared else columns))
        free = precision < 0.8
        values = (random.normal((chains, columns, rows)).relu() * free.mT).mT
        assert_agrees(
            twin,
            scans.scan_regressions,
            values,
            10 * random.normal(size),
            gram_of(random, chains, rows),
            0.5 + random.uniform((chains, 1, columns)),
            precision.where(free, torch.inf),
            random.normal(size),
            -0.9,
            random.normal(size) if gated else None,
            tolerance=tolerance_of(dtype),
        )


def check_shear_rows(twin, device, dtype=torch.float32):
    random = stream(device, dtype)
    for (chains, rows, columns), shared in itertools.product(SHAPES, (False, True)):
        assert_agrees(
            twin,
            scans.shear_rows,
            random.normal((chains, columns, rows)).mT,
            0.1 + random.uniform((chains, 1, 1) if shared else (chains, rows, columns)),
            gram_of(random, chains, rows),
            random.uniform((chains, rows)).argsort(),
            random.normal((chains, rows, rows)),
            -0.9,
            tolerance=tolerance_of(dtype),
        )


def check_turn_heavy_rows(twin, device, dtype=torch.float32):
    random = stream(device, dtype)
    for chains, rows, columns in SHAPES:
        pairs = givens.pair_up(random.uniform((4, chains, rows)).argsort())
        assert_agrees(
            twin,
            givens.turn_heavy_rows,
            random.normal((chains, columns, rows)).mT,
            0.5 + random.uniform((chains, rows), torch.float64),
            3.0,
            gram_of(random, chains, rows).double(),
            0.5 + random.uniform((chains, rows), torch.float64),
            pairs,
            random.normal(pairs.shape[:3], torch.float64) / 3,
            random.uniform(pairs.shape[:3]).log(),
            tolerance=tolerance_of(dtype),
        )


def check_log_normal_mass(twin, device, dtype=torch.float32):
    for reach in (2, 100):
        bounds = intervals(stream(device, dtype), (3, 500), reach)
        assert_agrees(twin, truncated.log_normal_mass, *bounds, tolerance=tolerance_of(dtype))


def check_interval_terms(twin, device, dtype=torch.float32):
    for reach in (2, 15):
        bounds = intervals(stream(device, dtype), (3, 500), reach)
        assert_agrees(twin, truncated.interval_terms, *bounds, tolerance=tolerance_of(dtype))


def check_interval_quantile(twin, device, dtype=torch.float32):
    random = stream(device, dtype)
    for reach, exponent in itertools.product((2, 100), (1, 8)):
        bounds, share = intervals(random, (3, 500), reach), random.uniform((3, 500)).double()
        inputs = (*bounds, share**exponent)
        assert_agrees(twin, truncated.interval_quantile, *inputs, tolerance=tolerance_of(dtype))


def check_weighted_grams(twin, device):
    random = stream(device, torch.float64)
    for chains in (1, 3):
        inputs = random.uniform((3, 4, 1500)), random.normal((chains, 1500, 5)).mT
        assert_agrees(twin, linalg.weighted_grams, *inputs, tolerance=1e-9)


def check_iterate_on_matrix(twin, device, dtype=torch.float32):
    random = stream(device, torch.float64)
    scatters = gram_of(random, 3, 21).to(dtype)
    for scatter in (scatters, scatters[0]):
        problem = (
            random.normal((3, 1, 21)),
            random.normal((3, 4, 21)) / 9,
            random.uniform((3, 1, 21)),
        )
        inputs = (*problem, scatter, 10)
        assert_agrees(twin, power.iterate_on_matrix, *inputs, tolerance=tolerance_of(dtype))


def check_switch_columns(twin, device):
    random = stream(device, torch.float64)
    matrices = gram_of(random, 2, 5)[..., None].expand(-1, -1, -1, 150)
    found = torch.cat([matrices, random.normal((2, 5, 2, 150))], 2)
    expected = found.clone()
    for start, count, share in [(0, 5, 0.5), (3, 1, 0.01), (1, 2, 0.7)]:
        rows = random.uniform((2, count, 150)) < share
        twin(found, start, rows)
        row_systems.switch_columns.__wrapped__(expected, start, rows)
        torch.testing.assert_close(found, expected)


def check_shear_open_entries(twin, device):
    random = stream(device, torch.float64)
    for (chains, rows, cases), extra in itertools.product([*SHAPES, (1, 4, 2500)], (0, 2)):
        size, gated = (chains, rows + extra), (chains, rows, cases)
        grams = gram_of(random, *size), gram_of(random, *size)
        assert_agrees(
            twin,
            gated_shear.shear_open_entries,
            random.normal((*size, cases)),
            random.uniform(gated) < 0.7,
            random.uniform((chains, rows)),
            random.uniform((chains, 1, 1 if extra else cases)),
            gated_shear.Partner(random.uniform(size), *grams, random.normal(gated)),
            random.uniform(size) < 0.8,
            random.normal((chains, rows, rows + extra)),
            -0.9,
            tolerance=1e-7,
        )


def check_sum_softplus(twin, device):
    random = stream(device, torch.float64)
    group = (4 * random.uniform((300,)) ** 3).long()  # the fifth group has no rows
    grouping = SimpleNamespace(
        group=group,
        by_row=lambda values: values[..., group],
        by_group=lambda values: values @ torch.nn.functional.one_hot(group, 5).double(),
    )
    for reach, spread in itertools.product((1, 79), (1, 1000)):
        offsets = reach * (2 * random.uniform((2, 8, 5)) - 1)
        inputs = (offsets, spread * random.normal((2, 300)), grouping)
        assert_agrees(twin, grouped.sum_softplus, *inputs, tolerance=1e-9)
    assert twin(2 * offsets, *inputs[1:]) is NotImplemented


def some_levels(random):
    return [(4 * random.uniform(size)).to(torch.int8) for size in [(3, 40, 7), (40, 7)]]


def check_look_up(twin, device, dtype=torch.float32):
    random = stream(device, dtype)
    for level in some_levels(random):
        assert_agrees(twin, levels.look_up, random.normal((3, 7, 5))[..., 1:], level, tolerance=0)


def check_level_moments(twin, device, dtype=torch.float32):
    random = stream(device, dtype)
    for level in some_levels(random):
        inputs = (*random.normal((2, 3, 40, 7)), level, 3)
        assert_agrees(twin, levels.level_moments, *inputs, tolerance=1e-9)
