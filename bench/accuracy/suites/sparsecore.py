"""Gathers on the SparseCore."""

from collections.abc import Iterator

from accuracy.cases import ONE_CHIP, Case, Fit, Suite, read_table
from accuracy.programs import Program


def build_gather_and_add(table_rows: int, width: int, lookups: int) -> str:
    program = Program()
    table, indices = program.parameter("f32", table_rows, width), program.parameter("s32", lookups)
    total = program.parameter("f32", lookups, width)
    text = (
        f"gather({table.name}, {indices.name}), offset_dims={{1}}, collapsed_slice_dims={{0}}, "
        f"start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1,{width}}}, "
        'frontend_attributes={_xla_compute_type="sparse"}'
    )
    program.apply("add", total, program.emit("f32", (lookups, width), text))
    return program.format_hlo()


def list_cases() -> Iterator[Case]:
    for row in read_table("sparsecore_gather.csv"):
        table_rows, width, lookups = (int(row[name]) for name in ("table_rows", "width", "lookups"))
        yield Case(
            generation=row["generation"],
            kind="gather",
            description=f"{lookups} rows of f32[{table_rows},{width}]",
            command=["run", "-", "--on", ONE_CHIP[row["generation"]]],
            measured_s=float(row["time_us"]) * 1e-6,
            hlo=build_gather_and_add(table_rows, width, lookups),
            family=str(lookups),
        )


SUITE = Suite(
    title="SparseCore",
    method="One author's hand-written gather and the add that follows it, timed from the host as what "
    "each call adds to a chain of them. This is thin evidence. A family is a number of rows gathered.",
    cases=list_cases,
    fits=[
        Fit(
            generations=("v5p", "v6e"),
            constants={"sparsecore.row_cycles": (10, 300), "sparsecore.startup": (1e-6, 12e-6)},
            fitted_to="to SparseCore gathers on v5p and v6e",
            extrapolated_to=("v2", "v3", "v4", "v5e", "tpu7x"),
        )
    ],
    not_validated=["SparseCore scatters and embedding calls, and the SparseCores of v2, v3, v4 and TPU7x."],
    order=42,
)
