"""Lowers a JAX function for the TPU, on a machine that has none. Nothing is compiled, run or allocated."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Callable, Sequence
from typing import Any

from ._errors import UsageError
from ._jax_internals import (
    get_cpu_client,
    lower_callbacks_as_custom_calls,
    override_pmap_devices,
    patch_attribute,
)
from ._jax_versions import import_jax


def devices(count: int) -> list[Any]:
    """Virtual CPU devices for `jax.make_mesh(..., devices=)`, however many devices JAX was started with."""
    if count < 1:
        raise UsageError(f"a mesh needs at least one device, not {count}")
    if count <= len(local_devices := import_jax().devices()) and local_devices[0].platform == "cpu":
        return list(local_devices[:count])
    return list(get_cpu_client(count).devices())


def lower_for_tpu(lower: Callable[..., Any]) -> Any:
    with contextlib.ExitStack() as stack:
        lower_callbacks_as_custom_calls(stack)
        return lower(lowering_platforms=("tpu",))


def _lower_pmap(function: Any, args: Sequence[Any]) -> Any:
    """pmap has no stage between tracing and lowering at which to choose the platform."""
    traced_stage = import_jax().stages.Traced

    def lower_traced(traced: Any, lower: Any = traced_stage.lower) -> Any:
        return lower_for_tpu(functools.partial(lower, traced))

    with contextlib.ExitStack() as stack:
        override_pmap_devices(stack, devices)
        stack.enter_context(patch_attribute(traced_stage, "lower", lower_traced))
        return function.lower(*args)


def unwrap_nnx_stage(program: Any) -> Any:
    """Returns the JAX stage wrapped by an nnx.jit stage, or `program` itself if it is not one."""
    stages = import_jax().stages
    for name, stage in (
        ("traced", stages.Traced),
        ("lowered", stages.Lowered),
        ("compiled", stages.Compiled),
    ):
        if isinstance(inner := getattr(program, name, None), stage):
            return inner
    return program


def lower(function: Any, args: Sequence[Any]) -> Any:
    """A jax.stages.Lowered, from a function and its arguments or from an earlier stage."""
    jax = import_jax()
    if isinstance(function, jax.stages.Lowered):
        return function
    if isinstance(function, jax.stages.Traced):
        return lower_for_tpu(function.lower)
    if not hasattr(function, "lower"):
        function = jax.jit(function)
    try:
        return (
            lower_for_tpu(unwrap_nnx_stage(function.trace(*args)).lower)
            if hasattr(function, "trace")
            else _lower_pmap(function, args)
        )
    except (TypeError, AttributeError) as error:
        if any(isinstance(arg, tuple) and arg and all(isinstance(size, int) for size in arg) for arg in args):
            raise UsageError(f"{error}\nGive a shape as jax.ShapeDtypeStruct(dimensions, dtype)") from error
        raise


def serialize_module(module: Any) -> bytes:
    """Serializes an MLIR module, including its source locations."""
    out = io.BytesIO()
    module.operation.write_bytecode(out)
    return out.getvalue()
