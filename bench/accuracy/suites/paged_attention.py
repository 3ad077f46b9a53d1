"""Attention over a paged cache, as servers run it."""

from collections.abc import Iterator, Mapping

from accuracy.cases import GENERATIONS, Case, Fit, Suite, read_table
from accuracy.suites.kernels import KernelProgram, make_case, parse_sizes


def build_paged_attention(row: Mapping[str, str]) -> str:
    program, page = KernelProgram(), 4
    sequences, queries, context, heads, kv_heads, width = parse_sizes(
        row, "sequences queries context heads kv_heads width"
    )
    operands = [
        program.parameter("s32", sequences),
        program.parameter("s32", sequences, context // page),
        q := program.parameter("bf16", sequences * queries, heads, width),
        program.parameter("bf16", sequences * context // page, page, 2 * kv_heads, width),
    ]
    return program.return_tuple(program.emit_kernel("ragged_paged_attention", operands, [("bf16", q.dims)]))


def list_cases() -> Iterator[Case]:
    for row in read_table("paged_attention.csv"):
        kind = "decoding" if row["queries"] == "1" else "prefill"
        yield make_case(row, kind, build_paged_attention(row), f"{row['sequences']} x {row['queries']}")


SUITE = Suite(
    title="Ragged paged attention",
    method="The cache of each program holds exactly the measured context. Page and block sizes were not "
    "published. Short prefills with three query heads to a key head take up to three times as long as with "
    "four, which the model does not explain. A family is a number of sequences and queries.",
    cases=list_cases,
    fits=[
        Fit(
            generations=("v6e",),
            constants={
                "kernel.startup": (1e-6, 6e-6),
                "kernel.page_ops": (2, 30),
                "kernel.query_ops": (0, 30),
            },
            fitted_to="to ragged paged attention",
            extrapolated_to=[generation for generation in GENERATIONS if generation != "v6e"],
        )
    ],
    order=41,
)
