"""Converts one op of XProf's exported tables into a standalone module.

The tables list a fusion's instructions by indentation, in no order, and without parameters or a root.
"""

import re
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

INSTRUCTION = re.compile(r"%(?P<name>\S+) = (?P<shape>\(.*?\)|\S+) (?P<opcode>[a-z][\w-]*)\(")
ARRAY = r"\w+\[[\d,]*\]\S*?"
OPERAND = re.compile(rf"({ARRAY}) %([\w.-]+)")


class Op(NamedTuple):
    text: str
    body: list["Op"]


def read_listing(text: str) -> dict[str, Op]:
    """The outermost ops by name."""
    outermost: list[Op] = []
    open_bodies = [outermost]
    for line in filter(str.strip, text.splitlines()):
        del open_bodies[(len(line) - len(line.lstrip())) // 2 + 1 :]
        open_bodies[-1].append(op := Op(line.strip(), []))
        open_bodies.append(op.body)
    return {get_field(op, "name"): op for op in outermost}


def get_field(op: Op, name: str) -> str:
    match = INSTRUCTION.match(op.text)
    assert match, op.text
    return match[name]


def find_roots(shape: str, body: Sequence[Op], order: Sequence[str]) -> Iterator[str]:
    """Yields an instruction per result array, of the same shape: one without users, else the latest."""
    used = {name for op in body for _, name in OPERAND.findall(op.text)}
    remaining = sorted(
        body, key=lambda op: (get_field(op, "name") in used, -order.index(get_field(op, "name")))
    )
    for array in re.findall(r"\w+\[[\d,]*\]", shape):
        remaining.remove(
            op := next((op for op in remaining if get_field(op, "shape").startswith(array)), remaining[0])
        )
        yield f"%{get_field(op, 'name')}"


def list_parameters(op: Op) -> Iterator[str]:
    """Yields the fusion's parameters, matched by the number in their name or else by their dimensions."""
    defined = {get_field(inner, "name") for inner in op.body}
    free = {
        name: shape for inner in op.body for shape, name in OPERAND.findall(inner.text) if name not in defined
    }
    for number, (shape, _) in enumerate(OPERAND.findall(op.text)):
        names = [name for name in free if re.match(rf"param_{number}\b", name)] or [
            name for name in free if not name.startswith("param_") and free[name].split("{")[0] in shape
        ]
        name = names[0] if names else f"unused.{number}"
        free.pop(name, None)
        yield f"%{name} = {shape} parameter({number})"


def list_computations(op: Op) -> Iterator[str]:
    """Yields the op's callees in post order. The tables omit reducers, so each is assumed to be add."""
    if applied := re.search(r"to_apply=(%[\w.-]+)", op.text):
        scalar = get_field(op, "shape").lstrip("(").split("[")[0] + "[]"
        yield (
            f"{applied[1]} {{\n a = {scalar} parameter(0)\n b = {scalar} parameter(1)\n"
            f" ROOT c = {scalar} add(a, b)\n}}"
        )
    if not op.body:
        return
    for inner in op.body:
        yield from list_computations(inner)
    text = {get_field(inner, "name"): inner.text for inner in op.body}
    uses = {name: [used for _, used in OPERAND.findall(line)] for name, line in text.items()}
    lines = list(list_parameters(op))
    order = list(TopologicalSorter(uses).static_order())
    lines += [text[name] for name in order if name in text]
    shape = get_field(op, "shape")
    combine = "tuple" if shape.startswith("(") else "bitcast"
    lines.append(f"ROOT result = {shape} {combine}({', '.join(find_roots(shape, op.body, order))})")
    yield re.findall(r"calls=(%[\w.-]+)", op.text)[0] + " {\n " + "\n ".join(lines) + "\n}"


def build_module(op: Op) -> str:
    operands = {name: shape for shape, name in OPERAND.findall(op.text)}
    entry = [
        f"%{name} = {shape} parameter({number})" for number, (name, shape) in enumerate(operands.items())
    ]
    callees = "\n".join(dict.fromkeys(list_computations(op)))
    text = f"HloModule op, is_scheduled=true\n{callees}\nENTRY main {{\n " + "\n ".join(
        [*entry, f"ROOT {op.text}\n}}\n"]
    )
    return re.sub(r", sharding=\{.*\}", "", text)
