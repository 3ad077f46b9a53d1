"""Throughput and latency of vLLM and sglang-jax."""

from collections.abc import Iterator

from accuracy.cases import ENGINES, Case, Fit, Suite, build_command, get_generation, read_shared_cases

COSTS = {
    "sequence-overhead": (0, 2e-6),
    "cache-read-efficiency": (0.4, 1.0),
    "prefill-efficiency": (0.2, 1.2),
}


def list_cases() -> Iterator[Case]:
    for row in read_shared_cases("serving"):
        flags = dict(zip(row["args"][::2], row["args"][1::2], strict=True))
        key, measured = row["key"], row["measured"]
        if key == "output_tokens_per_s":
            key, measured = (
                "duration_s",
                int(flags["--num-prompts"]) * int(flags["--random-output-len"]) / measured,
            )
        has_experts = "--expert-parallel" in flags
        yield Case(
            generation=get_generation(flags["--on"]),
            kind=f"{flags['--engine']}, {'experts' if has_experts else row['group']}",
            description=f"{row['about']}: {key}",
            command=build_command(row),
            measured_s=measured,
            family=row["about"].rpartition(",")[0],
            fitted=not has_experts,
            key=key,
        )


SUITE = Suite(
    title="Serving",
    method="Published benchmarks of vLLM and sglang-jax, predicted by `tpusim serve` from their flags. "
    "Throughput is scored as the time of the whole benchmark. Each engine has three fitted costs, and "
    "sglang also a cost of each step and its reserve for answers; nothing is fitted to a model. Most cases "
    "are one model on one slice, and the engines change from month to month. A family is a model, a slice "
    "and a length of prompt.",
    cases=list_cases,
    fits=[
        Fit(
            generations=("v6e", "tpu7x"),
            constants={f"{engine}.{flag}": span for engine in ENGINES for flag, span in COSTS.items()}
            | {"sglang.step-overhead": (0, 4e-3), "sglang.output-reserve": (0.3, 1.0)},
            fitted_to="to serving benchmarks on v6e and TPU7x",
        )
    ],
    not_validated=[
        "speculative decoding, prefix caching, several replicas, and prefill on slices of its own"
    ],
    order=95,
)
