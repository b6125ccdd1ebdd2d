"""Twins for CUDA, in Triton. None waits for the host or tunes itself, so a graph can hold them."""

from torchfa.kernels.fused.gpu.givens import turn_heavy_rows
from torchfa.kernels.fused.gpu.polya_gamma import reject_polya_gamma
from torchfa.kernels.fused.gpu.scans import scan_regressions, shear_rows
from torchfa.kernels.fused.gpu.slide import relax_in_intervals

__all__ = [
    "reject_polya_gamma",
    "relax_in_intervals",
    "scan_regressions",
    "shear_rows",
    "turn_heavy_rows",
]
