"""Every use of JAX's private APIs in this process. Those of XLA's compiler are in _xla_worker.py."""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import CaptureError
from ._jax_versions import SUPPORTED_VERSIONS_MESSAGE, import_jax

_patch_lock = threading.RLock()


@contextlib.contextmanager
def patch_attribute(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    with _patch_lock:
        original = getattr(owner, name)
        setattr(owner, name, replacement)
        try:
            yield
        finally:
            setattr(owner, name, original)


@contextlib.contextmanager
def _access_private_api() -> Iterator[None]:
    import_jax()
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise CaptureError(
            f"a private JAX API has changed ({error}); {SUPPORTED_VERSIONS_MESSAGE}"
        ) from error


@functools.cache
def get_cpu_client(device_count: int) -> Any:
    with _access_private_api():
        from jaxlib import xla_client

        return xla_client.make_cpu_client(num_devices=device_count)


def override_pallas_device(stack: contextlib.ExitStack, device: Any) -> None:
    """Patches Pallas's device query, which inside a shard_map reads that function's own mesh."""
    with _access_private_api():
        import inspect

        from jax.experimental.pallas import tpu

        module = inspect.getmodule(inspect.unwrap(tpu.get_tpu_info))
        stack.enter_context(patch_attribute(module, "get_device_kind", lambda: device.device_kind))
        stack.enter_context(patch_attribute(module, "get_num_device_cores", lambda: device.num_cores))


def override_pmap_devices(stack: contextlib.ExitStack, devices: Callable[[int], list[Any]]) -> None:
    """Patches pmap's device lookup, because an existing pmap has no option to change its devices."""

    def mesh_devices(explicit_devices: Any, _backend: Any, size: int, *_: Any) -> tuple[Any, ...]:
        return tuple(explicit_devices or devices(size))[:size]

    with _access_private_api():
        from jax._src import pmap

        stack.enter_context(patch_attribute(pmap, "_get_mesh_devices", mesh_devices))


def intercept_lowering(stack: contextlib.ExitStack, wrap: Callable[[Any], Any]) -> None:
    """Replaces `lower_sharding_computation`, which lowers every jitted function, with `wrap` of it."""
    with _access_private_api():
        from jax._src.interpreters import pxla

        wrapped = wrap(pxla.lower_sharding_computation)
        stack.enter_context(patch_attribute(pxla, "lower_sharding_computation", wrapped))


def observe_jit_calls(stack: contextlib.ExitStack, observe: Callable[[str, Any, list[Any]], None]) -> None:
    """Calls `observe(name, jaxpr, flat_arguments)` whenever a jitted function is called or traced."""
    with _access_private_api():
        from jax._src import pjit

        def infer_params(*args: Any, infer: Any = pjit._infer_params, **kwargs: Any) -> Any:
            inferred, flat_arguments = infer(*args, **kwargs)
            observe(inferred.params["name"], inferred.params["jaxpr"], flat_arguments)
            return inferred, flat_arguments

        stack.enter_context(patch_attribute(pjit, "_infer_params", infer_params))
        # The C++ dispatch path would bypass Python from the second call on.
        stack.enter_context(patch_attribute(pjit, "_get_fastpath_data", lambda *args, **kwargs: None))


def get_computation(lowered: Any) -> Any:
    """The MeshComputation of a jax.stages.Lowered."""
    with _access_private_api():
        return lowered._lowering


def get_function_name(computation: Any) -> str:
    with _access_private_api():
        return str(computation._name).removeprefix("jit(").removesuffix(")")


def get_argument_indices(computation: Any) -> list[int | None]:
    """For each parameter of the lowered module, its index among the flattened arguments, or None.

    JAX drops unused arguments, and puts effect tokens and hoisted constants before the others.
    """
    with _access_private_api():
        token_count = len(computation.compile_args["ordered_effects"])
        constant_count = len(computation.const_args)
        kept = sorted(computation.compile_args["kept_var_idx"])[constant_count:]
    return [*[None] * (token_count + constant_count), *(index - constant_count for index in kept)]


def lower_callbacks_as_custom_calls(stack: contextlib.ExitStack) -> None:
    """The TPU form of a host callback, a send and a recv, needs a TPU client. The CPU form does not."""
    with _access_private_api():
        from jax._src import callback

        def emit_callback(
            context: Any, *args: Any, emit: Any = callback.emit_python_callback, **kwargs: Any
        ) -> Any:
            with patch_attribute(context.module_context, "platforms", ("cpu",)):
                return emit(context, *args, **kwargs)

        stack.enter_context(patch_attribute(callback, "emit_python_callback", emit_callback))


def find_source_stablehlo(compiled: Any) -> Any | None:
    """Returns the StableHLO of a jax.stages.Compiled, or None if JAX's cache has evicted it.

    The CPU executable has promoted bf16 and its own fusions, and holds no reference to its source.
    """
    with _access_private_api():
        from jax._src.interpreters import pxla

        for holder in gc.get_referrers(compiled._executable):
            for owner in gc.get_referrers(holder) if isinstance(holder, dict) else (holder,):
                if isinstance(owner, pxla.MeshComputation):
                    return owner.stablehlo()
    return None
