"""XLA itself must accept what `tpusim model` prints."""

import subprocess

import pytest
from support import ROOT

LINES = (ROOT / "tests" / "workload" / "variants.txt").read_text().splitlines()


@pytest.mark.parametrize("flags", [line for line in LINES if not line.startswith("#")])
def test_xla_parses_it_and_its_shapes_verify(flags):
    hlo, runtime = pytest.importorskip("jaxlib._hlo"), pytest.importorskip("jaxlib._jax")
    from jax.interpreters import mlir

    command = [ROOT / "build" / "tpusim", "model", *flags.split()]
    module = hlo.hlo_module_from_text(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )
    stablehlo = runtime.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto())
    with mlir.make_ir_context():
        assert mlir.ir.Module.parse(stablehlo).operation.verify()
