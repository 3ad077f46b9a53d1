"""Leave-one-family-out constants, which give held-out predictions."""

import csv
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from accuracy.cases import ROOT, Case, Prediction, predict_cases

TABLE = ROOT / "bench" / "accuracy" / "held_out_constants.csv"


class Constant(NamedTuple):
    fit: str  # the suite that lists the fit, and the fit's index in it
    family: str
    generations: str  # separated by spaces
    key: str
    value: str


def load_constants() -> list[Constant]:
    with open(TABLE, newline="") as file:
        return [Constant(**row) for row in csv.DictReader(file)]


def replace_constants(fit: str, constants: Iterable[Constant]) -> None:
    rows = sorted([*(constant for constant in load_constants() if constant.fit != fit), *constants])
    with open(TABLE, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Constant._fields, *rows])


def predict_held_out(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Predict each case again with the constants that were fitted without its family."""
    settings: dict[tuple[str, str], dict[str, float]] = {}
    for constant in load_constants():
        for generation in constant.generations.split():
            settings.setdefault((constant.family, generation), {})[constant.key] = float(constant.value)

    def find_settings(case: Case) -> dict[str, float]:
        return settings.get((case.get_family(), case.generation), {})

    affected = [prediction.case for prediction in predictions if find_settings(prediction.case)]
    repeated = iter(predict_cases(affected, [find_settings(case) for case in affected]))
    return [next(repeated) if find_settings(prediction.case) else prediction for prediction in predictions]
