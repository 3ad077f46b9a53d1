"""Time from a sharded JAX training step to its report on 256 chips, compared with JAX's CPU compile time.

Times are wall seconds in a fresh process, with imports.
"""

import importlib.util
import sys

from .timing import ROOT, make_row, measure_usage

# The usual way to see partitioned HLO is to compile. A CPU cannot compile Splash, so both sides drop it.
WITHOUT_KERNELS = """
import jax, tpusim, train_step as example
example.attend = lambda q, k, v: jax.nn.softmax(q @ k.mT) @ v
args = example.weights, example.weights, example.weights, example.tokens
"""
SIMULATE = "tpusim.simulate(example.train_step, *args, on='v5p-512')"
COMPILE = """
jax.config.update("jax_num_cpu_devices", 256)
lowered = example.train_step.trace(*args).lower(lowering_platforms=("cpu",))
lowered.compile(device_assignment=tuple(jax.devices()))
"""


def time_python(*arguments: str) -> str:
    environment = ["env", "JAX_PLATFORMS=cpu", f"PYTHONPATH={ROOT / 'python'}:{ROOT / 'examples'}"]
    return f"{measure_usage([*environment, sys.executable, '-B', *arguments], runs=1).seconds:.1f} s"


def run_benchmarks() -> list[dict[str, str]]:
    description = "JAX step to report, 256 chips"
    if not importlib.util.find_spec("jax"):
        return [make_row(description, "JAX is not installed")]
    splash = time_python(str(ROOT / "examples" / "train_step.py"))
    plain, compiled = (time_python("-c", WITHOUT_KERNELS + code) for code in (SIMULATE, COMPILE))
    return [
        make_row(f"{description}, Splash attention", splash),
        make_row("the same with plain attention", plain, f"JAX compiling it for 256 CPUs: {compiled}"),
    ]
