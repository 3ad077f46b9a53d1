"""A command's JSON report. The C library renders every other format from it."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _library
from ._errors import UsageError

if TYPE_CHECKING:
    import pandas

_FORMAT_BY_SUFFIX = {
    ".xplane.pb": "xplane",
    ".trace.json": "trace",
    ".json": "json",
    ".html": "html",
    ".csv": "csv",
    ".txt": "text",
}
_MAIN_TABLES = {  # by command; the first that has rows
    "run": ("ops",),
    "gemm": ("ops",),
    "diff": ("ops",),
    "validate": ("ops",),
    "collective": ("collective.rows",),
    "compare": ("results",),
    "sweep": ("rows",),
    "plan": ("rows",),
    "serve": ("history",),
    "systolic": ("layers",),
    "inspect": ("opcodes",),
    "list": ("slices", "generations"),
    "show": ("config",),
}


class Result(Mapping[str, Any]):
    """The keys of docs/json.md, as items or as attributes: `result["slice"]["chips"]`, `result.summary`."""

    def __init__(self, report: Mapping[str, Any]) -> None:
        self._report = dict(report)

    def __getitem__(self, key: str) -> Any:
        return self._report[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._report)

    def __len__(self) -> int:
        return len(self._report)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        if key not in self._report:
            raise AttributeError(f"a result of {self['command']} has no '{key}'; it has {', '.join(self)}")
        return self._report[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __reduce__(self) -> tuple[type[Result], tuple[dict[str, Any]]]:
        return Result, (self._report,)

    def __str__(self) -> str:
        return self.render("text").decode(errors="replace").rstrip("\n")

    def __repr__(self) -> str:
        qualifier = "at least " if self.get("step_time_is_lower_bound") else ""
        step_time = f": {qualifier}{self['step_time_s']:.4g} s" if "step_time_s" in self else ""
        return f"<tpusim.Result of {self['command']}{step_time}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str | None:
        if "html" not in _library.get_options(self["command"]):
            return None
        # The iframe isolates the page's styles and scripts from the notebook's.
        page = html.escape(self.render("html").decode()).encode("ascii", "xmlcharrefreplace").decode()
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        sandbox = "allow-scripts allow-downloads"
        return f'<iframe title="tpusim" sandbox="{sandbox}" style="{style}" srcdoc="{page}"></iframe>'

    def render(self, format: str) -> bytes:
        """The result as "text", "json", "csv", "html", "trace" (Perfetto) or "xplane" (XProf)."""
        saved = json.dumps(self._report).encode()
        return _library.execute(_library.Request("report", "result", saved), format)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Writes the result atomically. `format` defaults to the one that the suffix of `path` implies."""
        path = os.fspath(path)
        suffixes = (suffix for suffix in _FORMAT_BY_SUFFIX if path.lower().endswith(suffix))
        format = format or _FORMAT_BY_SUFFIX.get(next(suffixes, ""))
        if not format:
            raise UsageError(f"{path}: give a format, or end the name with {', '.join(_FORMAT_BY_SUFFIX)}")
        replace_file(path, self.render(format))

    def _get_by_path(self, path: str) -> Any:
        value: Any = self._report
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def to_pandas(self, table: str | None = None) -> pandas.DataFrame:
        """A list in the result, by its dotted path. The default is the ops of a run, or a study's rows."""
        import pandas

        paths = (table,) if table else _MAIN_TABLES.get(self["command"], ("rows",))
        table = next((path for path in paths if self._get_by_path(path)), paths[0])
        rows = self._get_by_path(table)
        if not isinstance(rows, (dict, list)):
            raise UsageError(f"a result of {self['command']} has no table '{table}'")
        flat = isinstance(rows, dict) or all(isinstance(row, dict) for row in rows)
        return pandas.json_normalize(rows) if flat else pandas.DataFrame(rows)


def load(path: str | os.PathLike[str]) -> Result:
    """Reads a result that `Result.save` or `tpusim ... --json` wrote."""
    return Result(json.loads(_library.execute(_library.Request("report", os.fspath(path)))))


def replace_file(path: str, content: bytes) -> None:
    """Writes `content` to `path` atomically."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe cannot be replaced
        with open(path, "wb") as file:
            file.write(content)
        return
    target = os.path.realpath(path)
    temporary_path = f"{target}.{os.urandom(4).hex()}.part"
    try:
        with open(temporary_path, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if os.path.exists(target):
            os.chmod(temporary_path, os.stat(target).st_mode)
        os.replace(temporary_path, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if os.path.exists(temporary_path):
            os.remove(temporary_path)
