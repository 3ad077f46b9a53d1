"""Modules that XLA compiled for a TPU: the ground truth of the op cost model."""

from collections.abc import Iterator

from accuracy.cases import Case, Suite, create_case, read_shared_cases


def list_cases() -> Iterator[Case]:
    for row in read_shared_cases("stepops"):
        yield create_case(row, f"{row['group'].partition(' ')[2]}, op by op")
    for row in read_shared_cases("steps"):
        yield create_case(row, row["group"].partition(" ")[2])
    for row in read_shared_cases("compiled"):
        yield create_case(row, "decode layers")
    # An op measured alone may omit costs that it pays inside a program.
    for row in read_shared_cases("v4_cycles"):
        yield create_case(row, "one vector op, by cycle counter", is_reliable=False)
    # These times include waiting for other chips.
    for row in read_shared_cases("collectives2"):
        yield create_case(row, "collectives inside a step", fitted=False)


SUITE = Suite(
    title="Compiled modules",
    method="Modules as XLA compiled them, with device times from public profiles, so they test the op cost "
    "model without the compiler model. Op by op, the error is the sum of the ops' absolute errors over the "
    "sum of their times.",
    cases=list_cases,
    order=15,
)
