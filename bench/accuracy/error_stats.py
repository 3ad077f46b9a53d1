"""The recorded errors: one row for each suite, kind of work and generation."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from accuracy.cases import ROOT, Prediction, compute_percentiles, group_by_row

PUBLISHED = ROOT / "bench" / "accuracy" / "published.csv"

Key = tuple[str, str, str]


class ErrorStats(NamedTuple):
    cases: int
    median: float
    p90: float


def compute_error_stats(suite: str, predictions: Iterable[Prediction]) -> dict[Key, ErrorStats]:
    return {
        (suite, kind, generation): ErrorStats(
            len(row), *compute_percentiles([prediction.error for prediction in row])
        )
        for (kind, generation), row in group_by_row(predictions).items()
    }


def load_stats(path: Path) -> dict[Key, ErrorStats]:
    if not path.exists():
        return {}
    with open(path, newline="") as file:
        rows = list(csv.reader(file))[1:]
    return {(row[0], row[1], row[2]): ErrorStats(int(row[3]), float(row[4]), float(row[5])) for row in rows}


def save_stats(path: Path, error_stats: Mapping[Key, ErrorStats]) -> None:
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["suite", "work", "generation", *ErrorStats._fields])
        for key, stats in sorted(error_stats.items()):
            writer.writerow([*key, stats.cases, f"{stats.median:.4f}", f"{stats.p90:.4f}"])
