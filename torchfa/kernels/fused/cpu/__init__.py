"""Twins for the CPU. Each is compiled when it is first used, and kept in numba's cache."""

from torchfa.kernels.fused.cpu.gated import shear_open_entries, switch_columns
from torchfa.kernels.fused.cpu.givens import turn_heavy_rows
from torchfa.kernels.fused.cpu.grouped import sum_softplus
from torchfa.kernels.fused.cpu.intervals import interval_quantile, interval_terms, log_normal_mass
from torchfa.kernels.fused.cpu.levels import level_moments, look_up
from torchfa.kernels.fused.cpu.linalg import iterate_on_matrix, shared_product, weighted_grams
from torchfa.kernels.fused.cpu.random import fill_normal, fill_uniform
from torchfa.kernels.fused.cpu.scans import scan_regressions, shear_rows
from torchfa.kernels.fused.cpu.slide import relax_in_intervals

__all__ = [
    "fill_normal",
    "fill_uniform",
    "interval_quantile",
    "interval_terms",
    "iterate_on_matrix",
    "level_moments",
    "log_normal_mass",
    "look_up",
    "relax_in_intervals",
    "scan_regressions",
    "shared_product",
    "shear_open_entries",
    "shear_rows",
    "sum_softplus",
    "switch_columns",
    "turn_heavy_rows",
    "weighted_grams",
]
