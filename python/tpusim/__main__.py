"""`python -m tpusim`, and the `tpusim` that pip installs: `capture`, and the C executable for the rest."""

from __future__ import annotations

import importlib.util
import os
import re
import signal
import sys

from ._errors import Error
from ._library import find_built_file, get_options
from ._program import Program, capture, needs_capture, partition_program


def _run_capture_command(arguments: list[str]) -> None:
    import argparse

    parser = argparse.ArgumentParser(
        prog="python -m tpusim capture",
        usage="%(prog)s INPUT -o OUT.hlo [OPTIONS] [-- SCRIPT ARGUMENTS]",
        description="Turns a JAX script, StableHLO or unpartitioned HLO into the HLO of one device.",
    )
    parser.add_argument("input", metavar="INPUT", help="a .py script, or a module as text or binary")
    parser.add_argument("-o", "--output", metavar="OUT.hlo", help="where to write; else to standard output")
    parser.add_argument("--devices", metavar="N", type=int, help="how many devices the script sees")
    parser.add_argument("--module", metavar="NAME", help="stop the script when it first calls this function")
    parser.add_argument("--on", metavar="SLICE", help="the TPU that the script's libraries see")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, script_arguments = parser.parse_args(arguments[:split]), arguments[split + 1 :]

    if options.input.endswith(".py"):
        from ._script import lower_script

        if options.devices is not None and options.devices < 1:
            parser.error("--devices must be at least 1")
        lowering = lower_script(options.input, script_arguments, options.module, options.devices, options.on)
        program = partition_program(lowering.bytecode, options.input, lowering.get_parameter_values())
    elif options.devices is not None or options.module or script_arguments:
        parser.error("--devices, --module and arguments are for a script; a module has its own devices")
    else:
        program = capture(sys.stdin.buffer.read() if options.input == "-" else options.input)
    _write_program(program, options.output, options.on)


def _write_program(program: Program, path: str | None, on: str | None) -> None:
    import shlex

    if path in (None, "-"):
        sys.stdout.buffer.write(program.hlo.encode())
        sys.stdout.flush()
        return
    program.save(str(path))
    mesh = f" --mesh {','.join(map(str, program.mesh))}" if program.mesh else ""
    command = f"tpusim run {shlex.quote(str(path))} --on {on or 'SLICE'}{mesh}"
    print(f"tpusim: wrote {program.name}. Time it with: {command}", file=sys.stderr)


def _is_placed(arguments: list[str], side_option: str | None) -> bool:
    """Whether `arguments` place the devices: for all inputs, or in `side_option` (--a or --b) of diff."""
    prefix = f"(--|{side_option}[= ])" if side_option else "--"
    return bool(re.search(rf"(^| ){prefix}(mesh|devices|device-assignment)([= ]|$)", " ".join(arguments)))


def _capture_and_retry(input_indices: list[int], command_line: list[str]) -> int:
    """Runs `command_line` again, after capturing those of its inputs that still need XLA."""
    import subprocess
    import tempfile

    command = command_line[0]
    side_options = ("--a", "--b") if len(input_indices) == 2 else (None,)
    with tempfile.TemporaryDirectory(prefix="tpusim-") as directory:
        for index, side_option in zip(input_indices, side_options, strict=True):
            if not needs_capture(path := command_line[index]):
                continue
            program = capture(path)
            print(f"tpusim: captured {path} with XLA; `tpusim capture` saves the result", file=sys.stderr)
            os.mkdir(input_directory := os.path.join(directory, str(index)))
            command_line[index] = os.path.join(input_directory, os.path.basename(path))
            program.save(command_line[index])
            if program.mesh and "mesh" in get_options(command) and not _is_placed(command_line, side_option):
                mesh = f"mesh={','.join(map(str, program.mesh))}"
                command_line.append(f"{side_option}={mesh}" if side_option else f"--{mesh}")
        # Without TPUSIM_PYTHON, an input that cannot be captured is an error and not another attempt.
        environment = {name: value for name, value in os.environ.items() if name != "TPUSIM_PYTHON"}
        return subprocess.run([find_built_file("tpusim"), *command_line], env=environment).returncode


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the executable would inherit that
    if sys.argv[1:2] not in (["capture"], ["--capture-and-retry"]):
        if importlib.util.find_spec("jaxlib"):
            os.environ["TPUSIM_PYTHON"] = sys.executable
        os.execv(find_built_file("tpusim"), ["tpusim", *sys.argv[1:]])
    try:
        if sys.argv[1] != "capture":
            input_indices = [int(index) for index in sys.argv[2].split(",") if index != "0"]
            return _capture_and_retry(input_indices, sys.argv[3:])
        _run_capture_command(sys.argv[2:])
    except (Error, OSError) as error:
        print(f"tpusim: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
