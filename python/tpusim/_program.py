"""Converts any supported input into a per-device program."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _library, _lowering
from ._arguments import ArgumentRecorder
from ._device_override import trace_for_slice
from ._errors import InputError, NeedsCaptureError, UsageError
from ._jax_internals import find_source_stablehlo, get_computation
from ._jax_versions import import_jax
from ._result import replace_file

MAX_INPUT_BYTES = 1 << 30


class Program(NamedTuple):
    """One device's HLO, and the mesh that it was partitioned over. Simulating it needs no JAX."""

    hlo: str
    mesh: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        header = re.search(r"HloModule ([^\s,]+)", self.hlo)
        return header[1] if header else "program"

    def __repr__(self) -> str:
        return f"<tpusim.Program {self.name}, mesh {self.mesh}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the HLO, gzipped if the name ends in .gz."""
        import gzip

        path, text = os.fspath(path), self.hlo.encode()
        replace_file(path, gzip.compress(text, mtime=0) if path.endswith(".gz") else text)


def is_jax_object(program: object) -> bool:
    return not isinstance(program, (str, bytes, os.PathLike, Program))


def build_request(command: str, program: Program | str | bytes | os.PathLike[str]) -> _library.Request:
    """Treats a string as module text if it is multiline or starts with HloModule, else as a path or model."""
    if isinstance(program, Program):
        return _library.Request(command, program.name, program.hlo.encode())
    if isinstance(program, bytes):
        return _library.Request(command, "<bytes>", program)
    if isinstance(program, str) and ("\n" in program or program.startswith("HloModule ")):
        return _library.Request(command, "<text>", program.encode())
    return _library.Request(command, os.fspath(program))


def _read_content(request: _library.Request) -> bytes:
    import gzip
    import io
    import zlib

    try:
        data = request.data
        if data is None:
            with open(str(request.input), "rb") as file:
                data = file.read(MAX_INPUT_BYTES + 1)
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_INPUT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{request.input}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_INPUT_BYTES:
        raise InputError(f"{request.input}: larger than the limit of {MAX_INPUT_BYTES >> 30} GiB")
    return data


def _is_per_device(request: _library.Request) -> bool:
    """Partitioning such a module again would divide its shapes a second time."""
    try:
        program = json.loads(_library.execute(request))["program"]
    except InputError:  # StableHLO, or invalid input that XLA will diagnose
        return False
    return bool(program["stage"] != "unpartitioned" and program["partitions"] > 1)


def needs_capture(program: str | bytes | os.PathLike[str]) -> bool:
    """Whether `program` is StableHLO or unpartitioned HLO that `capture` can read."""
    request = build_request("inspect", program)
    if request.data is None and not os.path.isfile(str(request.input)):
        return False
    try:
        return bool(json.loads(_library.execute(request))["program"]["stage"] == "unpartitioned")
    except InputError as error:
        return isinstance(error, NeedsCaptureError)


def partition_program(
    source: bytes, name: str, parameter_values: Mapping[int, float] | None = None
) -> Program:
    from ._partition import partition

    return Program(*partition(source, name, parameter_values or {}))


def _capture_module(module: str | bytes | os.PathLike[str]) -> Program:
    request = build_request("inspect", module)
    content = _read_content(request)
    if _is_per_device(request._replace(data=content)):
        raise InputError(f"{request.input}: already one device's program, so run it as it is")
    return partition_program(content, str(request.input))


def _capture_jax(function: Any, args: Sequence[Any], on: str | None) -> Program:
    stages, function = import_jax().stages, _lowering.unwrap_nnx_stage(function)
    if isinstance(function, (stages.Traced, stages.Lowered, stages.Compiled)):
        if args:
            raise UsageError(f"a {type(function).__name__} takes no arguments: it has its shapes already")
    elif not callable(function):
        raise UsageError(f"a program is a function, HLO, a path or a model's name, not {type(function)}")
    parameter_values: dict[int, float] = {}
    if not isinstance(function, stages.Compiled):
        with contextlib.ExitStack() as stack, trace_for_slice(on):
            recorder = ArgumentRecorder(stack)
            lowered = _lowering.unwrap_nnx_stage(_lowering.lower(function, args))
        module = lowered.compiler_ir()
        if args:
            parameter_values = recorder.get_parameter_values(get_computation(lowered))
    else:
        for_tpu = function.runtime_executable().client.platform == "tpu"
        module = None if for_tpu else find_source_stablehlo(function)
        if module is None:
            return Program(function.as_text())
    return partition_program(
        _lowering.serialize_module(module), getattr(function, "__name__", "program"), parameter_values
    )


def capture(program: Any, /, *args: Any, on: str | None = None) -> Program:
    """Partitions a program once, to simulate it many times, to save it or to send it to other processes.

    `program` is a JAX function with its arguments (arrays or jax.ShapeDtypeStruct), a traced, lowered or
    compiled one, or StableHLO or unpartitioned HLO as text, bytes or a path. Libraries that choose their
    kernels by the device see one of the slice `on`; without it they see a CPU.
    """
    if is_jax_object(program):
        return _capture_jax(program, args, on)
    if args:
        raise UsageError("only a function takes arguments; give options by name, as in on='v5p-8'")
    return program if isinstance(program, Program) else _capture_module(program)
