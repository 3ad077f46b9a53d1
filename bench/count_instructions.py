#!/usr/bin/env python3
"""Checks configs/vector_ops.def against the instructions that the TPU compiler emits.

    bench/count_instructions.py DIRECTORY

DIRECTORY holds the final TPU7x bundles (*.llo) of primatrix/accelerator-microbenchmarks. A file computes
several ops and combines their results, so an op's count is that of the instructions on which its result
depends. Each row of the table that cites "FILE.llo %VALUE" is recounted; the exit status is 1 on a mismatch.
"""

import argparse
import re
import sys
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "configs" / "vector_ops.def"
ROW = re.compile(r'^COST\(\w+, (\w+), (\w+), (\d+), (\d+), "counted: (\w+\.llo) %(\d+)', re.MULTILINE)
INSTRUCTION = re.compile(r"%(?:vm?)?(\d+)\w* = (v[\w.]+)(.*?)(?=;;|\}\s*(?:/\*.*)?$)", re.MULTILINE)
OPERAND = re.compile(r"%(?:vm?)?(\d+)")
TRANSCENDENTAL = re.compile(r"v(pow2|log2|rcp|rsqrt|tanh|sinq|cosq)\.")
# Loads are counted with the op's operands, constants are hoisted out of loops, and a pop has its own slot.
NOT_ALU = re.compile(r"v(ld|mov|mmov|pop)\b")

Instructions = dict[str, tuple[str, list[str]]]


def read_instructions(path: Path) -> Instructions:
    """Maps the number of each vector value to its opcode and the numbers of its operands."""
    return {
        value: (opcode, OPERAND.findall(operands))
        for value, opcode, operands in INSTRUCTION.findall(path.read_text())
    }


def count_dependencies(instructions: Instructions, result: str) -> tuple[int, int]:
    """Returns the number of ALU and of transcendental instructions that compute `result`."""
    visited: set[str] = set()
    pending = [result]
    while pending:
        value = pending.pop()
        if value in instructions and value not in visited:
            visited.add(value)
            pending += instructions[value][1]
    opcodes = [instructions[value][0] for value in visited if not NOT_ALU.match(instructions[value][0])]
    transcendental_count = sum(bool(TRANSCENDENTAL.match(opcode)) for opcode in opcodes)
    return len(opcodes) - transcendental_count, transcendental_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    rows = ROW.findall(TABLE.read_text())
    mismatch_count = 0
    for number_type, opcode, alu, transcendental, file_name, result in rows:
        if not (directory / file_name).is_file():
            parser.error(f"{directory / file_name} does not exist")
        counted = count_dependencies(read_instructions(directory / file_name), result)
        expected = (int(alu), int(transcendental))
        mismatch_count += counted != expected
        verdict = "" if counted == expected else f"  MISMATCH: the table has {expected}"
        print(f"{number_type:6} {opcode:24} {counted[0]:4} ALU {counted[1]:2} transcendental{verdict}")
    return int(mismatch_count > 0 or not rows)


if __name__ == "__main__":
    sys.exit(main())
