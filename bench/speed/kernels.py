"""Interpreting kernel bodies: the measured cases, and a grid of a million steps."""

import json
import statistics
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from .timing import ROOT, SHARED, TPUSIM, build_command, make_row, measure_interleaved, time_command


def measure_million_steps() -> dict[str, str]:
    sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests/python")]
    description = "a Pallas matmul of 1,048,576 grid steps"
    try:
        kernels = import_module("kernels")
    except ImportError:
        return make_row(description, "not run: it needs JAX")
    shapes = kernels.array(16384, 8192), kernels.array(8192, 16384)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "matmul.hlo"
        import_module("tpusim").capture(kernels.matmul(128, 128, 128), *shapes).save(path)
        interpreted, user_specified = measure_interleaved(
            build_command(f"run {path} --on v6e-1"),
            build_command(f"run {path} --on v6e-1 --kernel-cost *=1s"),
            runs=5,
        )
    return make_row(description, str(interpreted), f"with its cost stated: {user_specified}")


def measure_kernel_cases() -> dict[str, str]:
    description, listing = "the median of Tokamax's kernels, read to report", SHARED / "cases/kernels.jsonl"
    if not listing.exists():
        return make_row(description, "not run: it needs the kernel cases")
    cases = [json.loads(line) for line in listing.read_text().splitlines()]
    result = [time_command([str(TPUSIM), "run", str(SHARED / case["file"]), *case["args"]]) for case in cases]
    gzip_times = [time_command(["gzip", "-t", str(SHARED / case["file"])]) for case in cases]
    summary = (
        f"{statistics.median(result) * 1e3:.1f} ms; the slowest of {len(cases)}, {max(result) * 1e3:.0f} ms"
    )
    return make_row(description, summary, f"`gzip -t`: {statistics.median(gzip_times) * 1e3:.1f} ms")


def run_benchmarks() -> list[dict[str, str]]:
    return [measure_kernel_cases(), measure_million_steps()]
