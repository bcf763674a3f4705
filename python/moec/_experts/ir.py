"""Writes the body of a function in the `moe` dialect."""

import struct
from typing import NamedTuple

TOKENS = -1


class UnsupportedError(Exception):
    """Says why a module of experts cannot be compiled."""


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    element: str = "f32"

    def __str__(self) -> str:
        return f"%{self.name}"

    @property
    def type(self) -> str:
        sizes = "".join("?x" if size == TOKENS else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"


def real(number: float) -> str:
    """As bits, the one spelling that serves for infinity too."""
    try:
        return "0x" + struct.pack(">f", number).hex().upper()
    except OverflowError:
        raise UnsupportedError(f"the constant {number} does not fit f32") from None


class Body:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def _add(self, text: str, shape: tuple[int, ...], element: str = "f32") -> Value:
        """`text` lacks only the result's type."""
        result = Value(str(len(self.lines)), shape, element)
        self.lines.append(f"{result} = moe.{text} {result.type}")
        return result

    def weight(
        self,
        name: str,
        shape: tuple[int, ...],
        element: str,
        column_major: bool = False,
    ) -> Value:
        order = " column_major" * column_major
        return self._add(f'weight "{name}"{order} :', shape, element)

    def unary(self, op: str, x: Value, parameters: str = "") -> Value:
        return self._add(f"{op} {x} {parameters} :", x.shape)

    def call(self, op: str, shape: tuple[int, ...], *operands: Value) -> Value:
        names = ", ".join(map(str, operands))
        types = ", ".join(operand.type for operand in operands)
        return self._add(f"{op} {names} : ({types}) ->", shape)

    def reshape(self, x: Value, *shape: int) -> Value:
        return self._add(f"reshape {x} : {x.type} ->", shape)

    def repeat(self, x: Value, *shape: int) -> Value:
        return self._add(f"repeat {x} : {x.type} ->", shape)

    def cast(self, x: Value, element: str) -> Value:
        if x.element == element:
            return x
        return self._add(f"cast {x} : {x.type} ->", x.shape, element)

    def columns(self, rows: Value, first: int, count: int) -> Value:
        _, slots, width = rows.shape
        if count == width:
            return rows
        place = f"offset {4 * first} strides {[4 * slots * width, 4 * width, 4]}"
        return self._add(
            f"view {rows} {place} : {rows.type} ->", (TOKENS, slots, count)
        )

    def slot(self, rows: Value, index: int) -> Value:
        _, slots, width = rows.shape
        place = f"offset {4 * index * width} strides {[4 * slots * width, 4]}"
        return self._add(f"view {rows} {place} : {rows.type} ->", (TOKENS, width))
