"""Records the values of concrete scalar arguments, which determine trip counts and branches.

They remain parameters of the program, as on a TPU, so XLA does no additional constant folding.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from ._jax_internals import get_argument_indices, get_function_name, observe_jit_calls
from ._jax_versions import import_jax


def _get_scalar_value(argument: Any) -> float | None:
    import numpy

    jax = import_jax()
    if isinstance(argument, (bool, int, float)):
        return float(argument)
    is_array = isinstance(argument, (jax.Array, numpy.ndarray, numpy.generic))
    if not is_array or isinstance(argument, jax.core.Tracer) or argument.ndim:
        return None
    if isinstance(argument, jax.Array) and argument.is_deleted():
        return None
    real_types = (jax.numpy.bool_, jax.numpy.integer, jax.numpy.floating)
    is_real = any(jax.dtypes.issubdtype(argument.dtype, each) for each in real_types)
    return float(argument) if is_real else None


class ScalarArguments:
    """The scalar arguments in the latest call of one traced function."""

    def __init__(self) -> None:
        self.values: list[float | None] = []  # by index among the flattened arguments

    def get_parameter_values(self, argument_indices: Sequence[int | None]) -> dict[int, float]:
        """Returns values by parameter number. `argument_indices` comes from `get_argument_indices`."""
        values = {index: value for index, value in enumerate(self.values) if value is not None}
        return {number: values[index] for number, index in enumerate(argument_indices) if index in values}


class ArgumentRecorder:
    """Observes every call of a jitted function until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._by_jaxpr: dict[Any, ScalarArguments] = {}
        self._by_name: dict[str, ScalarArguments] = {}
        observe_jit_calls(stack, self._record_call)

    def _record_call(self, name: str, jaxpr: Any, flat_arguments: Sequence[Any]) -> None:
        arguments = self._by_name[name] = self._by_jaxpr.setdefault(jaxpr, ScalarArguments())
        arguments.values = [_get_scalar_value(argument) for argument in flat_arguments]

    def get_arguments(self, computation: Any) -> ScalarArguments:
        """Returns the arguments of the function just lowered to `computation`. Later calls update them."""
        return self._by_name.get(get_function_name(computation), ScalarArguments())

    def get_parameter_values(self, computation: Any) -> dict[int, float]:
        return self.get_arguments(computation).get_parameter_values(get_argument_indices(computation))
