"""Serving two loads, and a capacity search. Comparable tools need a GPU profile, so none is run."""

from .timing import build_command, make_row, measure_scaling, measure_usage

SERVE = "serve llama3-70b --on v6e-8 --request-rate 4 --random-range-ratio 0.5 --num-prompts"
TARGETS = "--request-rate 50 --goodput ttft:2000,tpot:60 --threads 2"


def run_benchmarks() -> list[dict[str, str]]:
    served = measure_usage(build_command(f"{SERVE} 10000"), runs=5)
    dense, experts = (
        measure_usage(build_command(f"plan {model} {TARGETS}"), runs=1)
        for model in ("llama3-70b", "deepseek-v3")
    )
    return [
        make_row("serve 10,000 requests to Llama 70B", str(served)),
        measure_scaling(
            "10,000 to 100,000 requests", build_command(f"{SERVE} 10000"), build_command(f"{SERVE} 100000")
        ),
        make_row("capacity for Llama 70B, four generations", str(dense)),
        make_row("the same for DeepSeek-V3", str(experts)),
    ]
