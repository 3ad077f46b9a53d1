"""Modules that were compiled for a TPU, compared with their profiles."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace

from accuracy.cases import ONE_CHIP, PROFILES, Case, Suite
from accuracy.fusion_tables import Op, build_module, read_listing

CNN = "v6e-cnn-train/real_profile.xplane.pb.gz"
OFFLOAD = "v6e-offload-allreduce/tpu_inference_2.xplane.pb"
LLM = "tpu7x-vllm-bf16/t1v-n-9eb622fc-w-0.trace.json.gz"

TABLE_KINDS = {
    "convolution fusion": "transformer step: each matmul",
    "loop fusion": "transformer step: each vector op",
    "data formatting": "transformer step: each copy or update",
    "dynamic-update-slice": "transformer step: each copy or update",
    "broadcast": "transformer step: each copy or update",
}


def make_validation_case(generation: str, kind: str, file: str, *options: str, by_op: bool = False) -> Case:
    command = ["validate", str(PROFILES / file), *options]
    return Case(generation, kind, file, command, None, family=file, by_op=by_op, key="predicted_step_time_s")


def list_transformer_ops() -> Iterator[Case]:
    """Each distinct op of over 1.4 us that holds no collective, run alone."""
    bodies = read_listing((PROFILES / "v5p-maxtext-train" / "fusion_bodies.txt").read_text())
    seen = set()
    with open(PROFILES / "ops.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["case"] == "v5p-maxtext-train"]
    for row in rows:
        op = bodies.get(row["op_name"], Op(row["hlo_text"], []))
        shapes = re.sub(r"%[\w.-]+", "", op.text)
        overlaps_collective = "S(4)" in shapes or "in_megacore_fusion" in row["op_name"]
        is_standalone = not overlaps_collective and bool(op.body) == (" fusion(" in shapes)
        if (
            row["category"] in TABLE_KINDS
            and is_standalone
            and shapes not in seen
            and float(row["self_ns"]) > 1400
        ):
            seen.add(shapes)
            command = ["run", "-", "--on", ONE_CHIP["v5p"]]
            kind, seconds = TABLE_KINDS[row["category"]], float(row["self_ns"]) * 1e-9
            yield Case("v5p", kind, row["op_name"], command, seconds, build_module(op), key="ops.0.time_s")


def list_cases() -> Iterator[Case]:
    if not PROFILES.is_dir():
        return
    yield make_validation_case("v6e", "CNN training step", CNN)
    yield make_validation_case("v6e", "CNN training step, op by op", CNN, by_op=True)
    yield make_validation_case("v6e", "5 GiB broadcast", OFFLOAD, "--module", "jit_broadcast_in_dim")
    yield replace(make_validation_case("v6e", "host offload", OFFLOAD, "--module", "jit_f"), fitted=False)
    yield make_validation_case("tpu7x", "LLM serving step, op by op", LLM, "--on", "tpu7x-8", by_op=True)
    for path in sorted((PROFILES / "v4-matmul").glob("*.xplane.pb")):
        yield make_validation_case("v4", "f16 matmul", f"v4-matmul/{path.name}")
    yield from list_transformer_ops()


SUITE = Suite(
    title="Profiles",
    method="Programs that XLA compiled for a TPU, read from profiles published with torchprime, XProf, "
    "tpu-inference and SCALE-Sim-validation. Op by op, the error is the sum of every op's miss over the sum "
    "of their times, without Pallas kernels. The profiles are not ours to ship, so these rows are "
    "recomputed only where they are present. The rate of PCIe was taken from the host offload profile.",
    cases=list_cases,
    order=30,
)
