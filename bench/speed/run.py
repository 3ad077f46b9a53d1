"""Whole runs: the 70B step, a long program against gzip, and how time and memory grow."""

import gzip
import tempfile
from pathlib import Path

from .timing import ROOT, SHARED, TPUSIM, Usage, make_row, measure_interleaved, measure_scaling, measure_usage


def build_run_command(program: Path, *options: str) -> list[str]:
    return [str(TPUSIM), "run", str(program), *options]


def generate_layers(count: int) -> str:
    """Returns an unrolled sharded network with five instructions per layer."""
    lines = ["HloModule chain, num_partitions=8", "ENTRY main {", "x0 = bf16[1024,1024] parameter(0)"]
    for i in range(count):
        lines += [
            f"s{i} = bf16[128,1024] parameter({i + 1})",
            f"w{i} = bf16[1024,1024] all-gather(s{i}), dimensions={{0}}, channel_id={i + 1}, "
            "replica_groups=[1,8]<=[8], use_global_device_ids=true",
            f"p{i} = bf16[1024,1024] dot(x{i}, w{i}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}",
            f"t{i} = bf16[1024,1024] tanh(p{i})",
            f"x{i + 1} = bf16[1024,1024] add(t{i}, x{i})",
        ]
    return "\n".join([*lines, "}"])


def format_gzip_ratio(result: Usage, gzip_usage: Usage) -> str:
    return f"{result}, {result.seconds / gzip_usage.seconds:.2f}x `gzip -6`"


def compare_with_gzip(directory: Path) -> list[dict[str, str]]:
    description, compressed_path = (
        "run, unrolled Llama (2.6 MB of HLO)",
        SHARED / "hlo/unrolled32.spmd.hlo.gz",
    )
    if not compressed_path.exists():
        return [make_row(description, "not run: the reference corpus is absent")]
    text = directory / "unrolled.hlo"
    text.write_bytes(gzip.decompress(compressed_path.read_bytes()))
    command = build_run_command(text, "--on", "v5e-8")
    plain, with_json, gzip_usage = measure_interleaved(
        command, [*command, "--json"], ["gzip", "-6", "-c", str(text)]
    )
    return [
        make_row(description, format_gzip_ratio(plain, gzip_usage)),
        make_row("the same with --json of every op", format_gzip_ratio(with_json, gzip_usage)),
    ]


def run_benchmarks() -> list[dict[str, str]]:
    step = build_run_command(ROOT / "traces/llama70b_fsdp_tp.hlo.gz", "--on", "v5p-512")
    rows = [make_row("run, Llama 70B from JAX, 256 chips", str(measure_usage(step)))]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        rows += compare_with_gzip(directory)
        for count in (4_000, 40_000):
            (directory / f"{count}.hlo").write_text(generate_layers(count))
        short, long = (
            build_run_command(directory / f"{count}.hlo", "--on", "v5e-8") for count in (4_000, 40_000)
        )
        rows.append(measure_scaling("20,000 to 200,000 instructions", short, long))
    model = Path("llama3-70b")
    few, many = (
        build_run_command(model, "--on", shape, "--tensor", "4") for shape in ("v5p:8x8x8", "v5p:16x16x20")
    )
    rows.append(measure_scaling("512 to 5,120 chips", few, many))
    shallow, deep = (
        build_run_command(model, "--on", "v5p-512", "--layers", count) for count in ("80", "800")
    )
    rows.append(measure_scaling("80 to 800 loop trips", shallow, deep))
    faults = ["--dead-link", "3,5,7:x", "--slow-chip", "9,2,11=1.3"]
    faulty = build_run_command(model, "--on", "v4-8192", "--tensor", "4", *faults)
    rows.append(make_row("70B step, 4,096 chips, dead link, slow chip", str(measure_usage(faulty))))
    return rows
