#!/usr/bin/env python3
"""How often the fastest setting on a TPU is within 10% of the best in tpusim's ranking.

A setting's neighbors have one block size halved or doubled. It needs Tokamax 0.0.18, and the kernel cases.
"""

import argparse
import importlib
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import jax
import jax.numpy as jnp

import tpusim

CASES = Path(__file__).resolve().parents[2] / "shared/cases/kernels.jsonl"
TYPES = {"bf16": jnp.bfloat16, "f32": jnp.float32, "i32": jnp.int32}
MIN_BLOCK_SIZE = 128

Spec = dict[str, Any]
Call = tuple[Callable[..., Callable[..., Any]], list[Any]]  # the kernel factory and the arguments for `tune`


def parse_array(text: str) -> Any:
    kind, *sizes = re.findall(r"\w+", text)
    return jax.ShapeDtypeStruct(tuple(map(int, sizes)), TYPES[kind])


def create_op(package: str, name: str, setting: Spec) -> Any:
    """Creates the op with an explicit `setting`, which bypasses Tokamax's autotuning results."""
    module = importlib.import_module(f"tokamax._src.ops.{package}.pallas_mosaic_tpu")
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in setting.items()}
    return getattr(module, name)(config=module.Config(**values))


def build_attention_call(spec: Spec) -> Call:
    def make_kernel(**setting: Any) -> Callable[..., Any]:
        op = create_op("attention", "PallasMosaicTpuFlashAttention", setting)
        return lambda q, k, v: op(q, k, v, is_causal=spec["mask"]["causal_mask"] is not None)

    return make_kernel, [parse_array(spec[name]) for name in "qkv"]


def build_grouped_matmul_call(spec: Spec) -> Call:
    numbers = spec["ragged_dot_dimension_numbers"]
    dimensions = jax.lax.RaggedDotDimensionNumbers(**numbers)

    def make_kernel(**setting: Any) -> Callable[..., Any]:
        op = create_op("ragged_dot", "PallasMosaicTpuRaggedDot", setting)
        return lambda lhs, rhs, sizes: op(
            lhs, rhs, group_sizes=sizes, ragged_dot_dimension_numbers=dimensions
        )

    return make_kernel, [
        parse_array(spec["lhs"]),
        parse_array(spec["rhs"]),
        parse_array(f"i32[{spec['group_sizes']['num_groups']}]"),
    ]


def build_loss_call(spec: Spec) -> Call:
    def make_kernel(**setting: Any) -> Callable[..., Any]:
        op = create_op(
            "linear_softmax_cross_entropy_loss", "PallasMosaicTpuLinearSoftmaxCrossEntropyLoss", setting
        )
        return lambda x, labels, w: op(x, labels, w, reduction=spec["reduction"])

    return make_kernel, [parse_array(spec[name]) for name in ("x", "labels", "w")]


CALLS = {
    "flash_attention": build_attention_call,
    "ragged_dot": build_grouped_matmul_call,
    "logits_loss": build_loss_call,
}


def list_neighbors(setting: Spec) -> Iterator[Spec]:
    yield setting
    for name, size in setting.items():
        if "block" in name or "tile" in name:
            yield from (
                setting | {name: other} for other in (size // 2, size * 2) if other % MIN_BLOCK_SIZE == 0
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth case")
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    case_counts: Counter[str] = Counter()
    near_best_counts: Counter[str] = Counter()
    for case in [case for case in cases if case["group"] in CALLS][:: parser.parse_args().every]:
        make_kernel, arguments = CALLS[case["group"]](case["spec"])
        tuning = tpusim.tune(make_kernel, list_neighbors(case["setting"]), *arguments, on=case["args"][1])
        measured_best = next(
            (candidate for candidate in tuning.ranked if candidate.setting == case["setting"]), None
        )
        status = (
            f"{measured_best.time_s / tuning.best.time_s:.2f}x the best of {len(tuning.ranked)}"
            if measured_best
            else "dropped"
        )
        print(f"{case['id']}: {status}", flush=True)
        case_counts[case["group"]] += 1
        near_best_counts[case["group"]] += (
            measured_best is not None and measured_best.time_s <= 1.1 * tuning.best.time_s
        )
    for group in case_counts:
        print(f"{group}: {near_best_counts[group]} of {case_counts[group]}")
    print(f"all: {near_best_counts.total()} of {case_counts.total()}")


if __name__ == "__main__":
    main()
