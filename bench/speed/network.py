"""An all-to-all compared with SimGrid's flow model (Debian's libsimgrid-dev), and collectives on pods."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from .timing import ROOT, Usage, build_command, make_row, measure_once, measure_usage

BYTES = 2**30
KINDS = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "permute", "broadcast")

# The links of 128 v4 chips, shared by plain max-min fairness with none of SimGrid's corrections for TCP.
PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="slice" {} prefix="chip" suffix="" radical="0-127"
           speed="1Gf" bw="43.4GBps" lat="460ns" sharing_policy="SPLITDUPLEX"/>
</platform>
"""
TORUS = 'topology="TORUS" topo_parameters="4,4,8"'
DRAGONFLY = 'topology="DRAGONFLY" topo_parameters="8,1;1,1;16,1;1"'  # 8 groups of 16 routers
SETTINGS = ("network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0")


def run_simgrid(directory: Path, topology: str) -> Usage | None:
    installed = subprocess.run(["pkg-config", "--exists", "simgrid"], check=False).returncode == 0
    if not installed or not shutil.which("c++"):
        return None
    program, source = directory / "all_to_all", ROOT / "bench/speed/simgrid_all_to_all.cpp"
    subprocess.run(["c++", "-std=c++17", "-O2", "-o", program, source, "-lsimgrid"], check=True)
    (directory / "platform.xml").write_text(PLATFORM.format(topology))
    settings = [f"--cfg={item}" for item in SETTINGS]
    return measure_once([str(program), "platform.xml", str(BYTES), *settings], directory)


def compare_with_simgrid() -> dict[str, str]:
    result = measure_usage(build_command(f"collective all-to-all --bytes {BYTES} --on v4:4x4x8 --json"))
    links_s = json.loads(result.output)["collective"]["rows"][0]["busiest_link"]["busy_s"]
    with tempfile.TemporaryDirectory() as directory:
        peer = run_simgrid(Path(directory), TORUS)
    # SimGrid routes an antipodal pair in one direction only, so its result is 25% longer.
    return make_row(
        "all-to-all of 1 GiB on 128 chips",
        f"{result.seconds * 1e3:.1f} ms (simulates {links_s * 1e3:.1f} ms)",
        f"SimGrid: {peer.seconds:.1f} s, {peer.seconds / result.seconds:,.0f}x "
        f"(simulates {float(peer.output) * 1e3:.1f} ms)"
        if peer
        else "SimGrid is not installed",
    )


def measure_dragonflies() -> list[dict[str, str]]:
    command = f"collective all-to-all --bytes {BYTES} --on v5p:dragonfly:"
    with tempfile.TemporaryDirectory() as directory:
        peer = run_simgrid(Path(directory), DRAGONFLY)
    small = measure_usage(build_command(command + "16x8"))
    return [
        make_row(
            "all-to-all on a dragonfly of 128 chips",
            str(small),
            f"SimGrid, on its own dragonfly: {peer}" if peer else "SimGrid is not installed",
        ),
        make_row(
            "all-to-all on a dragonfly of 1,024 chips", str(measure_usage(build_command(command + "32x32")))
        ),
    ]


def measure_collectives(machine: str, chips: str) -> dict[str, str]:
    runs = {kind: measure_usage(build_command(f"collective {kind} --bytes 1MiB {machine}")) for kind in KINDS}
    *_, second, slowest = sorted(runs, key=lambda kind: runs[kind].seconds)
    result = f"{slowest} {runs[slowest]}; others {runs[second].seconds * 1e3:.0f} ms"
    return make_row(f"slowest collectives on {chips}", result)


def run_benchmarks() -> list[dict[str, str]]:
    return [
        compare_with_simgrid(),
        *measure_dragonflies(),
        measure_collectives("--on tpu7x:16x24x24", "9,216 chips"),
        measure_collectives("--on v6e-256 --slices 400", "400 slices of 256"),
    ]
