"""Training step time on several slices, relative to one slice."""

from collections.abc import Iterator
from dataclasses import replace

from accuracy.cases import Case, Fit, Suite
from accuracy.suites import training


def list_cases() -> Iterator[Case]:
    steps = [case for case in training.list_cases() if case.kind.startswith("training on")]
    single_slice_cases = {case.description: case for case in steps if case.kind == "training on one slice"}
    for case in steps:
        model, _, rest = case.description.partition(" on ")
        base = single_slice_cases.get(f"{model} on 1 x {rest.partition(' x ')[2]}")
        if base and case.kind == "training on several slices":
            yield replace(case, kind="several slices against one", relative_to=base)


SUITE = Suite(
    title="More slices",
    method="How much longer the training steps above take on 2 to 32 slices than on one, with the same work "
    "for each. A family is one model.",
    cases=list_cases,
    fits=[
        Fit(
            ["v4", "v5e", "v5p"],
            {"dcn.slice_spread": (0, 0.1), "dcn.congestion": (0, 1)},
            "how training steps on v4, v5e and v5p lengthen with more slices",
            extrapolated_to=["v2", "v3", "v6e", "tpu7x"],
        )
    ],
    is_timed=False,
    order=85,
)
