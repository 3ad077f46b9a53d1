"""Fits configs/ranges.csv: how far below and above its prediction each kind of work has been measured.

The residuals are those of held-out predictions, and the published coverage holds out the range as well.
"""

import csv
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accuracy.cases import ROOT, Prediction

Vector = NDArray[np.float64]

TABLE = ROOT / "configs" / "ranges.csv"
TAIL_FRACTION = 0.05  # of the measurements, beyond each end of a range
MIN_TOTAL_FRACTION = 3.0  # the sum of a kind's shares over all cases; a kind with less gets no row
DEFAULT_UNCERTAINTY = 0.7  # an estimate for a kind without a row: a factor of two
CANDIDATE_UNCERTAINTIES = 0.03 * 1.1 ** np.arange(42)
MIN_FRACTION = 0.02  # of a step; a kind with less is ignored in that case


class Sample(NamedTuple):
    suite: str
    family: str
    work_fractions: Mapping[str, float]
    op_times_s: Mapping[str, float]
    error: float  # the logarithm of measured over predicted


def collect_samples(predictions: Mapping[str, Sequence[Prediction]]) -> list[Sample]:
    return [
        Sample(
            suite,
            prediction.case.get_family(),
            prediction.work_fractions,
            prediction.op_times_s or {},
            math.log(prediction.totals[1] / prediction.totals[0]),
        )
        for suite, listed in predictions.items()
        for prediction in listed
        if prediction.work_fractions and prediction.case.is_reliable
    ]


class Regression:
    """Quantile regression of the error on the kinds' shares, by coordinate descent."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.kinds = sorted({kind for sample in samples for kind in sample.work_fractions})
        self.work_fractions = np.array(
            [[sample.work_fractions.get(kind, 0.0) for kind in self.kinds] for sample in samples]
        )
        self.errors = np.array([sample.error for sample in samples])
        self.families = np.array([sample.family for sample in samples])
        # Errors within a family are correlated, so each case is weighted by 1 / sqrt(family size).
        sizes = Counter(sample.family for sample in samples)
        self.weights = np.array([sizes[sample.family] ** -0.5 for sample in samples])

    def compute_half_widths(self, uncertainties: Vector) -> Vector:
        return np.array(np.sqrt(self.work_fractions**2 @ uncertainties**2))

    def find_measured_kinds(self, weights: Vector) -> NDArray[np.bool_]:
        return np.array((weights > 0) @ self.work_fractions >= MIN_TOTAL_FRACTION)

    def fit_end(self, sign: int, weights: Vector) -> Vector:
        """Return each kind's uncertainty below (`sign` -1) or above (+1) the prediction."""
        is_measured = self.find_measured_kinds(weights)
        uncertainties = np.where(is_measured, 0.2, DEFAULT_UNCERTAINTY)
        for kind in 2 * [*np.flatnonzero(is_measured)]:
            rows = self.work_fractions[:, kind] > MIN_FRACTION
            uncertainties[kind] = 0
            others = self.work_fractions[rows] ** 2 @ uncertainties**2
            own = np.outer(CANDIDATE_UNCERTAINTIES, self.work_fractions[rows, kind]) ** 2
            excess = sign * self.errors[rows] - np.sqrt(others + own)
            losses = np.maximum(excess * (1 - TAIL_FRACTION), -excess * TAIL_FRACTION) @ weights[rows]
            uncertainties[kind] = CANDIDATE_UNCERTAINTIES[np.argmin(losses)]
        return uncertainties

    def cross_validate(self) -> tuple[Vector, Vector]:
        """Return the ends of each sample's range, from a table fitted without its family."""
        low, high = np.zeros(len(self.errors)), np.zeros(len(self.errors))
        for family in np.unique(self.families):
            rows = self.families == family
            low[rows] = -self.compute_half_widths(self.fit_end(-1, self.weights * ~rows))[rows]
            high[rows] = self.compute_half_widths(self.fit_end(1, self.weights * ~rows))[rows]
        return low, high


def format_measured_sizes(samples: Sequence[Sample], kind: str) -> tuple[str, str]:
    """The shortest and the longest typical op of `kind`, among the cases where it has over `MIN_FRACTION`."""
    times = [
        sample.op_times_s[kind] for sample in samples if sample.work_fractions.get(kind, 0) > MIN_FRACTION
    ]
    return f"{min(times):.2g}", f"{max(times):.2g}"


def write_table(samples: Sequence[Sample], regression: Regression) -> None:
    below, above = (regression.fit_end(sign, regression.weights) for sign in (-1, 1))
    with open(TABLE, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("work", "below", "above", "shortest_s", "longest_s"))
        for index in np.flatnonzero(regression.find_measured_kinds(regression.weights)):
            kind = regression.kinds[index]
            writer.writerow(
                (kind, f"{below[index]:.3f}", f"{above[index]:.3f}", *format_measured_sizes(samples, kind))
            )
        writer.writerow(("anything else", DEFAULT_UNCERTAINTY, DEFAULT_UNCERTAINTY, 0, "inf"))


def publish_ranges(samples: Sequence[Sample], titles: Mapping[str, str]) -> None:
    """Write the table, and its cross-validation into docs/ranges.md."""
    regression = Regression(samples)
    write_table(samples, regression)
    low, high = regression.cross_validate()
    is_inside, widths = (low <= regression.errors) & (regression.errors <= high), np.exp(high - low)
    suites = np.array([sample.suite for sample in samples])
    groups = {title: suites == name for name, title in titles.items()} | {"All": suites != ""}
    lines = [
        f"| {title} | {rows.sum()} | {is_inside[rows].mean():.0%} | {np.median(widths[rows]):.2f} |\n"
        for title, rows in groups.items()
        if rows.any()
    ]
    page = ROOT / "docs" / "ranges.md"
    heading = "| Measurements | Cases | Inside | Median width |\n|---|---|---|---|\n"
    page.write_text(page.read_text().partition(heading)[0] + heading + "".join(lines))
