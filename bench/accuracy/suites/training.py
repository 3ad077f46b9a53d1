"""Training steps of dense transformers."""

from collections.abc import Iterator

from accuracy.cases import Case, Suite, read_table

NOT_FLAGS = {"model", "slice", "other_flags", "step_s", "grade", "source"}


def get_kind(row: dict[str, str]) -> str:
    if row["source"] == "palm":
        return "PaLM 540B, " + (
            "without overlap" if "--no-overlap" in row["other_flags"] else "with the defaults"
        )
    if row["experts"]:
        return "training, mixture of experts"
    if row["dtype"] != "bf16":
        return f"training in {row['dtype']}"
    if row["grade"] == "C":
        return "training, configuration partly guessed"
    return "training on several slices" if int(row["slices"]) > 1 else "training on one slice"


def list_cases() -> Iterator[Case]:
    for row in read_table("training.csv"):
        generation = row["slice"].replace(":", "-").split("-")[0]
        names = [name for name in row if row[name] and name not in NOT_FLAGS]
        flags = [word for name in names for word in (f"--{name.replace('_', '-')}", row[name])]
        clock = ["--set", "core.clock=2.2GHz"] if generation == "tpu7x" else []
        yield Case(
            generation=generation,
            kind=get_kind(row),
            description=f"{row['model']} on {row['slices']} x {row['slice']}, "
            f"{row['dtype']}, length {row['seq']}",
            command=["run", "transformer", "--on", row["slice"], *flags, *row["other_flags"].split(), *clock],
            measured_s=float(row["step_s"]),
            family=row["model"],
            fitted=row["grade"] != "C",
        )


SUITE = Suite(
    title="Training steps",
    method="Published step times of transformers, predicted by `tpusim run transformer` from their sizes, "
    "sharding and rematerialisation alone. The runs span three years of XLA and MaxText, and one model of "
    "the compiler stands for all of them. TPU7x runs are taken to be at 2.2 GHz. A family is one model on "
    "every slice.",
    cases=list_cases,
    not_validated=["pipeline parallelism, gradient accumulation, DLRM, encoders and FLUX"],
    order=80,
)
