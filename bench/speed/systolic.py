"""The cycle-level systolic array, compared with SCALE-Sim and with the processor's multiply-add peak.

SCALE-Sim is `pip install scalesim 'numpy<2.3'`. Set SCALESIM_PYTHON if it is in another environment.
Both sides run on one thread.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .timing import ROOT, Usage, build_command, make_row, measure_once, measure_usage

SIDE = 128
ONE_THREAD = ["env", "OMP_NUM_THREADS=1"]

SCALESIM = """
from scalesim.scale_sim import scalesim
scalesim(save_disk_space=True, verbose=False, config="array.cfg", topology="layers.csv",
         layout="layout.csv", input_type_gemm=True).run_scale(top_path=".")
"""

LAYOUT = "".join(
    f"{operand}{setting}\n"
    for operand in ("Ifmap", "Filter")
    for setting in ("CustomLayout: False", "SRAMBankBandwidth: 10", "SRAMBankNum: 10", "SRAMBankPort: 2")
)
CONFIG = f"""[general]
run_name = run
[architecture_presets]
ArrayHeight: {SIDE}
ArrayWidth: {SIDE}
Dataflow: ws
IfmapSramSzkB: 6144
FilterSramSzkB: 6144
OfmapSramSzkB: 2048
IfmapOffset: 0
FilterOffset: 10000000
OfmapOffset: 20000000
ReadRequestBuffer: 32
WriteRequestBuffer: 32
[layout]
{LAYOUT}[sparsity]
SparsitySupport: false
[run_presets]
InterfaceBandwidth: CALC
UseRamulatorTrace: False
"""


def measure_array(side: int, runs: int) -> Usage:
    options = f"--array {SIDE}x{SIDE} --gemm {side}x{side}x{side} --step --scalesim --json"
    return measure_usage([*ONE_THREAD, *build_command(f"systolic {options}")], runs=runs)


def run_scalesim(directory: Path, cycles: int) -> Usage | None:
    python = os.environ.get("SCALESIM_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import scalesim"], capture_output=True, check=False).returncode:
        return None
    (directory / "array.cfg").write_text(CONFIG)
    (directory / "layers.csv").write_text("Layer, M, N, K,\ngemm, 1024, 1024, 1024,\n")
    (directory / "layout.csv").write_text("Layer,\n")
    scalesim_usage = measure_once([*ONE_THREAD, python, "-c", SCALESIM], directory)
    peer_result = int((directory / "run" / "COMPUTE_REPORT.csv").read_text().splitlines()[1].split(",")[2])
    if peer_result != cycles:
        raise RuntimeError(f"SCALE-Sim counts {peer_result} cycles, and tpusim {cycles}")
    return scalesim_usage


def measure_fma_peak(directory: Path) -> float:
    program, flags = directory / "fma_peak", ["-O2", "-march=native", "-ffp-contract=fast"]
    subprocess.run(["cc", *flags, "-o", program, ROOT / "bench/speed/fma_peak.c"], check=True)
    return max(float(measure_once([str(program)]).output.split()[0]) for _ in range(3))


def format_rates(stepped: Usage, peak: float) -> str:
    report = json.loads(stepped.output)
    steps, macs = report["cycles"] * SIDE * SIDE / stepped.seconds, report["macs"] / stepped.seconds
    return f"{steps / 1e9:.0f} G; {macs / 1e9:.0f} G multiply, {macs / peak:.0%} of peak"


def run_benchmarks() -> list[dict[str, str]]:
    result, large = measure_array(1024, runs=21), measure_array(4096, runs=5)
    with tempfile.TemporaryDirectory() as directory:
        peak = measure_fma_peak(Path(directory))
        peer = run_scalesim(Path(directory), json.loads(result.output)["cycles"])
    peer_result = (
        f"SCALE-Sim: {peer.seconds:.1f} s, {peer.seconds / result.seconds:.0f}x, {peer.megabytes:.0f} MB"
        if peer
        else "scalesim is not installed"
    )
    return [
        make_row(f"1024-cubed GEMM stepped on {SIDE}x{SIDE}", str(result), peer_result),
        make_row("FMA peak of one core, per second", "", f"{peak / 1e9:.0f} G"),
        make_row("PE updates per second, 1024-cubed", format_rates(result, peak)),
        make_row("PE updates per second, 4096-cubed", format_rates(large, peak)),
    ]
