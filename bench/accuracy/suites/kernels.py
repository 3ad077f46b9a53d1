"""Pallas kernels, with the surrounding ops that their libraries emit."""

from collections.abc import Iterator, Mapping, Sequence

from accuracy.cases import GENERATIONS, ONE_CHIP, Case, Fit, Suite, read_table
from accuracy.programs import Program, Value, format_list

Array = tuple[str, Sequence[int]]
LANES = 128


def format_tuple(arrays: Sequence[Array]) -> str:
    return "(" + ", ".join(f"{dtype}[{format_list(dims)}]" for dtype, dims in arrays) + ")"


class KernelProgram(Program):
    def emit_kernel(
        self, name: str, operands: Sequence[Value], results: Sequence[Array], **metadata: object
    ) -> list[Value]:
        attributes = ",".join(
            f'{key}="{value}"' for key, value in {**metadata, "kernel_metadata": ""}.items()
        )
        self.lines.append(
            f"{name} = {format_tuple(results)} custom-call({', '.join(value.name for value in operands)}), "
            f'custom_call_target="tpu_custom_call", frontend_attributes={{{attributes}}}'
        )
        return [self.emit(*array, f"get-tuple-element({name}), index={i}") for i, array in enumerate(results)]

    def transpose(self, value: Value, *order: int) -> Value:
        text = f"transpose({value.name}), dimensions={{{format_list(order)}}}"
        return self.emit(value.dtype, [value.dims[i] for i in order], text)

    def sum_partials(self, value: Value) -> Value:
        """Sums over the first dimension, with the combiner that an earlier `reduce_rows` declared."""
        zero = self.emit(value.dtype, (), "constant(0)")
        text = f"reduce({value.name}, {zero.name}), dimensions={{0}}, to_apply=add_{value.dtype}"
        return self.emit(value.dtype, value.dims[1:], text)

    def slice_first_lane(self, value: Value) -> Value:
        ranges = ", ".join(f"[0:{size}]" for size in (*value.dims[:-1], 1))
        lane = self.emit(value.dtype, (*value.dims[:-1], 1), f"slice({value.name}), slice={{{ranges}}}")
        return self.emit(value.dtype, value.dims[:-1], f"reshape({lane.name})")

    def return_tuple(self, values: Sequence[Value]) -> str:
        shape = format_tuple([(value.dtype, value.dims) for value in values])
        self.lines.append(f"results = {shape} tuple({', '.join(value.name for value in values)})")
        return self.format_hlo()


def parse_sizes(row: Mapping[str, str], names: str) -> list[int]:
    return [int(row[name]) for name in names.split()]


def emit_tokamax_inputs(program: KernelProgram, row: Mapping[str, str]) -> list[Value]:
    """Returns q, k and v, transposed from Tokamax's [batch, sequence, heads, width] layout."""
    batch, length, heads, kv_heads, qk, v = parse_sizes(row, "batch length heads kv_heads qk_width v_width")
    arrays = [
        program.parameter("bf16", batch, length, *last)
        for last in ((heads, qk), (kv_heads, qk), (kv_heads, v))
    ]
    arrays[0] = program.apply("multiply", arrays[0], qk**-0.5)
    orders = {"1": (0, 2, 1, 3), "2": (0, 2, 3, 1)}
    return [program.transpose(x, *orders[layout]) for x, layout in zip(arrays, row["layouts"], strict=True)]


def build_tokamax_forward(row: Mapping[str, str]) -> str:
    program = KernelProgram()
    *rows, width = parse_sizes(row, "batch heads length v_width")
    stats: list[Array] = [("f32", (*rows, LANES))] * (2 if row["pass"] == "forward+stats" else 0)
    metadata = {f"{name}_layout": layout for name, layout in zip("qkv", row["layouts"], strict=True)}
    metadata |= {key: row[key] for key in ("mask", "block_q", "block_kv")}
    results = [("bf16", (*rows, width)), *stats]
    out, *others = program.emit_kernel(
        "splash_mha_fwd", emit_tokamax_inputs(program, row), results, **metadata
    )
    return program.return_tuple([program.transpose(out, 0, 2, 1, 3), *map(program.slice_first_lane, others)])


def build_tokamax_backward(row: Mapping[str, str]) -> str:
    program = KernelProgram()
    q, k, v = emit_tokamax_inputs(program, row)
    batch, heads, length, width, block_kv = parse_sizes(row, "batch heads length v_width block_kv")
    out, gradient = (program.parameter("bf16", batch, length, heads, width) for _ in range(2))
    products = program.apply("multiply", program.convert(out, "f32"), program.convert(gradient, "f32"))
    row_sums = program.transpose(program.reduce_rows("add", products), 0, 2, 1)
    log_sums = program.parameter("f32", batch, heads, length)
    operands = [q, k, v, log_sums, program.transpose(gradient, 0, 2, 1, 3), row_sums]
    parts = length // block_kv
    results = [("bf16" if parts <= 4 else "f32", (parts, *q.dims)), ("bf16", k.dims), ("bf16", v.dims)]
    dq, dk, dv = program.emit_kernel(
        "splash_mha_dkv",
        operands,
        results,
        mask=row["mask"],
        block_q_dkv=row["block_q"],
        block_kv_dkv=block_kv,
    )
    dq = program.convert(program.sum_partials(program.convert(dq, "f32")), "bf16")
    return program.return_tuple([program.transpose(x, 0, 2, 1, 3) for x in (dq, dk, dv)])


def build_jax_splash(row: Mapping[str, str]) -> str:
    program = KernelProgram()
    heads, length, width, block = parse_sizes(row, "heads length qk_width block_q")
    blocks = program.parameter("s8", 1, length // block, length // block)
    arrays = [
        program.parameter("bf16", heads, length, width) for _ in range(3 if row["pass"] == "fwd" else 4)
    ]
    head: Array = ("bf16", (heads, length, width))
    results = {"fwd": [head, ("f32", (heads, length, LANES))], "dq": [head], "dkv": [head, head]}[row["pass"]]
    name = f"splash_mha_{row['pass']}_segmented"
    return program.return_tuple(program.emit_kernel(name, [blocks, *arrays], results, mask=row["mask"]))


def build_grouped_matmul(row: Mapping[str, str]) -> str:
    program = KernelProgram()
    groups, m, k, n = parse_sizes(row, "groups m k n")
    other, result = ((groups, k, n), (m, n)) if row["kernel"] == "gmm" else ((m, n), (groups, k, n))
    operands = [program.parameter("bf16", m, k), program.parameter("bf16", *other)]
    tiles = {key: row[key] for key in ("tile_m", "tile_k", "tile_n")}
    outputs = program.emit_kernel(row["kernel"], operands, [("bf16", result)], input_buffer_count=2, **tiles)
    if row["results"] == "2":
        outputs.append(
            program.apply("negate", outputs[0])
        )  # has the traffic of a copy, but is not eliminated
    return program.return_tuple(outputs)


def make_case(row: Mapping[str, str], kind: str, hlo: str, family: str) -> Case:
    description = " ".join(list(row.values())[1:-2])
    command = ["run", "-", "--on", ONE_CHIP[row["generation"]]]
    return Case(row["generation"], kind, description, command, float(row["time_us"]) * 1e-6, hlo, family)


def list_cases() -> Iterator[Case]:
    for row in read_table("splash.csv"):
        if row["source"] != "tokamax":
            yield make_case(row, "Splash in a MaxText step", build_jax_splash(row), f"splash {row['pass']}")
        elif row["pass"] == "backward":
            yield make_case(row, "Splash backward", build_tokamax_backward(row), f"splash {row['length']}")
        else:
            yield make_case(row, "Splash forward", build_tokamax_forward(row), f"splash {row['length']}")
    for row in read_table("grouped_matmul.csv"):
        yield make_case(
            row, "grouped matmul", build_grouped_matmul(row), f"grouped {sorted(parse_sizes(row, 'k n'))}"
        )


SUITE = Suite(
    title="Splash attention and grouped matmuls, by name",
    method="Each kernel is predicted without its body, from its shapes and block sizes, with one set of "
    "constants for all generations. "
    "The times of Splash forward and backward include the transposes and sums that Tokamax puts "
    "round the kernel, so the programs have them too. A family is a sequence length or a pair of widths.",
    cases=list_cases,
    fits=[
        Fit(
            generations=("v5e", "v5p", "v6e", "tpu7x"),
            constants={
                "kernel.step_cycles": (100, 1200),
                "kernel.unit_stall": (0, 0.25),
                "kernel.softmax_ops": (4, 12),
                "kernel.gradient_ops": (8, 28),
                "kernel.mask_ops": (1, 5),
                "kernel.accumulate_ops": (1, 8),
            },
            fitted_to="to Splash and grouped matmuls on v5e, v5p, v6e and TPU7x together",
            extrapolated_to=GENERATIONS[:3],
        )
    ],
    not_validated=[
        "Splash on v4 and v5e, and its backward pass on v6e, except as a part of training steps.",
        "Flash attention, sliding windows, plain paged attention, quantised kernels, and kernels that are "
        "timed from a cost estimate.",
    ],
    order=40,
)
