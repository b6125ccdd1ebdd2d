"""Each twin against its torch version. Without a GPU, Triton's interpreter runs the kernels."""

import os
import subprocess
import sys

import pytest

from tests.kernels import twin_checks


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
    ]:
        signature = {
            name: "constexpr" if name in constants else scalars.get(name, "*fp32")
            for name in kernel.arg_names
        }
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]


if __name__ == "__main__":
    from torchfa.kernels.fused import gpu

    twin_checks.check_relax_in_intervals(gpu.relax_in_intervals, sys.argv[1])
