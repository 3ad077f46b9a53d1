"""Peak HBM, compared with the value that XLA reports."""

from collections.abc import Iterator

from accuracy.cases import Case, Suite, create_case, read_shared_cases
from accuracy.suites.programs import find_kind

# The step whose memory profile XProf's tests hold, on 4 chips.
MAXTEXT = (
    "run transformer --on v5p-8 --layers 16 --d-model 2048 --d-ff 7168 --heads 16 --vocab 32000 --batch 4"
)


def list_cases() -> Iterator[Case]:
    yield Case(
        "v5p",
        "training step",
        "MaxText, 1B",
        MAXTEXT.split(),
        5027.8 * 2**20,
        fitted=False,
        key="hbm_peak_bytes",
    )
    # The chunked attention programs here have chunks of 128, but were measured with larger ones. At a
    # sequence length of 512 their measured peak equals unchunked attention's to the byte (1,342,177,280 for
    # 1d521ceb and 872,415,232 for 2663a88b), so it holds the whole score matrix, which these programs never
    # create.
    for row in read_shared_cases("memory") + read_shared_cases("memory2"):
        kind = row["group"] if row["group"] == "training step" else find_kind(row["group"]) or "other layers"
        yield create_case(row, kind, fitted=False)


SUITE = Suite(
    title="Peak memory",
    method="XLA's own peak for the same ops of Tokamax, and for MaxText's steps of Qwen3-8B and of a small "
    "model, against `hbm_peak_bytes`. No constant is fitted to them.",
    cases=list_cases,
    is_timed=False,
    order=27,
)
