"""Each twin against its torch version. Without a GPU, Triton's interpreter runs the kernels."""

import os
import subprocess
import sys

import pytest
import torch

from torchfa.kernels.fused import cpu
from torchfa.kernels.random import RandomStream
from torchfa.kernels.scan import scan_rows
from torchfa.kernels.truncated import relax_in_intervals, truncated_normal


def check_intervals(twin, device):
    random, size = RandomStream(0, torch.device(device), torch.float32), (3, 211, 13)
    for bounds_size in (size, size[1:]):
        kind, edge = random.uniform(bounds_size), 15 * random.normal(bounds_size)
        lower = edge.masked_fill(kind < 0.4, -torch.inf)
        upper = (edge + (kind < 0.9) * kind).masked_fill((kind > 0.3) & (kind < 0.7), torch.inf)
        mean, weight = random.normal(size), 0.5 + random.uniform((3, 1, 13))
        white = truncated_normal(random, (lower - mean) * weight, (upper - mean) * weight)
        current = (mean + white / weight).clamp(lower, upper)
        inputs = (current, mean, weight, lower, upper, random.normal(size))
        expected = relax_in_intervals(*(each.double() for each in inputs), -0.9)
        error = (twin(*inputs, -0.9) - expected).abs()
        assert error.max() < 5e-3
        assert error.mean() < 1e-5


def check_scan(twin, device):
    random = RandomStream(0, torch.device(device), torch.float32)
    inputs = [random.normal((2, 700, 5)).mT for _ in range(4)] + [random.normal((2, 5, 5)) / 4]
    for barrier in (None, random.normal((2, 5, 700))):
        torch.testing.assert_close(
            twin(*inputs, barrier), scan_rows.__wrapped__(*inputs, barrier), atol=1e-4, rtol=1e-4
        )


def test_numba():
    check_intervals(cpu.relax_in_intervals, "cpu")


def test_triton(device):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": str(int(device.type == "cpu"))}
    subprocess.run([sys.executable, "-m", __name__, device.type], env=environment, check=True)


def test_triton_compiles_for_an_h100(tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from torchfa.kernels.fused import gpu

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    scalars = {"turn": "fp32", "cells": "i32", "variables": "i32", "columns": "i32"}
    for kernel, constants in [
        (gpu.slide_kernel, {"own_bounds": False, "block": 1024}),
        (gpu.scan_kernel, {"rows": 20, "gated": True, "height": 32, "width": 128}),
    ]:
        signature = {
            name: "constexpr" if name in constants else scalars.get(name, "*fp32")
            for name in kernel.arg_names
        }
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]


if __name__ == "__main__":
    from torchfa.kernels.fused import gpu

    check_intervals(gpu.relax_in_intervals, sys.argv[1])
    check_scan(gpu.scan_rows, sys.argv[1])
