"""Ranks the settings of a Pallas kernel, such as its block sizes, without a TPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ._commands import simulate
from ._errors import Error, UsageError
from ._program import capture
from ._result import Result

Setting = Mapping[str, Any]


class RankedSetting(NamedTuple):
    setting: Setting
    time_s: float
    vmem_bytes: int  # maximum over the kernels
    bound: str  # of the longest-running kernel
    result: Result


class DroppedSetting(NamedTuple):
    setting: Setting
    reason: str


class Tuning(NamedTuple):
    ranked: list[RankedSetting]  # by ascending time
    dropped: list[DroppedSetting]

    @property
    def best(self) -> RankedSetting:
        if not self.ranked:
            raise UsageError(f"no setting works; the first was dropped because {self.dropped[0].reason}")
        return self.ranked[0]

    def __str__(self) -> str:
        lines = [f"{'time':>11}  {'VMEM':>9}  {'bound':<11}  setting"]
        for candidate in self.ranked:
            time_text = f"{candidate.time_s * 1e6:8.1f} us"
            vmem_text = f"{candidate.vmem_bytes / 2**20:5.1f} MiB"
            metrics = f"{time_text}  {vmem_text}  {candidate.bound:<11}"
            lines.append(f"{metrics}  {_format_setting(candidate.setting)}")
        lines += [f"Dropped {_format_setting(each.setting)}: {each.reason}" for each in self.dropped]
        return "\n".join(lines)


def _format_setting(setting: Setting) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items())


def _expand_settings(settings: Mapping[str, Iterable[Any]] | Iterable[Setting]) -> list[Setting]:
    if isinstance(settings, Mapping):
        return [dict(zip(settings, values, strict=True)) for values in itertools.product(*settings.values())]
    return list(settings)


def _classify_setting(setting: Setting, result: Result) -> RankedSetting | DroppedSetting:
    if not result.kernels:
        warnings = "; ".join(result.warnings)
        raise UsageError(
            f"with {_format_setting(setting)}, no kernel is timed from its body. {warnings}".rstrip()
        )
    for kernel in result.kernels:
        if not kernel["compiles"]:
            needed, limit = kernel["vmem_bytes"] / 2**20, kernel["vmem_limit_bytes"] / 2**20
            sizes = f"it needs {needed:.1f} MiB of VMEM, and its limit is {limit:.1f} MiB"
            return DroppedSetting(setting, f"it would not compile: {sizes}")
    if not result["memory"]["fits"]:
        return DroppedSetting(
            setting, f"it does not fit: it needs {result['hbm_peak_bytes'] / 2**30:.1f} GiB of HBM"
        )
    if result["step_time_is_lower_bound"]:
        return DroppedSetting(
            setting, f"it has only a lower bound, of at least {result.step_time_s * 1e6:.1f} us"
        )
    vmem_bytes = max(kernel["vmem_bytes"] for kernel in result.kernels)
    return RankedSetting(setting, result.step_time_s, vmem_bytes, result.kernels[0]["bound"], result)


def tune(
    make_kernel: Callable[..., Callable[..., Any]],
    settings: Mapping[str, Iterable[Any]] | Iterable[Setting],
    /,
    *args: Any,
    on: str,
    **options: Any,
) -> Tuning:
    """Times `make_kernel(**setting)(*args)` on the slice `on` for each setting, and ranks them.

    `settings` is a list of keyword arguments, or a list of values for each keyword, of which every
    combination is tried. A setting is dropped if Pallas rejects it, if it does not fit in VMEM or HBM, or if
    its time is only a lower bound.
    """
    outcomes: list[RankedSetting | DroppedSetting] = []
    for setting in _expand_settings(settings):
        try:
            program = capture(make_kernel(**setting), *args, on=on)
        except Error:
            raise
        except (ValueError, NotImplementedError, AssertionError) as error:
            outcomes.append(
                DroppedSetting(setting, str(error).strip().partition("\n")[0] or type(error).__name__)
            )
        else:
            outcomes.append(_classify_setting(setting, simulate(program, on=on, **options)))
    if not outcomes:
        raise UsageError("tune needs at least one setting")
    ranked = sorted(
        (each for each in outcomes if isinstance(each, RankedSetting)), key=lambda candidate: candidate.time_s
    )
    return Tuning(ranked, [each for each in outcomes if isinstance(each, DroppedSetting)])
