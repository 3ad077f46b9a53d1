"""Matrix products on one device."""

from collections.abc import Iterator

from accuracy.cases import ONE_CHIP, Case, Suite, read_table
from accuracy.programs import Program

MIB = 2**20
V5E_PREFETCH_LIMIT = 112 * MIB
VMEM_MIB = {"v6e": 128, "tpu7x": 64}


def build_matmul(row: dict[str, str]) -> str:
    program = Program()
    m, n, k = (int(row[size]) for size in "mnk")
    lhs, rhs = program.parameter(row["dtype"], m, k), program.parameter(row["dtype"], k, n)
    program.matmul(lhs, rhs, row["result_dtype"])
    return program.format_hlo()


def build_prefetched_matmul(row: dict[str, str], dtype: str, space: int) -> str:
    """Returns compiled HLO in which the larger operand is resident in the memory space `space`."""
    m, n, k = (int(row[size]) for size in "mnk")
    tiled = "{1,0:T(8,128)(2,1)"
    lhs, rhs = (f"S({space})", "") if m >= n else ("", f"S({space})")
    return f"""HloModule measured, is_scheduled=true
ENTRY main {{
  a = {dtype}[{m},{k}]{tiled}{lhs}}} parameter(0)
  b = {dtype}[{k},{n}]{tiled}{rhs}}} parameter(1)
  ROOT c = {dtype}[{m},{n}]{tiled}}} convolution(a, b), dim_labels=bf_io->bf
}}
"""


def make_case(row: dict[str, str], kind: str, hlo: str, options: list[str]) -> Case:
    return Case(
        generation=row["generation"],
        kind=kind,
        description=f"{row['m']}x{row['n']}x{row['k']}",
        command=["run", "-", "--on", ONE_CHIP[row["generation"]], *options],
        measured_s=float(row["time_us"]) * 1e-6,
        hlo=hlo,
        family=f"weights {row['k']}x{row['n']}",
        weight=5,  # one op by device time: its noise is about 3%, and a whole program's over 10%
        fitted=kind != "f16 matmul",  # these depend on XLA's tile sizes, which the table omits
    )


def list_cases() -> Iterator[Case]:
    for row in read_table("gemm.csv"):
        options = ["--set", f"core.clock={row['clock']}"] if row["clock"] else []
        if row["scoped_vmem"]:
            share = int(row["scoped_vmem"].removesuffix("MiB")) / VMEM_MIB[row["generation"]]
            options += ["--set", f"vmem.scoped_share={share}"]
        if row["operands"] == "hbm":
            yield make_case(
                row, "int8 matmul" if row["dtype"] == "s8" else "matmul", build_matmul(row), options
            )
        elif (
            int(row["m"]) > 1 and 2 * int(row["k"]) * max(int(row["m"]), int(row["n"])) <= V5E_PREFETCH_LIMIT
        ):
            yield make_case(
                row, "matmul, one operand in VMEM", build_prefetched_matmul(row, "bf16", 1), options
            )
    for row in read_table("gemm_f16.csv"):
        yield make_case(row, "f16 matmul", build_prefetched_matmul(row, "f16", 3), [])


SUITE = Suite(
    title="Matrix products",
    method="Whole programs of one product on one device, with M from 1 to 98,304. Operands start in HBM "
    "unless the row says otherwise; in f16, which the MXU does not take, one is already in CMEM. A family "
    "is every product with the same weight shape.",
    cases=list_cases,
    not_validated=["fp8 and int4 products, and f32 at `high` or `highest` precision"],
    order=10,
)
