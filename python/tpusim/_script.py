"""Runs an unmodified JAX script on virtual CPU devices, and lowers one of its functions for the TPU."""

from __future__ import annotations

import contextlib
import os
import re
import runpy
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _lowering
from ._arguments import ArgumentRecorder, ScalarArguments
from ._device_override import trace_for_slice
from ._errors import CaptureError, InputError
from ._jax_internals import get_argument_indices, intercept_lowering
from ._jax_versions import import_jax

_MATMUL = re.compile(r"stablehlo\.(?:dot_general|convolution)|ragged_dot|tpu_custom_call")


class Lowering(NamedTuple):
    name: str
    matmul_count: int
    bytecode: bytes
    arguments: ScalarArguments
    argument_indices: list[int | None]

    def get_parameter_values(self) -> dict[int, float]:
        return self.arguments.get_parameter_values(self.argument_indices)


class _FunctionFound(BaseException):
    """Unwinds the script, past its `except Exception`, before it compiles or runs the function."""


class _Recorder:
    """Wraps JAX's lowering function and records the TPU lowering of each jitted function."""

    def __init__(
        self, lower: Any, requested_name: str | None, lowerings: list[Lowering], calls: ArgumentRecorder
    ) -> None:
        self.lower, self.requested_name, self.lowerings, self.calls = lower, requested_name, lowerings, calls

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A function that only a CPU can lower is not the one to time, but the script may need it.
        with contextlib.suppress(NotImplementedError):
            lowering = _lowering.lower_for_tpu(lambda **platforms: self.lower(*args, **kwargs | platforms))
            self.record(lowering)
        return self.lower(*args, **kwargs)

    def record(self, computation: Any) -> None:
        module = computation.stablehlo()
        name = module.operation.attributes["sym_name"].value
        matmul_count = len(_MATMUL.findall(module.operation.get_asm(large_elements_limit=16)))
        arguments, indices = self.calls.get_arguments(computation), get_argument_indices(computation)
        self.lowerings.append(
            Lowering(name, matmul_count, _lowering.serialize_module(module), arguments, indices)
        )
        if self.requested_name in (name, name.removeprefix("jit_")):
            raise _FunctionFound


def _start_jax(device_count: int | None) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ.pop("TPU_LIBRARY_PATH", None)
    sys.modules["libtpu"] = None  # type: ignore[assignment]  # even if the script asks for the TPU
    jax = import_jax()
    if device_count:
        jax.config.update("jax_num_cpu_devices", device_count)


def _run_script(path: str, arguments: Sequence[str]) -> str | None:
    """Runs the script. Returns a description of its failure, or None."""
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            runpy.run_path(path, run_name="__main__")
    except SystemExit as exit_request:
        return f"it exited with {exit_request.code}" if exit_request.code else None
    except Exception as error:
        traceback.print_exc()
        return f"it raised {type(error).__name__}"
    return None


def _format_names(lowerings: Sequence[Lowering]) -> str:
    names = list(dict.fromkeys(lowering.name for lowering in lowerings))
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "") or "nothing"


def lower_script(
    path: str, arguments: Sequence[str], requested_name: str | None, devices: int | None, on: str | None
) -> Lowering:
    """Stops the script at `requested_name`. If that is None, returns the function with most matmuls."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file")
    _start_jax(devices)
    lowerings: list[Lowering] = []
    try:
        with contextlib.ExitStack() as stack, trace_for_slice(on):
            calls = ArgumentRecorder(stack)
            intercept_lowering(stack, lambda lower: _Recorder(lower, requested_name, lowerings, calls))
            failure = _run_script(path, arguments)
    except _FunctionFound:
        return lowerings[-1]
    ranked = sorted(lowerings, key=lambda each: (each.matmul_count, len(each.bytecode)), reverse=True)
    if failure or requested_name or not ranked:
        problem = failure or (
            f"it lowered no function '{requested_name}'" if requested_name else "it jitted no function"
        )
        advice = "; --module NAME stops the script at one of them" if ranked and not requested_name else ""
        raise CaptureError(f"{path}: {problem}. It lowered {_format_names(ranked)}{advice}")
    if others := [each for each in ranked if each.matmul_count and each.name != ranked[0].name]:
        print(
            f"tpusim: took {ranked[0].name}; --module chooses from {_format_names(others)}", file=sys.stderr
        )
    return ranked[0]
