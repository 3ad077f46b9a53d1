"""Single layers of networks, on one device."""

import math
from collections.abc import Callable, Iterator

from accuracy.cases import ONE_CHIP, Case, Fit, Suite, read_table
from accuracy.programs import Program, Value


def emit_silu(program: Program, x: Value) -> Value:
    one = program.broadcast(program.emit(x.dtype, (), "constant(1)"), x, ())
    sigmoid = program.apply(
        "divide", one, program.apply("add", program.apply("exponential", program.apply("negate", x)), one)
    )
    return program.apply("multiply", x, sigmoid)


def emit_gelu(program: Program, x: Value) -> Value:
    cube = program.apply("multiply", program.apply("multiply", x, x), x)
    inner = program.apply(
        "multiply", program.apply("add", x, program.apply("multiply", cube, 0.04468)), 0.7969
    )
    return program.apply(
        "multiply", x, program.apply("multiply", program.apply("add", program.apply("tanh", inner), 1), 0.5)
    )


def emit_exponentials(program: Program, x: Value) -> Value:
    return program.apply(
        "exponential", program.apply_to_rows("subtract", x, program.reduce_rows("maximum", x))
    )


def emit_softmax(program: Program, x: Value) -> Value:
    weights = emit_exponentials(program, x)
    total = program.convert(program.reduce_rows("add", program.convert(weights, "f32")), x.dtype)
    return program.apply_to_rows("divide", weights, total)


def emit_row_mean(program: Program, x: Value) -> Value:
    return program.apply("divide", program.reduce_rows("add", x), x.dims[-1])


def emit_rms_norm(program: Program, x: Value) -> Value:
    wide = program.convert(x, "f32")
    scale = program.apply(
        "rsqrt", program.apply("add", emit_row_mean(program, program.apply("multiply", wide, wide)), 1e-6)
    )
    return program.convert(program.apply_to_rows("multiply", wide, scale), x.dtype)


def emit_layer_norm(program: Program, x: Value) -> Value:
    return emit_rms_norm(program, program.apply_to_rows("subtract", x, emit_row_mean(program, x)))


def emit_gated_feed_forward(program: Program, dtype: str, tokens: int, width: int, hidden: int) -> Value:
    x = program.parameter(dtype, tokens, width)
    gate = emit_silu(program, program.matmul(x, program.parameter(dtype, width, hidden)))
    inner = program.apply("multiply", gate, program.matmul(x, program.parameter(dtype, width, hidden)))
    return program.matmul(inner, program.parameter(dtype, hidden, width))


def emit_plain_feed_forward(program: Program, dtype: str, tokens: int, width: int, hidden: int) -> Value:
    def emit_dense(x: Value, outputs: int) -> Value:
        y = program.matmul(x, program.parameter(dtype, x.dims[1], outputs))
        return program.apply("add", y, program.broadcast(program.parameter(dtype, outputs), y, [1]))

    return emit_dense(emit_gelu(program, emit_dense(program.parameter(dtype, tokens, width), hidden)), width)


def emit_attention(program: Program, dtype: str, *dims: int) -> Value:
    q, k, v = (program.parameter(dtype, *dims) for _ in "qkv")
    scores = program.apply("multiply", program.matmul(q, k, transposed=True), 1 / math.sqrt(dims[-1]))
    return program.matmul(emit_softmax(program, scores), v)


def emit_cross_entropy(program: Program, dtype: str, tokens: int, width: int, vocabulary: int) -> Value:
    logits = program.matmul(
        program.parameter(dtype, tokens, width), program.parameter(dtype, width, vocabulary), "f32"
    )
    return program.reduce_rows(
        "add", program.apply("log", program.reduce_rows("add", emit_exponentials(program, logits)))
    )


def emit_convolution(program: Program, dtype: str, batch: int, side: int, inputs: int, outputs: int) -> Value:
    image, kernel = (
        program.parameter(dtype, batch, side, side, inputs),
        program.parameter(dtype, 3, 3, inputs, outputs),
    )
    text = f"convolution({image.name}, {kernel.name}), window={{size=3x3 pad=1_1x1_1}}"
    return program.emit(dtype, (batch, side, side, outputs), text + ", dim_labels=b01f_01io->b01f")


def emit_gather(program: Program, dtype: str, rows: int, width: int, count: int) -> Value:
    table, indices = program.parameter(dtype, rows, width), program.parameter("s32", count, 1)
    text = (
        f"gather({table.name}, {indices.name}), offset_dims={{1}}, collapsed_slice_dims={{0}}, "
        f"start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1,{width}}}"
    )
    return program.emit(dtype, (count, width), text)


def bind_parameters(count: int, function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda program, dtype, *dims: function(
        program, *(program.parameter(dtype, *dims) for _ in range(count))
    )


LAYERS: dict[str, tuple[str, Callable[..., Value]]] = {
    "ffn_gated_silu": ("feed-forward block", emit_gated_feed_forward),
    "ffn_bias_gelu": ("feed-forward block", emit_plain_feed_forward),
    "attention": ("attention without a kernel", emit_attention),
    "cross_entropy": ("logits and loss", emit_cross_entropy),
    "conv3x3": ("convolution", emit_convolution),
    "gather": ("gather", emit_gather),
    "copy": ("vector ops", bind_parameters(1, lambda program, x: program.apply("negate", x))),
    "add": ("vector ops", bind_parameters(2, lambda program, x, y: program.apply("add", x, y))),
    "swiglu": (
        "vector ops",
        bind_parameters(2, lambda program, x, y: program.apply("multiply", emit_silu(program, x), y)),
    ),
    "softmax": ("vector ops", bind_parameters(1, emit_softmax)),
    "rms_norm": ("vector ops", bind_parameters(1, emit_rms_norm)),
    "layer_norm": ("vector ops", bind_parameters(1, emit_layer_norm)),
}


def list_cases() -> Iterator[Case]:
    for row in read_table("layers.csv"):
        kind, build = LAYERS[row["layer"]]
        program, sizes = Program(), [int(size) for size in row["sizes"].split("x")]
        build(program, row["dtype"], *sizes)
        clock = ["--set", f"core.clock={row['clock']}"] if row["clock"] else []
        yield Case(
            generation=row["generation"],
            kind=kind,
            description=f"{row['layer']} {row['sizes']}",
            command=["run", "-", "--on", ONE_CHIP[row["generation"]], *clock],
            measured_s=float(row["time_us"]) * 1e-6,
            hlo=program.format_hlo(),
            family=f"{row['layer']} {sizes[1:] or sizes}",
            fitted=row["grade"] == "A",
        )


MIB = 2**20
FITTED_SUITES = ["gemm", "compiled_modules", "layers", "profiles", "programs", "training"]
FITS = [
    # Constants that depend on XLA's scheduling are shared; those of the memory system and MXUs are per
    # generation.
    Fit(
        generations=["v5p", "v5e", "v6e", "tpu7x"],  # the shared values start from the first one's
        constants={
            "core.program_overhead": (0, 3e-6),
            "core.op_cycles": (0, 300),
            "core.overlap_loss": (0, 0.3),
            "mxu.producer_exposure": (0.1, 1),
            "mxu.epilogue_exposure": (0, 0.7),
            "vpu.efficiency": (0.5, 1),
            "vpu.shuffle_cycles": (1, 4),
            "vmem.vector_window": (MIB / 8, 2 * MIB),
        },
        per_generation={
            "mxu.pop_overhead": (0, 0.14),
            "vmem.matmul_window": (0, 32 * MIB),
            "hbm.efficiency": (0.8, 0.96),
            "hbm.vector_efficiency": (0.8, 1),
            "dma.latency": (0, 1e-6),
        },
        # Small programs on v5e and TPU7x contradict the shared value.
        generation_specific={name: {"core.program_overhead": (0, 2e-6)} for name in ("v5e", "tpu7x")},
        fitted_to="device times of matmuls, layers, library ops, profiles and training steps",
        suites=FITTED_SUITES,
        extrapolated_to=["v2", "v3", "v4"],
    ),
    Fit(
        generations=["v4"],
        constants={"vpu.f16_ops": (4, 24)},
        # A cycle counter puts all the overheads of one bf16 matmul at 14%, which bounds the pops.
        per_generation={
            "mxu.producer_exposure": (0.3, 1),
            "mxu.pop_overhead": (0, 0.14),
            "core.program_overhead": (0, 5e-9),  # its shortest programs show none
            # It also shows 42 cycles for an op on one register, and both ALU slots filled in longer ops.
            "core.op_cycles": (35, 50),
            "vpu.efficiency": (0.95, 1),
        },
        fitted_to="f16 and bf16 matmuls, and training steps",
        suites=FITTED_SUITES,
        extrapolated_to=["v2", "v3", "v5e", "v5p", "v6e", "tpu7x"],
    ),
]

SUITE = Suite(
    title="Layers",
    method="Whole programs of one layer on one device, given to tpusim uncompiled, so they test its model of "
    "the compiler too. Not all of the measuring programs were published; each is written here the plain "
    "way. A family is one layer at every batch size. The cost of a gathered row was derived from "
    "these gathers, and what a softmax stores from these softmaxes and attention layers, so they do not test "
    "those two things.",
    cases=list_cases,
    fits=FITS,
    not_validated=["FFT, factorisations and random numbers, of which no time was measured"],
    order=20,
)
