"""Makes JAX report the simulated TPU to libraries that select kernels by device."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

from . import _library
from ._jax_internals import override_pallas_device, patch_attribute
from ._jax_versions import import_jax

# JAX's name for each generation, and the TensorCores of one of its devices.
_DEVICES = {
    "v2": ("TPU v2", 1),
    "v3": ("TPU v3", 1),
    "v4": ("TPU v4", 2),
    "v5e": ("TPU v5 lite", 1),
    "v5p": ("TPU v5", 2),
    "v6e": ("TPU v6 lite", 1),
    "tpu7x": ("TPU7x", 1),
}

# JAX keeps ten frames of an op's stack, which may all be inside Flax.
_STACK_FRAMES = 64
# JAX 0.12 makes a constant of over 1 KiB an argument, and a kernel's mask would then be unknown.
_CONSTANT_BYTES = 1 << 20


def _get_generation(slice_name: str) -> str:
    report = _library.execute(_library.Request("show", slice_name))
    return str(json.loads(report)["slice"]["generation"])


@functools.cache
def _get_trace_key() -> Any:
    """Returns a cache key context that prevents JAX from reusing a trace made for another device."""
    return import_jax().make_user_context()


def _override_device(stack: contextlib.ExitStack, kind: str, cores: int) -> None:
    jax = import_jax()
    from jax.extend import backend

    device = jax.sharding.AbstractDevice(device_kind=kind, num_cores=cores, platform="tpu")
    stack.enter_context(_get_trace_key()(kind))
    if jax.sharding.get_abstract_mesh().empty:
        mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
        stack.enter_context(jax.sharding.use_abstract_mesh(mesh))
    override_pallas_device(stack, device)
    stack.enter_context(patch_attribute(backend, "get_default_device", lambda: device))
    stack.enter_context(patch_attribute(jax, "default_backend", lambda: "tpu"))


def _raise_limit(stack: contextlib.ExitStack, setting: str, minimum: int) -> None:
    config = import_jax().config
    if 0 < (limit := config.values.get(setting, 0)) < minimum:
        config.update(setting, minimum)
        stack.callback(config.update, setting, limit)


@contextlib.contextmanager
def trace_for_slice(slice_name: str | None) -> Iterator[None]:
    """Within this context, tracing sees a device of `slice_name` and records the user's source lines."""
    with contextlib.ExitStack() as stack:
        _raise_limit(stack, "jax_traceback_in_locations_limit", _STACK_FRAMES)
        _raise_limit(stack, "jax_embedded_constants_max_bytes", _CONSTANT_BYTES)
        if slice_name and (device := _DEVICES.get(_get_generation(slice_name))):
            _override_device(stack, *device)
        yield
