"""Records a release's public interface by running it, for compatibility tests of later releases.

    python tests/python/interface.py RELEASE > tests/fixtures/interface-VERSION.json

RELEASE is the directory in which that release is built. Input files come from this checkout.
"""

import csv
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]

LAYER, SEEDS = "tests/fixtures/layer.hlo", "tests/fuzz/seeds"
LOOPS = "traces/llama8b_fsdp.hlo.gz"
SMALL = "transformer --layers 4 --d-model 256 --heads 4 --vocab 1024 --seq 512 --batch 16"
MODELS = [SMALL, f"{SMALL} --experts 4", f"{SMALL} --phase decode", "resnet50 --batch 8", "dlrm --batch 64"]
WORKLOADS = [f"{LAYER} --on v5e-4", *(f"{model} --on v5e-4" for model in MODELS)]

# Each option is appended to its command's base argument lists in order, until one accepts it.
BASE_ARGUMENTS = {
    "run": [
        *WORKLOADS,
        "traces/systolic/small_cnn.csv --on v6e-1",
        f"{SEEDS}/xplane/with_hlo.pb --on v6e-1",
        f"{LOOPS} --on v5p-128 --timeline",
    ],
    "compare": [*(f"{workload},v6e-4" for workload in WORKLOADS), f"{SMALL} --on v5e,v6e"],
    "sweep": [f"{workload} --vary hbm.bandwidth=1x,2x" for workload in WORKLOADS],
    "plan": [f"{model} --on v5e:1x2" for model in MODELS],
    "model": MODELS,
    "gemm": ["256x256x256 --on v6e-1"],
    "collective": [
        *(f"{kind} --bytes 64KiB..1MiB --on v5e-4" for kind in ("all-reduce", "all-gather", "all-to-all")),
        *(f"{kind} --bytes 1MiB --on v5e-4" for kind in ("reduce-scatter", "collective-permute")),
    ],
    "systolic": ["--array 4x4 --gemm 6x8x8", "--array 4x4", "--gemm 6x8x8"],
    "validate": [f"{SEEDS}/xplane/with_hlo.pb --on v6e-4", f"{SEEDS}/trace_json/loop.json --on v6e-4"],
    "inspect": [LAYER, LOOPS],
    "list": ["", "v5p", "v5p-128"],
    "show": ["", "v2", "v3", "v4:4x4x8:twisted", "v5litepod-16", "v5p-128", "v6e", "tpu7x-8"],
    "report": ["tests/fixtures/run-1.0.json", "tests/fixtures/sweep-1.0.json"],
}

# Values to try, separated by "|", each with any options that it requires.
VALUES = {
    "on": "v5p-8|v5p-8,v4-8|v6e",
    "slices": "2|2 --on v5e-4",
    "set": "core.clock=2.2GHz|vmem.size=2x",
    "config": "tests/fixtures/chip-1.0.ini --on roomy-4|tests/fixtures/chip-1.0.ini --on roomy-4,v5e-4"
    "|tests/fixtures/chip-1.0.ini",
    "topology": f"{SEEDS}/topology/two_chips.pb|{SEEDS}/topology/two_chips.pb --on v5e"
    f"|{SEEDS}/topology/two_chips.pb --on v4 --slices 2",
    "mesh": "2,2|2,-1",
    "contiguous-submeshes": "--mesh 2,2",
    "devices": "3,0-2|1",
    "device-assignment": f"{SEEDS}/device_assignment/two_by_two.pb",
    "algorithm": "xla|ring|two-way-ring|multi-color|halving-doubling|direct|all",
    "network": "flow|packet",
    "dead-link": "0,0:x|0,0:x --on v5e-4",
    "slow-link": "0,0:y=4",
    "slow-chip": "0,0=2",
    "jitter": "2%",
    "seed": "7|7 --jitter 2%",
    "kernel-cost": "splash*=250us|splash*=flops:2T,bytes:1GiB",
    "top": "2",
    "module": "layer|jit",
    "trip-count": "3",
    "phase": "train|prefill|decode|forward",
    "batch": "32",
    "seq": "1024",
    "layers": "2|traces/systolic/small_cnn.csv",
    "d-model": "512",
    "d-ff": "512",
    "heads": "8",
    "kv-heads": "2",
    "head-dim": "128",
    "vocab": "2048",
    "mlp": "gated|plain",
    "block": "serial|parallel",
    "embeddings": "separate|tied",
    "qk-norm": "on|off",
    "experts": "8",
    "experts-per-token": "1 --experts 4",
    "capacity-factor": "1.5 --experts 4",
    "attention": "splash|plain",
    "dtype": "bf16|int8|fp8|f32",
    "weight-dtype": "bf16 --phase decode|int8 --phase decode|fp8 --phase decode",
    "kv-dtype": "bf16 --phase decode|int8 --phase decode|fp8 --phase decode",
    "remat": "full|minimal|none",
    "keep": "query_proj,context",
    "offload": "decoder_layer_input",
    "accumulate": "2",
    "image-size": "128",
    "tables": "8",
    "table-rows": "65536",
    "table-width": "64",
    "lookups": "2",
    "data": "2",
    "pipeline": "2",
    "fsdp": "2",
    "context-parallel": "2",
    "tensor": "2",
    "expert-parallel": "2 --experts 4",
    "microbatches": "4 --pipeline 2",
    "stage-layers": "2 --pipeline 2",
    "tokens": "1T",
    "precision": "default --dtype f32|high --dtype f32|highest --dtype f32",
    "bytes": "1GiB|1KiB..4KiB",
    "factor": "4",
    "axes": "0 --mesh 2,2",
    "shift": "2",
    "gemm": "3x5x7",
    "inputs": "traces/systolic/inputs.csv --weights traces/systolic/weights.csv",
    "weights": "traces/systolic/weights.csv --inputs traces/systolic/inputs.csv",
    "array": "2x8",
    "dataflow": "ws|os|is",
    "scalesim-config": "traces/systolic/array32.cfg",
    "input-rows-per-cycle": "2",
    "weight-rows-per-cycle": "2",
    "shadow-weights": "on|off",
    "stepper": "tuned --step|reference --step|control --step",
    "threads": "1",
    "vary": "on=v5e-4,v6e-4,v5e-1|batch=16,32",
}


class RunResult(NamedTuple):
    error: str  # empty if it succeeded
    report: dict
    columns: set[str]  # of the table that it wrote, as "csv: name"


def run_command_line(program, line):
    """Runs a command line. An output named OUT must be written, and is then deleted."""
    with tempfile.TemporaryDirectory() as directory:
        written = Path(directory, "out")
        words = shlex.split(line)
        arguments = [str(written) if word == "OUT" else word for word in words]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        process = subprocess.run(
            [program, *arguments, "--json"], cwd=ROOT, env=environment, capture_output=True
        )
        if process.returncode:
            return RunResult(f"exit {process.returncode}: {process.stderr.decode()}", {}, set())
        if "OUT" in words and not (written.exists() and written.stat().st_size):
            return RunResult("wrote nothing", {}, set())
        columns = set()
        for table in {"--csv", "--links", "--compute-report", "--access-report"} & set(words):
            header = next(csv.reader(written.read_text().splitlines()))
            columns |= {f"{table[2:]}: {name.strip()}" for name in header}
        return RunResult("", json.loads(process.stdout), columns)


def collect_keys(value, path=""):
    """The path and the type of everything in a report, as "ops[].name: text"."""
    kinds = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
    found = {f"{path}: {kinds[type(value)]}"} if path and value is not None else set()
    if isinstance(value, dict):
        for key, item in value.items():
            found |= collect_keys(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list):
        for item in value:
            found |= collect_keys(item, f"{path}[]")
    return found


def parse_options(help_text):
    """Maps each option's name to its metavar, or to "" for a boolean flag."""
    # From Python 3.13 on, argparse shows no value after a short name.
    return dict(re.findall(r"^  (?:-\w(?: \S+)?, )?--([a-z][\w-]*)(?: (\S+))?", help_text, re.MULTILINE))


def describe_parameter(parameter):
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return f"{parameter.kind.name.lower()} {parameter.name}{default}"


def collect_python_names(package):
    """The public names and those of their members. A function has its parameters, and a class its bases."""

    def describe(member):
        if inspect.isclass(member):
            return [base.__name__ for base in member.__mro__[1:-1]]
        parameters = inspect.signature(member).parameters.values() if inspect.isfunction(member) else []
        return [describe_parameter(parameter) for parameter in parameters]

    names = {}
    for name in [*package.__all__, "__version__"]:
        member = getattr(package, name)
        names[name] = describe(member)
        members = vars(member) if inspect.isclass(member) else {}
        names |= {f"{name}.{key}": describe(member) for key, member in members.items() if key[0] != "_"}
    return names


def capture_stdout(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def list_option_uses(option, metavar):
    if option in VALUES:
        return [f"--{option} {value}" for value in VALUES[option].split("|")]
    return [f"--{option} OUT" if metavar == "FILE" else f"--{option}"]


def record_command(program, command):
    lines, results = {}, []  # for each base argument list, the options that succeeded
    for base in BASE_ARGUMENTS[command]:
        results.append(run_command_line(program, f"{command} {base}"))
        lines[base] = [] if results[-1].error else [""]
    options = parse_options(capture_stdout(program, command, "--help"))
    for option, metavar in options.items():
        for use in list_option_uses(option, metavar):
            for base in lines:
                results.append(run_command_line(program, f"{command} {base} {use}"))
                if not results[-1].error:
                    lines[base].append(use)
                    break
        if not any(use.split()[:1] == [f"--{option}"] for uses in lines.values() for use in uses):
            print(f"{command} --{option} never ran: {results[-1].error.strip()}", file=sys.stderr)
    return {
        "options": options,
        "lines": {base: uses for base, uses in lines.items() if uses},
        "keys": sorted(set().union(*(collect_keys(result.report) for result in results))),
        "columns": sorted(set().union(*(result.columns for result in results))),
    }


def record_interface(release):
    program = release / "build/tpusim"
    os.environ |= {"PYTHONPATH": str(release / "python"), "TPUSIM_BUILD": str(release / "build")}
    sys.path.insert(0, os.environ["PYTHONPATH"])
    import tpusim

    commands = re.findall(r"^  (\w+)  ", capture_stdout(program, "--help"), re.MULTILINE)
    symbols = capture_stdout("nm", "--dynamic", "--defined-only", release / "build/libtpusim.so")
    return {
        "version": tpusim.__version__,
        "commands": {command: record_command(program, command) for command in commands},
        "capture_options": parse_options(capture_stdout(sys.executable, "-m", "tpusim", "capture", "--help")),
        "models": sorted(path.stem for path in release.glob("configs/models/*.ini")),
        "settings": {
            value["key"]: value["text"] for value in run_command_line(program, "show v5p").report["config"]
        },
        "c_functions": re.findall(r" T (\w+)", symbols),
        "python": collect_python_names(tpusim),
    }


if __name__ == "__main__":
    print(json.dumps(record_interface(Path(sys.argv[1]).resolve()), indent=1))
