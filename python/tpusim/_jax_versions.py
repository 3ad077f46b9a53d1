"""Imports JAX, and checks its version against the tested range."""

from __future__ import annotations

import importlib.metadata
import os
import re
import warnings
from typing import Any

from ._errors import CaptureError

MIN_VERSION, MAX_VERSION = (0, 10), (0, 12)

MISSING_JAX_MESSAGE = "capturing a program needs JAX: pip install 'tpusim[jax]'"
SUPPORTED_VERSIONS_MESSAGE = (
    f"tpusim works with JAX {MIN_VERSION[0]}.{MIN_VERSION[1]} to {MAX_VERSION[0]}.{MAX_VERSION[1]}: "
    f"pip install 'jax>={MIN_VERSION[0]}.{MIN_VERSION[1]},<{MAX_VERSION[0]}.{MAX_VERSION[1] + 1}'"
)


def get_installed_version() -> tuple[int, ...]:
    try:
        return tuple(map(int, re.findall(r"\d+", importlib.metadata.version("jaxlib"))[:2]))
    except importlib.metadata.PackageNotFoundError:
        raise CaptureError(MISSING_JAX_MESSAGE) from None


def _format_installed_version() -> str:
    return "JAX " + ".".join(map(str, get_installed_version()))


def check_version() -> None:
    if get_installed_version() < MIN_VERSION:
        raise CaptureError(f"{_format_installed_version()} is too old; {SUPPORTED_VERSIONS_MESSAGE}")
    if get_installed_version() > MAX_VERSION:
        warnings.warn(
            f"{_format_installed_version()} is newer than any that was tested; {SUPPORTED_VERSIONS_MESSAGE}",
            stacklevel=1,
        )


def format_version_advice() -> str:
    """Returns a line to append to an error message if JAX is newer than the tested range."""
    return (
        f"\nThis is {_format_installed_version()}, and {SUPPORTED_VERSIONS_MESSAGE}"
        if get_installed_version() > MAX_VERSION
        else ""
    )


def import_jax() -> Any:
    """Imports JAX, restricted to the CPU unless the user set a platform, so that it never loads libtpu."""
    try:
        import jax
    except ImportError as error:
        raise CaptureError(MISSING_JAX_MESSAGE) from error
    check_version()
    # On a TPU machine, importing JAX chooses "tpu,cpu" by itself.
    if not os.environ.get("JAX_PLATFORMS") and jax.config.values["jax_platforms"] in (None, "", "tpu,cpu"):
        jax.config.update("jax_platforms", "cpu")
    return jax
