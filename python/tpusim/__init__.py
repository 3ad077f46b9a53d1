"""How long an XLA program takes on Google TPUs, and why.

    result = tpusim.simulate(train_step, params, batch, on="v5p-128")
    print(result.step_time_s, result.summary)

Keyword options are those of the command line, with `_` for `-`. JAX and pandas are imported only when needed.
"""

from ._commands import collective, compare, execute, gemm, inspect, plan, serve, simulate
from ._diff import diff
from ._errors import CaptureError, Error, GateError, InputError, UsageError
from ._library import get_version as _get_version
from ._lowering import devices
from ._program import Program, capture
from ._result import Result, load
from ._sweep import sweep
from ._tune import Tuning, tune

__version__ = _get_version()

__all__ = [
    "CaptureError",
    "Error",
    "GateError",
    "InputError",
    "Program",
    "Result",
    "Tuning",
    "UsageError",
    "capture",
    "collective",
    "compare",
    "devices",
    "diff",
    "execute",
    "gemm",
    "inspect",
    "load",
    "plan",
    "serve",
    "simulate",
    "sweep",
    "tune",
]
