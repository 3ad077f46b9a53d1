"""Training steps of recent model architectures."""

from collections.abc import Iterator

from accuracy.cases import Case, Suite, build_command, get_generation, read_shared_cases


def list_cases() -> Iterator[Case]:
    for row in read_shared_cases("models"):
        generation = get_generation(row["args"][row["args"].index("--on") + 1])
        yield Case(
            generation,
            row["group"],
            row["about"],
            build_command(row),
            row["measured_s"],
            family=row["group"],
            fitted=False,
        )


SUITE = Suite(
    title="Today's models",
    method="Published training steps of models with experts, windows or latent attention, of GPT-3 in int8 "
    "and of ResNet-50, predicted by `tpusim run` from each model's configuration. Nothing is fitted to "
    "them.",
    cases=list_cases,
    order=85,
)
