"""The package's exceptions. Those that come from the C library carry its message."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._result import Result


class Error(Exception):
    """The base of every error that tpusim raises."""


class InputError(Error, ValueError):
    """A file, name or program is invalid, or a file cannot be written."""


class NeedsCaptureError(InputError):
    """The input is StableHLO or unpartitioned HLO, which XLA has to partition first."""


class UsageError(Error, ValueError):
    """A command or an option is unknown, missing or malformed."""


class CaptureError(Error):
    """JAX is missing, or XLA could not turn the program into per-device HLO."""


class GateError(Error):
    """The result fails `fail_above` or `require_fit`. `result` is complete and its files are written."""

    def __init__(self, reason: str, result: Result) -> None:
        super().__init__(reason, result)  # both, so that it pickles
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])
