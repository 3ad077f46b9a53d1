"""Programs and helpers that the tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

MATMUL = """HloModule matmul
ENTRY main {
  a = bf16[4096,4096] parameter(0)
  b = bf16[4096,4096] parameter(1)
  ROOT product = bf16[4096,4096] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
"""
MATMUL_FLOPS = 2 * 4096**3

# The contracting dimension is sharded four ways, so each device does a quarter and all-reduces the result.
UNPARTITIONED = """HloModule sharded
ENTRY main {
  a = bf16[512,1024] parameter(0), sharding={devices=[1,4]<=[4]}
  b = bf16[1024,256] parameter(1), sharding={devices=[4,1]<=[4]}
  ROOT product = bf16[512,256] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
"""


def run_python(*arguments, **options):
    """Runs a Python subprocess with this checkout's package on its path."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **options.pop("env", {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, **options)


def find_shared_file(name):
    path = Path(os.environ.get("TPUSIM_SHARED", ROOT.parent / "shared")) / name
    if not path.exists():
        pytest.skip(f"needs {name}")
    return path
