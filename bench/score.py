#!/usr/bin/env python3
"""Prints tpusim's error on measured times, checks it against the published figures, or publishes it."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from accuracy import error_stats, held_out, page, ranges
from accuracy.cases import SHARED, Prediction, find_suites, predict_cases
from accuracy.error_stats import ErrorStats, Key

# How much worse than published a median and a 90th percentile may get, in points.
TOLERANCE = (0.005, 0.015)


def find_regressions(current: Mapping[Key, ErrorStats], published: Mapping[Key, ErrorStats]) -> list[str]:
    found = []
    for key, stats in current.items():
        before = published.get(key)
        if before is None:
            found.append(f"{', '.join(key)}: not published")
        elif stats.median > before.median + TOLERANCE[0] or stats.p90 > before.p90 + TOLERANCE[1]:
            was = f"{before.median:.1%} and {before.p90:.1%}"
            found.append(f"{', '.join(key)}: {stats.median:.1%} and {stats.p90:.1%}, published as {was}")
    return found


def print_worst(predictions: Sequence[Prediction], count: int) -> None:
    for prediction in sorted(predictions, key=lambda prediction: -prediction.error)[:count]:
        predicted, measured = prediction.totals
        description = f"{prediction.case.generation} {prediction.case.kind}, {prediction.case.description}"
        print(f"  {prediction.error:6.1%}  {description}: {predicted:.4g} s, measured {measured:.4g} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="modules of bench/accuracy/suites")
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="list each suite's largest misses")
    parser.add_argument("--check", action="store_true", help="fail if worse than the published figures")
    parser.add_argument("--publish", action="store_true", help="write docs/accuracy.md")
    options = parser.parse_args()
    if options.publish and options.suites:
        parser.error("--publish takes every suite")
    if options.publish and not SHARED.is_dir():
        parser.error(f"--publish needs the reference data, and TPUSIM_SHARED={SHARED} is not a directory")

    suites = find_suites(options.suites)
    predictions: dict[str, list[Prediction]] = {}
    current: dict[Key, ErrorStats] = {}
    for name, suite in suites.items():
        predictions[name] = predict_cases(list(suite.cases()))
        for key, stats in error_stats.compute_error_stats(name, predictions[name]).items():
            current[key] = stats
            errors = f"median {stats.median:6.1%}  p90 {stats.p90:6.1%}"
            print(f"{name:17}{key[1]:46}{key[2]:6}{stats.cases:5} cases  {errors}")
        print_worst(predictions[name], options.worst)

    published = error_stats.load_stats(error_stats.PUBLISHED)
    if options.publish:
        error_stats.save_stats(error_stats.PUBLISHED, current)
        held_out_predictions = {name: held_out.predict_held_out(found) for name, found in predictions.items()}
        page.write_page(suites, predictions, held_out_predictions)
        timed = {name: found for name, found in held_out_predictions.items() if suites[name].is_timed}
        ranges.publish_ranges(
            ranges.collect_samples(timed), {name: suite.title for name, suite in suites.items()}
        )
    elif options.check and (worse := find_regressions(current, published)):
        print("Accuracy has regressed. If that is meant, run `make accuracy`.", *worse, sep="\n  ")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
