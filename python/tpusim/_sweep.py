"""Runs a sweep in this process, or splits it into shards for an executor."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from ._commands import call_with_program, format_value, is_list, run
from ._errors import InputError, UsageError
from ._library import Progress, Request
from ._result import Result

Grid = dict[str, list[str]]

_OUTPUTS = ("csv", "html")
_LIST_SEPARATORS = {"mesh": "x", "keep": "+", "offload": "+"}  # list separator in a row, by option
_COORDINATE_OPTIONS = ("dead-chip", "dead-link", "dead-switch", "slow-chip", "slow-link")


class Executor(Protocol):
    """A dask.distributed.Client, or an executor of concurrent.futures."""

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Any: ...


def _parse_values(name: str, values: Any) -> list[str]:
    if not is_list(values):
        text = format_value(values)
        if ";" not in text and name.replace("_", "-") in _COORDINATE_OPTIONS:
            return [text]
        return text.removesuffix(";").split(";") if ";" in text else text.split(",")
    return [format_value(value).replace(",", _LIST_SEPARATORS.get(name, ",")) or "none" for value in values]


def _format_grid(grid: Grid) -> dict[str, str]:
    """The values of --vary. Semicolons keep a value's own commas from being read as separators."""
    return {name: ";".join(values) + ";" for name, values in grid.items()}


def _count_points(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def _split_grid(grid: Grid, tasks: int) -> list[Grid]:
    """Splits `grid` into at most `tasks` grids that preserve the row-major order of its points."""
    if tasks <= 1 or not grid:
        return [grid]
    (name, values), *others = grid.items()
    step = math.ceil(len(values) / tasks)
    inner = _split_grid(dict(others), tasks // len(values))
    return [
        {name: values[start : start + step], **rest}
        for start in range(0, len(values), step)
        for rest in inner
    ]


def _merge_shards(shards: Sequence[Result]) -> Result:
    # A shard whose points all failed has no metric columns.
    blank = dict.fromkeys(max((shard.rows[0] for shard in shards), key=len))
    rows = [blank | row for shard in shards for row in shard.rows]
    joined = json.dumps({**shards[0], "rows": rows})
    # The Pareto front must be recomputed across shards. Ranking also derives the sweep's warnings from the
    # rows.
    return run(Request("report", "the sweep", joined.encode()), {"rank": True})


def _distribute_sweep(
    request: Request, options: Mapping[str, Any], executor: Executor, tasks: int, progress: Progress | None
) -> Result:
    if request.data is None and os.path.isfile(str(request.input)):  # workers need not share our files
        with open(str(request.input), "rb") as file:
            request = request._replace(data=file.read())
    grid = options["vary"]
    shared = {name: value for name, value in options.items() if name not in _OUTPUTS}
    shared["allow_all_failed"] = True
    # The executor decides how many cores work at once.
    futures = [
        executor.submit(run, request, {"threads": 1, **shared, "vary": _format_grid(each)})
        for each in _split_grid(grid, tasks)
    ]
    shards, done = [], 0
    try:
        for future in futures:
            shards.append(future.result())
            done += len(shards[-1].rows)
            if progress:
                progress(done, _count_points(grid))
    finally:
        for future in futures[len(shards) :]:
            future.cancel()
    result = _merge_shards(shards)
    if all(row["error"] for row in result.rows) and not options.get("allow_all_failed"):
        raise InputError(f"every point failed; the first: {result.rows[0]['error']}")
    for format in _OUTPUTS:
        if options.get(format):
            result.save(options[format], format)
    return result


def sweep(
    program: Any,
    /,
    *args: Any,
    vary: Mapping[str, Iterable[Any]],
    executor: Executor | None = None,
    tasks: int = 64,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Times a program at every combination of `vary`, such as {"on": [...], "hbm.bandwidth": ["1x", "2x"]}.

    With an `executor`, the grid goes to it as about `tasks` tasks, and the result is the same.
    `progress(done, total)` is called periodically. Ctrl-C, or an exception in `progress`, stops the sweep.
    """
    if not isinstance(vary, Mapping):
        raise UsageError("vary maps names to lists of values, as in vary={'hbm.bandwidth': ['1x', '2x']}")
    grid = {name: _parse_values(name, values) for name, values in vary.items()}

    def action(request: Request, options: Mapping[str, Any]) -> Result:
        if executor is None:
            return run(request, {**options, "vary": _format_grid(grid)}, progress)
        return _distribute_sweep(request, options, executor, tasks, progress)

    return call_with_program("sweep", program, args, {**options, "vary": grid}, action)
