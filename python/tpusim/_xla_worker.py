"""Worker process: `python _xla_worker.py DIRECTORY` runs XLA's CPU compiler on DIRECTORY/input.

It prints one line of JSON that describes the module, and dumps the per-device HLO into DIRECTORY. XLA has no
option to stop after partitioning, so the parent kills this process then. It imports only jaxlib, which does
not load libtpu.
"""

import io
import json
import math
import re
import sys
from pathlib import Path
from typing import Any

import numpy
from jaxlib import _hlo, _jax, xla_client
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

MAX_PARTITIONS = 1 << 16
# Larger constants take long to print, and tpusim does not read their values.
MAX_INTEGER_ELEMENTS = 1 << 20
MAX_FLOAT_ELEMENTS = 1 << 10
HEXADECIMAL_MASK = re.compile(r'dense<"0x([0-9A-Fa-f]+)">(\s*:\s*tensor<((?:\d+x)+)i1>)')
QUANTIZED_MESSAGE = (
    "quantised StableHLO (!quant.uniform) is not supported; make its arithmetic explicit first, "
    "with stablehlo-opt --stablehlo-legalize-quant-to-math"
)


def unwrap_hlo_proto(data: bytes) -> bytes:
    """An HloProto's first field is its module, where a bare module's is a name."""
    size, offset = 0, 1
    while offset < len(data):
        size |= (data[offset] & 0x7F) << 7 * (offset - 1)
        offset += 1
        if data[offset - 1] < 0x80:
            break
    return data[offset : offset + size] if data[offset : offset + 1] == b"\n" else data


def decode_text(data: bytes) -> str:
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


def can_print_constants(data: bytes) -> bool:
    """XLA's parser fills an elided constant with arbitrary values, which must not be printed as data."""
    return "{...}" not in decode_text(data)


def unpack_mask(match: re.Match[str]) -> str:
    """Up to JAX 0.9, a hexadecimal i1 constant has 8 elements in a byte, lowest bit first."""
    shape = [int(size) for size in match[3].split("x")[:-1]]
    element_count, packed = math.prod(shape), bytes.fromhex(match[1])
    if len(packed) != math.ceil(element_count / 8):
        return match[0]
    bits = numpy.unpackbits(numpy.frombuffer(packed, numpy.uint8), count=element_count, bitorder="little")
    return f"dense<{json.dumps(bits.astype(bool).reshape(shape).tolist())}>{match[2]}"


def to_mlir(data: bytes) -> str | bytes:
    if data.startswith(b"ML\xefR"):
        return data
    if data.startswith(b"\n") and re.search(rb"[\x00-\x08\x0e-\x1f]", data[:4096]):
        return bytes(_jax.mlir.hlo_to_stablehlo(unwrap_hlo_proto(data)))
    text = decode_text(data)
    if hlo := re.search(r"^[ \t]*HloModule ", text, re.MULTILINE):
        # Older parsers reject a comparison's `order` attribute, which does not affect its cost.
        module = _hlo.hlo_module_from_text(re.sub(r"(direction=\w+), order=\w+", r"\1", text[hlo.start() :]))
        return bytes(_jax.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto()))
    if "func.func" not in text:
        raise ValueError("not a Python script (*.py), StableHLO, HLO text or an HLO protobuf")
    return HEXADECIMAL_MASK.sub(unpack_mask, text)


def parse_module(source: str | bytes) -> Any:
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context = ir.Context()
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    for register in (stablehlo.register_dialect, chlo.register_dialect, sdy.register_dialect):
        register(context)
    mhlo.register_mhlo_dialect(context)
    if isinstance(source, bytes) and b"StableHLO_v" in source[:32]:  # the versioned form of jax.export
        return _jax.mlir.deserialize_portable_artifact(source, context)
    return ir.Module.parse(source, context)


def name_after_kernel(call: Any) -> None:
    """An instruction's name is the last part of its location's."""
    name, old = call.attributes["kernel_name"].value, call.location
    named = isinstance(old, ir.NameLoc)
    scope = old.name_str if named else "pallas_call"
    call.location = ir.Location.name(f"{scope}/{name}", old.child_loc if named else old)


def make_transfer(call: Any) -> None:
    to_host = "_host" in str(call.attributes["mhlo.frontend_attributes"])
    call.attributes["call_target_name"] = ir.StringAttr.get("MoveToHost" if to_host else "MoveToDevice")
    call.attributes["has_side_effect"] = ir.BoolAttr.get(False)


def omit_large_constant(constant: Any, index: int) -> None:
    """Replaces it by a custom call, which _partition.py turns back into a constant without values."""
    result_type, value = constant.results[0].type, constant.attributes["value"]
    is_integer = isinstance(result_type.element_type, ir.IntegerType)
    if math.prod(result_type.shape) <= (MAX_INTEGER_ELEMENTS if is_integer else MAX_FLOAT_ELEMENTS):
        return
    if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
        return
    with ir.InsertionPoint(constant), constant.location:
        call = stablehlo.CustomCallOp([result_type], [], f"tpusim.omitted_constant.{index}")
    constant.results[0].replace_all_uses_with(call.results[0])
    constant.erase()


def remove_result_reshapes(call: Any) -> None:
    """JAX 0.9 has a no-op reshape after each result's sharding, which hides the result from Shardy."""
    for user in [use.owner.operation for use in call.results[0].uses]:
        if user.name == "stablehlo.reshape" and user.results[0].type == call.results[0].type:
            user.results[0].replace_all_uses_with(call.results[0])
            user.erase()


def find_operations(module: Any, name: str) -> list[Any]:
    found = []

    def visit(operation: Any) -> Any:
        if operation.name == name:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def prepare_as_tpu(module: Any) -> None:
    """Applies the rewrites that the TPU compiler makes before partitioning."""
    for call in find_operations(module, "stablehlo.custom_call"):
        target = call.attributes["call_target_name"].value
        if "kernel_name" in call.attributes:
            name_after_kernel(call)
        elif target == "annotate_device_placement":
            make_transfer(call)
        elif target == "xla.sdy.FuncResultSharding":
            remove_result_reshapes(call)


def get_memory_kinds(module: Any, text: str) -> list[str]:
    """Returns each argument's memory kind, if the module has memory transfers and comes from JAX."""
    if "jax.result_info" not in text or not re.search("annotate_device_placement|mhlo.memory_kind", text):
        return []
    main = ir.SymbolTable(module.operation)["main"]
    if "arg_attrs" not in main.attributes:
        return ["device"] * len(main.arguments)
    key = "mhlo.memory_kind"
    return [each[key].value if key in each else "device" for each in main.attributes["arg_attrs"]]


def find_meshes(text: str) -> list[list[int]]:
    """Returns the axis sizes of Shardy's meshes: operations in StableHLO, or quoted text from HLO."""
    found = re.findall(r"sdy\.mesh(?: @\S+ = )?<\[([^\]]*)\]", text)
    return [[int(size) for size in re.findall(r"=(\d+)", axes)] for axes in found]


def count_partitions(text: str, mesh: list[int]) -> int:
    """Lowered HLO may not declare its partition count, so it is also inferred from the shardings."""
    counts = [int(count) for count in re.findall(r"mhlo\.num_partitions = (\d+)", text)]
    counts += [math.prod(map(int, tiles.split(","))) for tiles in re.findall(r"devices=\[([\d,]+)\]", text)]
    return max(math.prod(mesh), *counts, 1)


def find_unsharded(main: Any, attributes: str) -> list[bool]:
    """As in JAX, XLA may choose the sharding only of an argument or result that has none."""
    if attributes not in main.attributes:
        return [True]
    return [".sharding" not in str(each) for each in main.attributes[attributes]]


def build_compile_options(
    module: Any, partitions: int, shardy: bool, directory: Path, print_constants: bool
) -> Any:
    main = ir.SymbolTable(module.operation)["main"]
    options = xla_client.CompileOptions()
    options.num_partitions = partitions
    # All partitions map to one CPU device: a process is limited to 2,048, and the program is never run.
    options.device_assignment = xla_client.DeviceAssignment.create(numpy.zeros((1, partitions), dtype=int))
    options.env_option_overrides = [
        ("xla_dump_to", str(directory)),
        ("xla_dump_hlo_pass_re", "spmd-partitioning"),
        ("xla_dump_large_constants", print_constants),
        ("xla_disable_hlo_passes", "strip-memory-placement-annotations"),  # it would drop the offloading
    ]
    build = options.executable_build_options
    build.use_spmd_partitioning = True
    build.use_shardy_partitioner = shardy
    build.allow_spmd_sharding_propagation_to_parameters = find_unsharded(main, "arg_attrs")
    build.allow_spmd_sharding_propagation_to_output = find_unsharded(main, "res_attrs")
    return options


def parse_unless_quantized(source: str | bytes) -> tuple[Any, str]:
    """Returns the parsed module and its text."""
    try:
        module = parse_module(source)
    except (RuntimeError, ir.MLIRError) as error:
        if re.search(rb"!quant\.|quant\0|quantize", source.encode() if isinstance(source, str) else source):
            raise ValueError(QUANTIZED_MESSAGE) from error
        raise
    text = module.operation.get_asm(large_elements_limit=16)
    if "!quant.uniform" in text:
        raise ValueError(QUANTIZED_MESSAGE)
    return module, text


def main(directory: Path) -> None:
    data = (directory / "input").read_bytes()
    print_constants = can_print_constants(data)
    module, text = parse_unless_quantized(to_mlir(data))
    mesh = max(find_meshes(text), key=math.prod, default=[])
    partitions = count_partitions(text, mesh)
    if partitions > MAX_PARTITIONS:
        raise ValueError(f"{partitions} partitions are more than the limit of {MAX_PARTITIONS}")
    description = {
        "mesh": [size for size in mesh if size > 1],
        "memory_kinds": get_memory_kinds(module, text),
    }
    print(json.dumps(description), flush=True)
    with module.context:
        prepare_as_tpu(module)
        for index, constant in enumerate(find_operations(module, "stablehlo.constant")):
            omit_large_constant(constant, index)
    module.operation.write_bytecode(bytecode := io.BytesIO())
    source = bytecode.getvalue()
    if partitions == 1:
        hlo = _jax.mlir.mlir_module_to_xla_computation(source, use_tuple_args=False, return_tuple=False)
        printing = _hlo.HloPrintOptions()
        printing.print_large_constants = print_constants
        (directory / "one-device.txt").write_text(hlo.as_hlo_module().to_string(printing), encoding="utf-8")
        return
    client = xla_client.make_cpu_client(num_devices=1)
    options = build_compile_options(module, partitions, bool(mesh), directory, print_constants)
    client.compile_and_load(source, client.devices(), options)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except (ValueError, KeyError, RuntimeError, ir.MLIRError) as error:
        sys.exit(str(error))
