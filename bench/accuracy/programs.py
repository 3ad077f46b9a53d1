"""Writes the HLO of small programs, as JAX would before compiling."""

from collections.abc import Sequence
from typing import NamedTuple


class Value(NamedTuple):
    name: str
    dtype: str
    dims: tuple[int, ...]


def format_list(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


class Program:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.combiners: dict[str, str] = {}
        self.parameters = 0

    def emit(self, dtype: str, dims: Sequence[int], text: str) -> Value:
        value = Value(f"v{len(self.lines)}", dtype, tuple(dims))
        self.lines.append(f"{value.name} = {dtype}[{format_list(dims)}] {text}")
        return value

    def parameter(self, dtype: str, *dims: int) -> Value:
        self.parameters += 1
        return self.emit(dtype, dims, f"parameter({self.parameters - 1})")

    def broadcast(self, value: Value, like: Value, dimensions: Sequence[int]) -> Value:
        return self.emit(
            value.dtype, like.dims, f"broadcast({value.name}), dimensions={{{format_list(dimensions)}}}"
        )

    def apply(self, opcode: str, first: Value, *others: Value | float) -> Value:
        """Emits an elementwise op. A Python number is broadcast to the shape of `first`."""
        names = [first.name]
        for other in others:
            if not isinstance(other, Value):
                other = self.broadcast(self.emit(first.dtype, (), f"constant({other})"), first, ())
            names.append(other.name)
        return self.emit(first.dtype, first.dims, f"{opcode}({', '.join(names)})")

    def convert(self, value: Value, dtype: str) -> Value:
        return value if value.dtype == dtype else self.emit(dtype, value.dims, f"convert({value.name})")

    def reduce_rows(self, opcode: str, value: Value) -> Value:
        """Reduces the last dimension with `add` or `maximum`."""
        name, scalar = f"{opcode}_{value.dtype}", f"{value.dtype}[]"
        self.combiners[name] = (
            f"{name} {{\n  a = {scalar} parameter(0)\n  b = {scalar} parameter(1)\n"
            f"  ROOT c = {scalar} {opcode}(a, b)\n}}\n"
        )
        start = self.emit(value.dtype, (), "constant(0)" if opcode == "add" else "constant(-inf)")
        text = f"reduce({value.name}, {start.name}), dimensions={{{len(value.dims) - 1}}}, to_apply={name}"
        return self.emit(value.dtype, value.dims[:-1], text)

    def apply_to_rows(self, opcode: str, value: Value, each_row: Value) -> Value:
        return self.apply(opcode, value, self.broadcast(each_row, value, range(len(each_row.dims))))

    def matmul(self, lhs: Value, rhs: Value, dtype: str = "", transposed: bool = False) -> Value:
        """Contracts the last dimension of `lhs` with the rows of `rhs`, or its columns if `transposed`."""
        last = len(lhs.dims) - 1
        batch = format_list(range(last - 1))
        text = (
            f"dot({lhs.name}, {rhs.name}), lhs_batch_dims={{{batch}}}, lhs_contracting_dims={{{last}}}, "
            f"rhs_batch_dims={{{batch}}}, rhs_contracting_dims={{{last if transposed else last - 1}}}"
        )
        return self.emit(dtype or lhs.dtype, (*lhs.dims[:-1], rhs.dims[-2 if transposed else -1]), text)

    def format_hlo(self) -> str:
        """Returns the module's text, with the last value as its root."""
        body = "".join(f"  {line}\n" for line in self.lines[:-1]) + f"  ROOT {self.lines[-1]}\n"
        return f"HloModule measured\n{''.join(self.combiners.values())}ENTRY main {{\n{body}}}\n"
