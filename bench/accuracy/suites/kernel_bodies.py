"""Pallas kernels, timed from their bodies."""

from collections.abc import Iterator

from accuracy.cases import GENERATIONS, Case, Fit, Suite, create_case, read_shared_cases
from accuracy.suites.programs import find_kind

# Tokamax's flash attention is its Splash kernel, so the two are one family.
KINDS = {
    "flash_attention": "attention",
    "flash_attention_vjp": "attention, backward",
    "ragged_dot": "grouped matmul",
    "v2_ragged_dot": "grouped matmul",
}


def list_cases() -> Iterator[Case]:
    for row in read_shared_cases("kernels") + read_shared_cases("kernels2"):
        kind = KINDS.get(row["group"]) or find_kind(row["group"])
        yield create_case(row, kind or "small vector kernels", family=kind)
    for row in read_shared_cases("untuned"):
        yield create_case(row, "kernels with small blocks")
    # The sequence lengths of these cases are inferred, not recorded.
    for row in read_shared_cases("paged"):
        yield create_case(row, "paged and sparse attention", is_reliable=False)


SUITE = Suite(
    title="Pallas kernels, from their bodies",
    method="Tokamax's kernels (Apache-2.0), with the device times that it ships, each with the "
    "best block sizes that its tuner found. A time includes the XLA ops round the kernel. One set of "
    "constants serves all kernels and generations, and a family is a whole kernel. A time may be from an "
    "earlier version of its kernel: a dozen grouped matmuls took twice as long as their neighbours. The "
    "programs are not ours to ship, so these rows are recomputed only where they are present.",
    cases=list_cases,
    fits=[
        Fit(
            generations=("v5e", "v5p", "v6e", "tpu7x"),
            constants={
                "kernel.launch": (3e-7, 5e-6),
                "kernel.grid_cycles": (0, 500),
                "kernel.copy_cycles": (4, 30),
                "kernel.scalar_cycles": (0.5, 3),
                "kernel.bundle_stall": (0, 0.5),
                "kernel.cross_lane_share": (0.25, 1),
                "kernel.turned_weight_cycles": (0, 1),
                "kernel.weight_push_ops": (0, 2),
                "kernel.latency_exposure": (0.3, 1),
            },
            fitted_to="to the bodies of Tokamax's kernels on v5e, v5p, v6e and TPU7x together",
            extrapolated_to=GENERATIONS[:3],
        ),
        # The upper limit is the DMA start-up time in the compiler's cost model. v4's latencies are measured.
        Fit(
            generations=("v5e", "v5p", "v6e", "tpu7x"),
            constants={"kernel.read_latency": (3e-7, 1.2e-6), "kernel.write_latency": (2e-7, 1.2e-6)},
            fitted_to="to the bodies of Tokamax's kernels on v5e, v5p, v6e and TPU7x together",
        ),
    ],
    not_validated=["Kernels that send to other devices, and any kernel's body on v2, v3 or v4."],
    order=35,
)
