"""A model on a whole pod, a sweep on one and two threads, and a plan.

NeuSim, the nearest peer, is not run here.
"""

import json

from .timing import Usage, build_command, make_row, measure_interleaved, measure_usage

SWEEP = (
    "sweep llama3-70b --on v5p-512 --vary hbm.bandwidth=0.5x,1x,1.5x,2x,4x --vary vmem.size=0.5x,1x,2x,4x "
    "--vary core.clock=0.8x,1x,1.2x,1.5x --vary ici.link_bandwidth=0.5x,1x,1.5x,2x,4x"
)


def count_rows(study: Usage) -> int:
    return len(json.loads(study.output)["rows"])


def run_benchmarks() -> list[dict[str, str]]:
    pod = measure_usage(build_command("run llama3-405b --on tpu7x:16x24x24 --tensor 8"))
    one_thread, two_threads = measure_interleaved(
        *(build_command(f"{SWEEP} --threads {threads} --json") for threads in (1, 2)), runs=5
    )
    plan = measure_usage(build_command("plan llama3-70b --on v5p-512 --threads 2 --json"), runs=3)
    return [
        make_row("Llama 3 405B step on 9,216 TPU7x chips", str(pod)),
        make_row(
            "sweep, 70B on 256 chips, two threads",
            f"{count_rows(two_threads) / two_threads.seconds:.0f} points/s",
        ),
        make_row("the same, two threads against one", f"{one_thread.seconds / two_threads.seconds:.2f}x"),
        make_row("plan, 70B on 256 chips", f"{plan.seconds:.2f} s for {count_rows(plan)} plans"),
    ]
