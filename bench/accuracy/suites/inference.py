"""Single steps of prefill and decoding."""

from collections.abc import Iterator

from accuracy.cases import Case, Suite, read_table

# The published sizes of the models that have no preset. The vocabulary matters only for whole models.
SIZES = {
    "palm-62b": "palm-540b --layers 64 --d-model 8192 --d-ff 32768 --heads 32",
    "llama3.1-8b": "llama3-8b",
    "llama2-7b": "transformer --d-model 4096 --d-ff 11008 --heads 32",
    "gemma-7b": "transformer --d-model 3072 --d-ff 24576 --heads 16 --head-dim 256",
    "qwen3-8b": "transformer --d-model 4096 --d-ff 12288 --heads 32 --kv-heads 8 --qk-norm on",
    "qwen3-30b-a3b": "transformer --d-model 2048 --d-ff 768 --heads 32 --kv-heads 4 --head-dim 128 "
    "--qk-norm on --experts 128 --experts-per-token 8",
}
LAYERS_TIMED = {"layer": 1, "layer in a stack": 32}


def get_kind(row: dict[str, str]) -> str:
    if row["scope"] == "model":
        return f"{row['phase']}, whole model in {row['weights']}"
    experts = row["model"] in ("mixtral-8x7b", "qwen3-30b-a3b")
    return f"{row['phase']}, one layer{' of experts' if experts else ''}"


def list_cases() -> Iterator[Case]:
    for row in read_table("inference.csv"):
        layers = LAYERS_TIMED.get(row["scope"])
        command = ["run", *SIZES.get(row["model"], row["model"]).split(), "--on", row["slice"]]
        command += [word for name in ("phase", "batch", "seq") for word in (f"--{name}", row[name])]
        command += ["--weight-dtype", row["weights"]]
        command += ["--layers", str(layers), "--vocab", "128"] if layers else row["other_flags"].split()
        yield Case(
            generation=row["slice"].split("-")[0],
            kind=get_kind(row),
            description=f"{row['model']} {row['phase']} on {row['slice']}, {row['batch']} x {row['seq']} "
            f"{row['other_flags']}",
            command=command,
            measured_s=float(row["time_us"]) * 1e-6 * (layers or 1),
            family=row["model"],
            fitted=False,
        )


SUITE = Suite(
    title="Inference",
    method="Prefill times and times of one decoding step, predicted by `tpusim run`. Nothing is "
    "fitted to them. Each came from a serving program of its own, which tpusim does not have, and most leave "
    "a part of their configuration unstated. PaLM's two-dimensional sharding is predicted as plain tensor "
    "parallelism.",
    cases=list_cases,
    order=90,
)
