"""Simulation time of a training step on pods of several sizes."""

from .timing import build_command, make_row, measure_usage

# Description: the arguments of `tpusim run`, and the number of timed runs.
CASES = {
    "70B on 256 chips": ("llama3-70b --on v5e-256 --tensor 4", 41),
    "70B on 4 slices of 256": ("llama3-70b --on v6e-256 --slices 4", 41),
    "70B on 4,096 chips": ("llama3-70b --on v5p-8192", 41),
    "70B on 4,096 chips, pipelined": ("llama3-70b --on v5p-8192 --pipeline 8", 41),
    "Mixtral on 2,048 chips": ("mixtral-8x7b --on tpu7x-4096 --expert-parallel 8 --tensor 2", 41),
    "70B on 4,096 chips, --jitter 2%": ("llama3-70b --on v5p-8192 --jitter 2%", 3),
    "70B on 256 chips, --exact": ("llama3-70b --on v5e-256 --tensor 4 --exact", 3),
}


def run_benchmarks() -> list[dict[str, str]]:
    return [
        make_row(description, str(measure_usage(build_command(f"run {arguments}"), runs)))
        for description, (arguments, runs) in CASES.items()
    ]
