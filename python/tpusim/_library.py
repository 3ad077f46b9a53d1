"""include/tpusim.h through ctypes, which releases the GIL for each call."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import NamedTuple

from ._errors import Error, InputError, NeedsCaptureError, UsageError

Progress = Callable[[int, int], object]

_ERRORS: dict[int, type[Exception]] = {1: InputError, 2: UsageError, 3: MemoryError, 6: NeedsCaptureError}
_ProgressCallback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_int64, c_int64)


class _Description(ctypes.Structure):
    _fields_ = (
        *((field, c_char_p) for field in ("name", "argument", "help", "example")),
        ("repeats", c_bool),
    )


class Option(NamedTuple):
    argument: str | None  # the metavar in help; None for a boolean flag
    repeats: bool


_PROTOTYPES = {
    "version": (c_char_p,),
    "request_new": (c_void_p, c_char_p),
    "request_free": (None, c_void_p),
    "request_set_input": (c_int, c_void_p, c_char_p),
    "request_set_data": (c_int, c_void_p, c_char_p, c_char_p, c_size_t),
    "request_set": (c_int, c_void_p, c_char_p, c_char_p),
    "request_on_progress": (None, c_void_p, _ProgressCallback, c_void_p),
    "request_error": (c_char_p, c_void_p),
    "execute": (c_int, c_void_p, POINTER(c_void_p)),
    "report_free": (None, c_void_p),
    "report_render": (c_int, c_void_p, c_char_p, POINTER(c_void_p), POINTER(c_size_t)),
    "report_error": (c_char_p, c_void_p),
    "describe_option": (c_bool, c_char_p, c_size_t, POINTER(_Description)),
}


class Request(NamedTuple):
    """A command line. If `data` is set, `input` is only its name in messages."""

    command: str
    input: str | None = None
    data: bytes | None = None
    options: Sequence[tuple[str, str | None]] = ()
    second: Request | None = None  # holds the other input of a command that takes two


def find_built_file(name: str) -> str:
    """Finds the library or the executable: in the installed package, or else in the checkout's build."""
    package = os.path.dirname(os.path.abspath(__file__))
    build = os.environ.get("TPUSIM_BUILD") or os.path.join(package, "..", "..", "build")
    for directory in (os.path.join(package, "native"), build):
        if os.path.isfile(path := os.path.join(directory, name)):
            return path
    raise ImportError(f"tpusim is not built: run `make` in its checkout, or `pip install` it (no {name})")


@functools.cache
def _load_library() -> ctypes.CDLL:
    path = find_built_file("libtpusim.so")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(f"cannot load {path}: {error}; docs/install.md lists what it needs") from None
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, f"tpusim_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def get_version() -> str:
    return str(_load_library().tpusim_version().decode())


@functools.cache
def get_options(command: str) -> Mapping[str, Option]:
    options: dict[str, Option] = {}
    row = _Description()
    while _load_library().tpusim_describe_option(_encode(command), len(options), byref(row)):
        options[row.name.decode()] = Option(row.argument and row.argument.decode(), row.repeats)
    return options


def _encode(text: str) -> bytes:
    if "\0" in text:
        raise UsageError(f"{text[:80]!r} contains a zero byte")
    return os.fsencode(text)


def _create_error(status: int, message: bytes) -> Exception:
    return _ERRORS.get(status, Error)(message.decode(errors="replace"))


def _render(report: c_void_p, format: str) -> bytes:
    data, size = c_void_p(), c_size_t()
    if status := _load_library().tpusim_report_render(report, _encode(format), byref(data), byref(size)):
        raise _create_error(status, _load_library().tpusim_report_error(report))
    return ctypes.string_at(data, size.value)


def _set_input(handle: int, request: Request) -> None:
    if request.data is not None:
        name = _encode(request.input or "")
        _load_library().tpusim_request_set_data(handle, name, request.data, len(request.data))
    elif request.input is not None:
        _load_library().tpusim_request_set_input(handle, _encode(request.input))


def _execute(request: Request, format: str, should_continue: Callable[[int, int], bool]) -> bytes:
    library = _load_library()
    handle, report = library.tpusim_request_new(_encode(request.command)), c_void_p()
    callback = _ProgressCallback(lambda _listener, done, total: should_continue(done, total))
    try:
        # The request keeps its first error, so only the last status is checked.
        _set_input(handle, request)
        if request.second:
            _set_input(handle, request.second)
        for option, value in request.options:
            library.tpusim_request_set(handle, _encode(option), None if value is None else _encode(value))
        library.tpusim_request_on_progress(handle, callback, None)
        if status := library.tpusim_execute(handle, byref(report)):
            raise _create_error(status, library.tpusim_request_error(handle))
        return _render(report, format)
    finally:
        library.tpusim_report_free(report)
        library.tpusim_request_free(handle)


def execute(request: Request, format: str = "json", progress: Progress | None = None) -> bytes:
    """Runs the request and returns its report in `format`.

    The C call runs on a worker thread, because a thread blocked in C cannot handle Ctrl-C.
    """
    reports: list[bytes] = []
    errors: list[BaseException] = []  # the first one cancels the work, and is the one to raise
    finished = threading.Event()

    def should_continue(done: int, total: int) -> bool:
        try:
            if progress and not errors:
                progress(done, total)
        except BaseException as error:  # ctypes would print and ignore it
            errors.append(error)
        return not errors

    def run_request() -> None:
        try:
            reports.append(_execute(request, format, should_continue))
        except BaseException as error:
            errors.append(error)
        finished.set()

    try:
        threading.Thread(target=run_request, name="tpusim", daemon=True).start()
        finished.wait()
    except KeyboardInterrupt as interrupt:
        errors.insert(0, interrupt)
        finished.wait(timeout=1)  # a command without progress callbacks cannot be canceled
    if errors:
        raise errors[0]
    return reports[0]
