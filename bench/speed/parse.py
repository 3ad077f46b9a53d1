"""Parse time of HLO text, compared with XLA's parser in jaxlib, and its scaling with input size.

Both are timed in this process, on text in memory, as the minimum CPU time of several runs. tpusim's time is
all of `inspect`, including shape verification and counting, which XLA's parser omits. The text is a 32-layer
JAX training step if the reference data is available, and otherwise a generated program.
"""

import ctypes
import gzip
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .timing import SHARED, TPUSIM, make_row, measure_scaling

REAL_PROGRAM = SHARED / "hlo/unrolled32.spmd.hlo.gz"

# A layer in the style of XLA's dumps; N is its number, and P the number of the one before.
LAYER = """\
%sum.N (a.N: f32[], b.N: f32[]) -> f32[] {
  %a.N = f32[] parameter(0), metadata={op_name="reduce_sum"}
  %b.N = f32[] parameter(1), metadata={op_name="reduce_sum"}
  ROOT %add.N = f32[] add(%a.N, %b.N), metadata={op_name="jit(step)/layer_N/reduce_sum"}
}
---
  %weight.N = f32[1024,128]{1,0} parameter(N), sharding={devices=[1,8]<=[8]}, metadata={op_name="w[N]"}
  %whole.N = f32[1024,1024]{1,0} all-gather(%weight.N), channel_id=N, replica_groups=[1,8]<=[8], \
dimensions={1}, use_global_device_ids=true, metadata={op_name="jit(step)/layer_N/dot_general"}
  %dot.N = f32[512,1024]{1,0} dot(%x.P, %whole.N), lhs_contracting_dims={1}, rhs_contracting_dims={0}, \
metadata={op_name="jit(step)/layer_N/dot_general"}
  %square.N = f32[512,1024]{1,0} multiply(%dot.N, %dot.N), metadata={op_name="jit(step)/layer_N/mul"}
  %zero.N = f32[] constant(0)
  %norm.N = f32[512]{0} reduce(%square.N, %zero.N), dimensions={1}, to_apply=%sum.N, \
metadata={op_name="jit(step)/layer_N/reduce_sum"}
  %scale.N = f32[512]{0} rsqrt(%norm.N), metadata={op_name="jit(step)/layer_N/rsqrt"}
  %wide.N = f32[512,1024]{1,0} broadcast(%scale.N), dimensions={0}, metadata={op_name="jit(step)/layer_N/mul"}
  %x.N = f32[512,1024]{1,0} multiply(%dot.N, %wide.N), metadata={op_name="jit(step)/layer_N/mul"}
"""


def generate_program(layers: int) -> bytes:
    """Returns HLO text with 12 instructions per layer."""

    def repeat_per_layer(part: str) -> str:
        return "".join(part.replace("N", str(n)).replace("P", str(n - 1)) for n in range(1, layers + 1))

    reducer, layer = LAYER.split("---\n")
    first = "  %x.0 = f32[512,1024]{1,0} parameter(0)\n"
    body = f"{repeat_per_layer(reducer)}ENTRY %main_spmd {{\n{first}{repeat_per_layer(layer)}}}\n"
    return f"HloModule step, num_partitions=8\n{body}".encode()


def measure_min_cpu_time(function: Callable[[], object], run_count: int) -> float:
    def measure_once() -> float:
        start = time.process_time()
        function()
        return time.process_time() - start

    return min(measure_once() for _ in range(run_count))


def run_inspect(library: ctypes.CDLL, text: bytes) -> None:
    library.tpusim_request_new.restype = ctypes.c_void_p
    request, report = ctypes.c_void_p(library.tpusim_request_new(b"inspect")), ctypes.c_void_p()
    library.tpusim_request_set_data(request, b"step.hlo", text, ctypes.c_size_t(len(text)))
    status = library.tpusim_execute(request, ctypes.byref(report))
    library.tpusim_report_free(report)
    library.tpusim_request_free(request)
    if status:
        raise RuntimeError("tpusim could not read the program")


def time_xla_parser(text: str) -> float | None:
    try:
        from jaxlib._hlo import hlo_module_from_text
    except ImportError:
        return None
    modules: list[object] = []  # kept, so that freeing them is not timed
    return measure_min_cpu_time(lambda: modules.append(hlo_module_from_text(text)), 3)


def measure_inspect_scaling() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        short, long = Path(directory, "short.hlo"), Path(directory, "long.hlo")
        short.write_bytes(generate_program(1333))
        long.write_bytes(generate_program(13330))
        smaller, larger = ([str(TPUSIM), "inspect", str(path)] for path in (short, long))
        return measure_scaling("inspect, 16,000 to 160,000 instructions", smaller, larger)


def run_benchmarks() -> list[dict[str, str]]:
    library = ctypes.CDLL(str(TPUSIM.with_name("libtpusim.so")))
    text = gzip.decompress(REAL_PROGRAM.read_bytes()) if REAL_PROGRAM.exists() else generate_program(1333)
    result, xla = measure_min_cpu_time(lambda: run_inspect(library, text), 9), time_xla_parser(text.decode())
    return [
        make_row(
            f"read {len(text) / 1e6:.1f} MB of HLO text",
            f"{result * 1e3:.1f} ms" + (f", {xla / result:.1f}x as fast" if xla else ""),
            f"XLA's parser: {xla * 1e3:.0f} ms" if xla else "jaxlib is not installed",
        ),
        measure_inspect_scaling(),
    ]
