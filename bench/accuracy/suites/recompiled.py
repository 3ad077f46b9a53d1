"""The compiler model, compared with the modules that XLA compiled."""

import json
from collections.abc import Iterator

from accuracy.cases import PROFILES, Case, Suite, get_generation, run_tpusim

OFFLOAD = "v6e-offload-allreduce/hlo"
# The files of each kind of program, and the slice that they were compiled for.
MODULES = {
    "CNN training step": ("v6e-cnn-train/hlo/*.pb", "v6e-4"),
    "Qwen3 training step": ("v6e-qwen3-train-hlo/*.gz", "v6e-8"),
    "linear attention with kernels": ("tpu7x-pallas-hlo/*.gz", "tpu7x-8"),
    "broadcast, all-reduce and offload": (f"{OFFLOAD}/jit_[_bf]*.pb", "v6e-8"),
    "f16 matmul": ("v4-matmul/*.xplane.pb", "v4-8"),
}
PAIRS = "v6e-compile-pairs/v6e-1"
METRICS = {"HBM bytes": "hbm_bytes", "peak": "hbm_peak_bytes", "time": "step_time_s"}


def create_pair_cases() -> Iterator[Case]:
    """Yield a case for each program that was dumped before and after XLA's compiler."""
    for before in sorted(PROFILES.glob(f"{PAIRS}/*.before.hlo")):
        after = before.with_name(before.name.replace(".before.", ".after."))
        options = ["--on", "v6e-1", "--top", "1"]
        expected_s = json.loads(run_tpusim(["run", str(after), *options]))["step_time_s"]
        command = ["run", str(before), *options]
        yield Case("v6e", "small programs, before XLA: time", before.name, command, expected_s, fitted=False)


def list_cases() -> Iterator[Case]:
    yield from create_pair_cases()
    for name, (pattern, on) in MODULES.items():
        for path in sorted(PROFILES.glob(pattern)):
            command = ["run", str(path), "--on", on, "--top", "1"]
            original = json.loads(run_tpusim(command))
            for metric, key in METRICS.items():
                recompile_command = [*command, "--recompile"]
                yield Case(
                    get_generation(on),
                    f"{name}: {metric}",
                    path.name,
                    recompile_command,
                    original[key],
                    fitted=False,
                    key=key,
                )


SUITE = Suite(
    title="The compiler model against XLA",
    method="Each module that XLA compiled for a TPU is stripped of its fusions, layouts, prefetches and "
    "order, and compiled again by tpusim (`run --recompile`). Both are priced by the same chip model, so "
    "the error is the compiler model's alone. What XLA rewrote before fusing stays rewritten. Its tiles go "
    "with its fusions, and tpusim's search finds better ones, which is most of the gap for f16 matmuls. The "
    "two traces of vLLM have no fusion bodies, and cannot be compiled again. The small programs were dumped "
    "before and after XLA's compiler, so they also test its rewrites.",
    cases=list_cases,
    is_timed=False,
    order=35,
)
