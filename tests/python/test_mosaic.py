"""Our reader of Mosaic's bytecode finds the ops, operands, integers and types that jaxlib's does."""

import base64
import gzip
import os
import re
import subprocess
from pathlib import Path

import jax.numpy as jnp
import kernels
import pytest
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mosaic.python import tpu
from kernels import array
from support import ROOT, find_shared_file

import tpusim

LISTER = Path(os.environ.get("TPUSIM_BUILD", ROOT / "build")) / "list_mosaic"


def format_type(mlir_type):
    is_shaped = isinstance(mlir_type, (ir.VectorType, ir.MemRefType))
    element = mlir_type.element_type if is_shaped else mlir_type
    bits = 64 if isinstance(element, ir.IndexType) else getattr(element, "width", 0)
    return f" [{''.join(f'{size},' for size in mlir_type.shape) if is_shaped else ''}{bits}]"


def get_integers(attribute):
    if isinstance(attribute, (ir.DenseI32ArrayAttr, ir.DenseI64ArrayAttr, ir.DenseBoolArrayAttr)):
        return [int(each) for each in attribute]
    return [int(attribute.value)] if isinstance(attribute, (ir.IntegerAttr, ir.BoolAttr)) else []


def list_ops(op, numbers):
    def define_values(values):
        numbers.update({value: len(numbers) + i for i, value in enumerate(values)})
        return "".join(format_type(value.type) for value in values)

    line = op.name.removeprefix("stable_mosaic.") + "".join(f" {numbers[value]}" for value in op.operands)
    for name in sorted(getattr(each, "name", each) for each in op.attributes):
        line += f" {name}=" + "".join(f"{number}," for number in get_integers(op.attributes[name]))
    yield line + define_values(op.results)
    for region in op.regions:
        yield "region" + "".join(define_values(block.arguments) for block in region)
        for inner in (each for block in region for each in block):
            yield from list_ops(inner.operation, numbers)


def check_bodies(text):
    bodies = {base64.b64decode(body) for body in re.findall(r'"body": ?"([^"]+)"', text)}
    assert bodies
    for body in bodies:
        actual = subprocess.run([LISTER], input=body, capture_output=True, check=True).stdout
        with make_ir_context() as context:
            tpu.register_dialect(context)
            context.allow_unregistered_dialects = True
            module = ir.Module.parse(body)
            assert actual.decode().splitlines() == list(list_ops(module.operation, {}))


@pytest.mark.parametrize(
    "call",
    [
        (kernels.matmul(), array(1024, 1024), array(1024, 1024)),
        (kernels.summed_pages(True), array(8, dtype=jnp.int32), array(8, 4, 8, 128, dtype=jnp.float32)),
        kernels.exchange(4, lambda i: i ^ 1),
    ],
)
def test_bodies_of_this_jax(call):
    check_bodies(tpusim.capture(*call).hlo)


@pytest.mark.parametrize(
    ("directory", "pattern", "stride"),
    [
        ("profiles", "tpu7x-pallas-hlo/*", 1),
        ("profiles", "v6e-qwen3-train-hlo/*", 1),
        ("library", "pallas_*", 12),
    ],
)
def test_bodies_that_ran_on_tpus(directory, pattern, stride):
    paths = sorted(find_shared_file(directory).glob(pattern))[::stride]
    contents = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths
    )
    check_bodies("".join(content.decode(errors="replace") for content in contents))
