"""The data types of a suite, and functions that run and score its cases."""

import csv
import importlib
import json
import os
import pkgutil
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from tpusim._library import Request, execute

ROOT = Path(__file__).resolve().parents[2]
# Third-party reference data, which is not distributed. Cases that need it are skipped if it is absent.
SHARED = Path(os.environ.get("TPUSIM_SHARED", ROOT.parent / "shared"))
PROFILES = SHARED / "profiles"
GENERATIONS = ("v2", "v3", "v4", "v5e", "v5p", "v6e", "tpu7x")
ENGINES = ("vllm", "sglang")  # a key such as vllm.host-time is in that engine's file, for every generation
ONE_CHIP = {generation: f"{generation}:1x1" for generation in ("v2", "v3", "v5e", "v6e")} | {
    generation: f"{generation}:1x1x1" for generation in ("v4", "v5p", "tpu7x")
}


@dataclass(frozen=True)
class Case:
    """One measurement, and the command that predicts it."""

    generation: str
    kind: str  # workload kind; with the generation, a row of the published table
    description: str
    command: Sequence[str]  # without "tpusim"; an input of "-" is `hlo`
    measured_s: float | None  # None for `validate`, whose report has the measured times
    hlo: str | None = None
    family: str = ""  # cases that cross-validation holds out together; by default each is its own
    fitted: bool = True  # False excludes an unreliable or held-out measurement from every fit
    is_reliable: bool = True  # False if the measurement is not of this exact program; it gives no range
    weight: float = 1  # in a fit; above 1 for a measurement that is less noisy than most
    by_op: bool = False  # for `validate`: score the ops and not the step
    key: str = "step_time_s"  # the predicted time in the report, as keys joined by dots
    op_times_s: Mapping[str, float] | None = None  # if set, these measured ops are scored, by name
    relative_to: "Case | None" = None  # if set, the ratio to this case is scored

    def get_family(self) -> str:
        return self.family or self.description


@dataclass(frozen=True)
class Fit:
    """Constants of some generations that are fitted together."""

    generations: Sequence[str]
    constants: Mapping[
        str, tuple[float, float]
    ]  # each key's plausible range, in base units; one value for all
    fitted_to: str  # for the configuration file: "matmuls and layers"
    suites: Sequence[str] = ()  # whose cases are used; by default the suite that lists the fit
    extrapolated_to: Sequence[str] = ()  # unmeasured generations, which get `constants` as estimates
    per_generation: Mapping[str, tuple[float, float]] = field(
        default_factory=dict
    )  # one value per generation
    generation_specific: Mapping[str, Mapping[str, tuple[float, float]]] = field(
        default_factory=dict
    )  # specific to one generation


@dataclass(frozen=True)
class Suite:
    title: str
    method: str  # a paragraph for the page: what was measured, and how it is predicted
    cases: Callable[[], Iterable[Case]]
    fits: Sequence[Fit] = ()
    not_validated: Sequence[str] = ()
    is_timed: bool = True  # False if its metrics are not times, which excludes them from the plot
    order: int = 50  # page and fitting order; dependencies come first


class Prediction(NamedTuple):
    case: Case
    points: list[tuple[float, float]]  # predicted and measured: one pair, or one for each op
    work_fractions: Mapping[str, float] | None = (
        None  # fraction of each kind of work, if a whole step is predicted
    )
    op_times_s: Mapping[str, float] | None = None  # typical op time of each kind of work

    @property
    def totals(self) -> tuple[float, float]:
        return sum(point[0] for point in self.points), sum(point[1] for point in self.points)

    @property
    def error(self) -> float:
        return sum(abs(predicted - measured) for predicted, measured in self.points) / self.totals[1]


def find_suites(names: Sequence[str] = ()) -> dict[str, Suite]:
    known = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]
    if unknown := sorted(set(names) - set(known)):
        raise SystemExit(f"no suite named {unknown[0]}; there are {', '.join(known)}")
    suites = {name: importlib.import_module(f"accuracy.suites.{name}").SUITE for name in names or known}
    return dict(sorted(suites.items(), key=lambda item: item[1].order))


def get_generation(slice_name: str) -> str:
    return next(
        one for one in reversed(GENERATIONS) if slice_name.replace("v5litepod", "v5e").startswith(one)
    )


def read_table(name: str) -> list[dict[str, str]]:
    with open(ROOT / "bench" / "measurements" / name, newline="") as file:
        return list(csv.DictReader(file))


def run_tpusim(command: Sequence[str], hlo: str | None = None, format: str = "json") -> str:
    """Runs a command line in this process, which is several times faster than a subprocess."""
    source: str | None = None
    options: list[tuple[str, str | None]] = []
    for word in command[1:]:
        if word.startswith("--"):
            options.append((word[2:], None))
        elif options and options[-1][1] is None:
            options[-1] = (options[-1][0], word)
        else:
            source = word
    return execute(Request(command[0], source, hlo.encode() if hlo else None, options), format).decode()


def get_by_path(report: Any, path: str) -> Any:
    for key in path.split("."):
        report = report[int(key) if key.isdigit() else key]
    return report


def read_shared_cases(suite: str) -> list[dict[str, Any]]:
    """Returns the rows of a reference data listing, or an empty list if it is absent."""
    listing = SHARED / "cases" / f"{suite}.jsonl"
    return [json.loads(line) for line in listing.read_text().splitlines()] if listing.exists() else []


def build_command(row: Mapping[str, Any]) -> list[str]:
    source = str(SHARED / row["file"]) if "file" in row else row.get("input", "-")
    return [row.get("command", "run"), source, *row["args"]]


def create_case(
    row: Mapping[str, Any], kind: str, family: str = "", fitted: bool = True, is_reliable: bool = True
) -> Case:
    """Convert a row of `read_shared_cases`. `family` defaults to the row's group."""
    return Case(
        generation=get_generation(row["args"][1]),
        kind=kind,
        description=row["id"],
        command=build_command(row),
        measured_s=row.get("measured_s", row.get("measured")),
        hlo=row.get("hlo"),
        family=family or row["group"],
        fitted=fitted and is_reliable,
        is_reliable=is_reliable,
        key=row.get("key", "step_time_s"),
        op_times_s=row.get("ops"),
    )


def build_override_flags(case: Case, key: str, value: float) -> list[str]:
    """Returns --set for a chip's key, or a serving engine's flag if `case` uses that engine."""
    section, name = key.split(".")
    if section not in ENGINES:
        return ["--set", f"{key}={value!r}"]
    return [f"--{name}", repr(value)] if section in case.command else []


def predict(case: Case, settings: Mapping[str, float] | None = None) -> Prediction:
    """Runs `case`. Its own --set options come last, so they override `settings`."""
    overrides = [
        word for key, value in (settings or {}).items() for word in build_override_flags(case, key, value)
    ]
    command = [case.command[0], *overrides, *case.command[1:]]
    report: Any = json.loads(run_tpusim(command, case.hlo))
    if case.op_times_s:
        predicted = {op["name"]: op["time_s"] for op in report["ops"]}
        return Prediction(
            case, [(predicted.get(name, 0.0), time_s) for name, time_s in case.op_times_s.items()]
        )
    if case.by_op:
        ops = sorted((op for op in report["ops"] if op["category"] != "custom-call"), key=itemgetter("name"))
        return Prediction(case, [(op["predicted_total_s"], op["measured_total_s"]) for op in ops])
    measured = case.measured_s or report["measured_step_time_s"]
    work_fractions = report.get("work_shares") if case.key == "step_time_s" else None
    value = get_by_path(report, case.key)
    if case.command[0] == "serve" and case.fitted:
        return Prediction(case, [(value, measured)], {"serving": 1.0}, {"serving": value})
    if case.relative_to:
        base = predict(case.relative_to, settings).totals
        return Prediction(case, [(value / base[0], measured / base[1])])
    return Prediction(case, [(value, measured)], work_fractions, report.get("work_op_times_s"))


def predict_cases(cases: Sequence[Case], settings: Sequence[Mapping[str, float]] = ()) -> list[Prediction]:
    """Predict on every core, with one mapping of `settings` for each case. The library releases the GIL."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(predict, cases, settings or [{}] * len(cases)))


def compute_percentiles(errors: Sequence[float]) -> tuple[float, float]:
    """Returns the median and the 90th percentile of `errors`."""
    return statistics.median(errors), sorted(errors)[min(len(errors) - 1, int(0.9 * len(errors)))]


def group_by_row(predictions: Iterable[Prediction]) -> dict[tuple[str, str], list[Prediction]]:
    """Groups by kind of work and generation."""
    rows: dict[tuple[str, str], list[Prediction]] = {}
    for prediction in predictions:
        rows.setdefault((prediction.case.kind, prediction.case.generation), []).append(prediction)
    return dict(sorted(rows.items(), key=lambda row: (row[0][0], GENERATIONS.index(row[0][1]))))
