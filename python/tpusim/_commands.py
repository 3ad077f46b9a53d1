"""The commands as functions: keyword arguments become options, and the report becomes a Result."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from . import _library
from ._errors import GateError, InputError, NeedsCaptureError
from ._library import Progress, Request
from ._program import Program, build_request, capture, is_jax_object, needs_capture
from ._result import Result

T = TypeVar("T")

_PLACEMENTS = ("mesh", "devices", "device_assignment")


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, (str, bytes))


def format_value(value: Any) -> str:
    if hasattr(value, "tolist"):  # an array of NumPy or JAX
        value = (value.astype(int) if value.dtype == bool and value.ndim else value).tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # so that 1e9 parses as an integer
    return ",".join(map(format_value, value)) if is_list(value) else str(value)


def format_options(command: str, options: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    for keyword, value in options.items():
        option = keyword.replace("_", "-")
        option_info = _library.get_options(command).get(option)
        if isinstance(value, bool) and option_info and option_info.argument == "on|off":
            value = "on" if value else "off"
        if value is None or value is False:
            continue
        if value is True:
            yield option, None
        elif isinstance(value, Mapping):
            yield from ((option, f"{key}={format_value(each)}") for key, each in value.items())
        elif option_info and option_info.repeats and is_list(value):
            yield from ((option, format_value(each)) for each in value)
        else:
            yield option, format_value(value)


def run(request: Request, options: Mapping[str, Any], progress: Progress | None = None) -> Result:
    request = request._replace(options=tuple(format_options(request.command, options)))
    result = Result(json.loads(_library.execute(request, "json", progress)))
    if "gate" in result and not result.gate["passed"] and request.command != "report":
        raise GateError(result.gate["reason"], result)
    return result


def is_placed(options: Mapping[str, Any]) -> bool:
    return any(options.get(option) is not None for option in _PLACEMENTS)


def can_retry_with_capture(error: InputError, program: Any) -> bool:
    import importlib.util

    has_jax = importlib.util.find_spec("jaxlib") is not None
    return isinstance(error, NeedsCaptureError) and has_jax and needs_capture(program)


def call_with_program(
    command: str,
    program: Any,
    args: Sequence[Any],
    options: Mapping[str, Any],
    action: Callable[[Request, Mapping[str, Any]], T],
) -> T:
    """Calls `action` on the per-device form of `program`, adding its mesh to `options`."""
    if not args and not is_jax_object(program) and not isinstance(program, Program):
        try:
            return action(build_request(command, program), options)
        except InputError as error:
            if not can_retry_with_capture(error, program):
                raise
    program = capture(program, *args, on=format_value(options.get("on", "")).split(",")[0])
    if program.mesh and not is_placed(options) and "mesh" in _library.get_options(command):
        options = {**options, "mesh": program.mesh}
    return action(build_request(command, program), options)


def _add_timeline_option(command: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Requests the timeline, which later rendering needs, unless `top` is set: a timeline overrides it."""
    needs_timeline = "timeline" in _library.get_options(command) and not options.get("top")
    return {"timeline": True, **options} if needs_timeline else options


def execute(command: str, input: str | os.PathLike[str] | None = None, /, **options: Any) -> Result:
    """Any command of the command line: `execute("systolic", array="128x128", gemm="512x512x512")`."""
    return run(Request(command, None if input is None else os.fspath(input)), options)


def simulate(program: Any, /, *args: Any, on: str, **options: Any) -> Result:
    """Times one execution of a program on the slice `on`, as `tpusim run` does.

    `program` is a JAX function with its arguments (arrays or jax.ShapeDtypeStruct), a traced, lowered or
    compiled one, a Program, HLO or StableHLO as text or bytes, a path, or the name of a model.
    """
    return call_with_program("run", program, args, _add_timeline_option("run", {"on": on, **options}), run)


def compare(program: Any, /, *args: Any, on: str | Sequence[str], **options: Any) -> Result:
    """Times one program on several slices."""
    return call_with_program("compare", program, args, {"on": on, **options}, run)


def inspect(program: Any, /, *args: Any, **options: Any) -> Result:
    """Counts what is in a program, without timing it."""
    return call_with_program("inspect", program, args, options, run)


def gemm(m: int, n: int, k: int, /, *, on: str, **options: Any) -> Result:
    """Times the product of an m x k and a k x n matrix on one device."""
    return execute("gemm", f"{m}x{n}x{k}", **_add_timeline_option("gemm", {"on": on, **options}))


def collective(kind: str, /, *, bytes: int | str, on: str, **options: Any) -> Result:
    """Times a collective such as "all-reduce", where `bytes` is each device's operand: 2**30 or "1GiB"."""
    return execute(
        "collective", kind, **_add_timeline_option("collective", {"bytes": bytes, "on": on, **options})
    )


def plan(
    model: str, /, *, on: str | Sequence[str] | None = None, progress: Progress | None = None, **options: Any
) -> Result:
    """Ranks the ways to shard a model over a slice; or, given `request_rate`, the ways to serve that load."""
    return run(Request("plan", os.fspath(model)), {"on": on, **options}, progress)


def serve(model: str, /, *, on: str, progress: Progress | None = None, **options: Any) -> Result:
    """Serves a language model under a load, such as `request_rate=5, goodput=["ttft:500", "tpot:50"]`."""
    return run(
        Request("serve", os.fspath(model)), _add_timeline_option("serve", {"on": on, **options}), progress
    )
