"""Wall time and peak memory of a command, and rows for the table that `make bench` prints."""

import os
import statistics
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TPUSIM = Path(os.environ.get("TPUSIM", ROOT / "build/tpusim"))
SHARED = Path(os.environ.get("TPUSIM_SHARED", ROOT.parent / "shared"))


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        duration = f"{self.seconds:.3g} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.3g} ms"
        return f"{duration}, {self.megabytes:.0f} MB"


def time_command(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure_once(command: list[str], directory: Path = ROOT) -> Usage:
    """Runs `command` under GNU time, since a direct child of Python inherits its peak resident size."""
    start = time.perf_counter()
    process = subprocess.run(["time", "-f", "%M", *command], cwd=directory, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    return Usage(
        seconds, int(process.stderr.split()[-1]) * 1024 / 1e6, process.stdout.decode(errors="replace")
    )


def measure_interleaved(*commands: list[str], runs: int = 21) -> list[Usage]:
    """Returns median times. Runs are interleaved, so that machine load affects all commands equally."""
    warmups = [measure_once(command) for command in commands]
    rounds = [[time_command(command) for command in commands] for _ in range(runs)]
    return [
        replace(first, seconds=statistics.median(r[i] for r in rounds)) for i, first in enumerate(warmups)
    ]


def measure_usage(command: list[str], runs: int = 21) -> Usage:
    return measure_interleaved(command, runs=runs)[0]


def build_command(arguments: str) -> list[str]:
    return [str(TPUSIM), *arguments.split()]


def make_row(description: str, result: str, peer: str = "") -> dict[str, str]:
    return {"what": description, "tpusim": result, "peer": peer}


def measure_scaling(description: str, smaller: list[str], larger: list[str]) -> dict[str, str]:
    """Returns a row with the time and memory of the command `larger` relative to `smaller`."""
    small, large = measure_interleaved(smaller, larger)
    time_ratio, memory_ratio = large.seconds / small.seconds, large.megabytes / small.megabytes
    return make_row(description, f"{time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory")
