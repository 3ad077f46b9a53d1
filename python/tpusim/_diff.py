"""`tpusim diff`, where either side is a result, a file, a model or a JAX function."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ._commands import can_retry_with_capture, format_options, format_value, is_placed, run
from ._errors import InputError, UsageError
from ._library import Request
from ._program import Program, build_request, capture, is_jax_object
from ._result import Result


class _Side:
    def __init__(
        self, program: Any, side_options: Mapping[str, Any] | None, shared_options: Mapping[str, Any]
    ) -> None:
        self.program = program
        self.side_options = dict(side_options or {})
        self.shared_options = shared_options

    def is_function(self) -> bool:
        return not isinstance(self.program, Result) and is_jax_object(self.program)

    def capture(self, args: tuple[Any, ...], other: _Side) -> None:
        """Captures the program for its `on` option, which defaults to the slice of `other`'s saved result."""
        on = self.side_options.get("on") or self.shared_options.get("on")
        if not on and isinstance(other.program, Result):
            on = other.program.get("slice", {}).get("name")
        self.program = capture(self.program, *args, on=format_value(on or ""))

    def to_request(self) -> Request:
        if isinstance(self.program, Result):
            name = str(self.program.get("name", "result"))
            return Request("diff", name, json.dumps(dict(self.program)).encode())
        return build_request("diff", self.program)

    def format_settings(self) -> list[str]:
        """Returns the values of --a or --b, including the mesh that this side was partitioned over."""
        side_options = self.side_options
        if (
            isinstance(self.program, Program)
            and self.program.mesh
            and not is_placed({**self.shared_options, **side_options})
        ):
            side_options = {**side_options, "mesh": self.program.mesh}
        return [
            name if value is None else f"{name}={value}"
            for name, value in format_options("diff", side_options)
        ]


def _run_diff(a: _Side, b: _Side, options: Mapping[str, Any]) -> Result:
    request = a.to_request()._replace(second=b.to_request())
    return run(request, {**options, "a": a.format_settings(), "b": b.format_settings()})


def diff(
    before: Any,
    after: Any,
    /,
    *args: Any,
    a: Mapping[str, Any] | None = None,
    b: Mapping[str, Any] | None = None,
    **options: Any,
) -> Result:
    """Reports what changed from `before` (A) to `after` (B), as `tpusim diff` does.

    Each is a Result, the path of a saved one, or anything that `simulate` takes; functions are given `args`.
    `a` and `b` hold options for one side alone. With `fail_above="5%"`, a slower B raises GateError;
    `fail_memory_above` does the same for the growth of peak HBM.
    """
    sides = {"A": _Side(before, a, options), "B": _Side(after, b, options)}
    others = {"A": sides["B"], "B": sides["A"]}
    if args and not any(side.is_function() for side in sides.values()):
        raise UsageError("only a function takes arguments; give options by name, as in on='v5p-8'")
    for side_name, side in sides.items():
        if side.is_function():
            side.capture(args, others[side_name])
    try:
        return _run_diff(sides["A"], sides["B"], options)
    except InputError as error:
        uncaptured = [
            side_name
            for side_name, side in sides.items()
            if not isinstance(side.program, (Program, Result)) and can_retry_with_capture(error, side.program)
        ]
        if not uncaptured:
            raise
    for side_name in uncaptured:
        sides[side_name].capture((), others[side_name])
    return _run_diff(sides["A"], sides["B"], options)
