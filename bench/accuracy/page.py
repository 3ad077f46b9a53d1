"""Writes docs/accuracy.md."""

import textwrap
from collections.abc import Mapping, Sequence

from accuracy import plot
from accuracy.cases import GENERATIONS, ROOT, Prediction, Suite, compute_percentiles

INTRODUCTION = """# Accuracy

How far tpusim's predictions are from times measured on real TPUs. `make accuracy` writes this page from the
tables in [`bench/measurements`](../bench/measurements/README.md), which credits each source. An error is
|predicted / measured - 1|, given as median / 90th percentile.

![Predicted against measured time](accuracy.svg)

Some constants in `configs/` were fitted to these same measurements, so trust the last column. There each
family of programs is predicted with constants that were fitted without it; the plot shows those
predictions. The mechanisms were chosen with every case in view, which no cross-validation undoes.
"""

INSTRUCTIONS = """## Checking and fitting

| Command | What it does |
|---|---|
| `tpusim validate PROFILE` | predicted against measured for [a profile of your own](chip.md#validate) |
| `make accuracy` | writes this page, its plot and `bench/accuracy/published.csv` |
| `make accuracy-check` | fails if a median or a 90th percentile is worse than the published one |
| `python3 bench/score.py SUITE --worst 20` | lists the largest misses |
| `python3 bench/fit.py [SUITE] [--on GENERATION] [--write]` | fits, also without each family |

Each module in `bench/accuracy/suites` turns a table into commands, and names the constants that are fitted
to it, with a plausible range for each. The fit minimises a robust loss of log(predicted / measured), with a
weak pull to the middle of each range. `--write` stores the values in `configs/`, marked as fitted; run
`make` after it, and fit `layers` first, since the other suites build on it. The fit without a family is
solved on the model linearized at the full optimum, and stored in `bench/accuracy/held_out_constants.csv`.
All need NumPy.
"""


def format_errors(predictions: Sequence[Prediction]) -> str:
    median, p90 = compute_percentiles([prediction.error for prediction in predictions])
    return f"{median:.1%} / {p90:.1%}" if len(predictions) > 1 else f"{median:.1%}"


def format_section(suite: Suite, fitted: Sequence[Prediction], held_out: Sequence[Prediction]) -> str:
    lines = [
        f"## {suite.title}\n",
        textwrap.fill(suite.method, 130, break_on_hyphens=False) + "\n",
        "| Work | Generations | Cases | Error | Held out |",
        "|---|---|--:|--:|--:|",
    ]
    for kind in sorted({prediction.case.kind for prediction in fitted}):
        fitted_rows, held_out_rows = (
            [prediction for prediction in found if prediction.case.kind == kind]
            for found in (fitted, held_out)
        )
        generations = ", ".join(
            name
            for name in GENERATIONS
            if any(prediction.case.generation == name for prediction in fitted_rows)
        )
        lines.append(
            f"| {kind} | {generations} | {len(fitted_rows)} | "
            f"{format_errors(fitted_rows)} | {format_errors(held_out_rows)} |"
        )
    return "\n".join(lines) + "\n"


def write_page(
    suites: Mapping[str, Suite],
    predictions: Mapping[str, Sequence[Prediction]],
    held_out: Mapping[str, Sequence[Prediction]],
) -> None:
    gaps = [gap for suite in suites.values() for gap in suite.not_validated]
    parts = [
        INTRODUCTION,
        *(format_section(suite, predictions[name], held_out[name]) for name, suite in suites.items()),
        "## What is not validated\n\nAny pair of work and generation without a row above, and:\n",
        "".join(textwrap.fill(f"- {gap}", 110, subsequent_indent="  ") + "\n" for gap in gaps),
        INSTRUCTIONS,
    ]
    (ROOT / "docs" / "accuracy.md").write_text("\n".join(parts), encoding="utf-8")
    panels = {
        suites[name].title: found for name, found in held_out.items() if found and suites[name].is_timed
    }
    (ROOT / "docs" / "accuracy.svg").write_text(plot.draw_plot(panels), encoding="utf-8")
