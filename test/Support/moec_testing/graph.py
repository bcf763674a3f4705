"""Writes graphs of ggml's primitives as `moe` IR."""

import functools
import heapq
import math
import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

T = -1
"""The token count, as a dimension."""

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str = "f32"

    def __str__(self) -> str:
        return f"%{self.name}"

    @property
    def type(self) -> str:
        sizes = "".join("?x" if size == T else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return tuple(4 * math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))


def real(number: float) -> str:
    """As bits, the one spelling that serves for infinity too."""
    return "0x" + struct.pack(">f", number).hex().upper()


class Graph:
    """With `rng`, operands that commute are swapped and ops are shuffled."""

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        self.rng = rng
        self.inputs: list[Value] = []
        self.outputs: dict[str, Value] = {}
        self.weights: dict[str, Value] = {}
        self._ops: list[tuple[Value, tuple[Value, ...], str]] = []

    def input(self, name: str, shape: Shape, element: str = "f32") -> Value:
        self.inputs.append(Value(name, shape, element))
        return self.inputs[-1]

    def weight(self, role: str, shape: Shape, form: str = "f32") -> Value:
        name = f"{role}.{len(self.weights)}"
        is_plain = form in ("f32", "f16", "bf16")
        element = form if is_plain else f"!moe.quant<{form}>"
        self.weights[name] = self._add(f'weight "{name}" : {{r}}', (), shape, element)
        return self.weights[name]

    def unary(self, op: str, x: Value, parameters: str = "") -> Value:
        return self._add(f"{op} {x} {parameters} : {{r}}", (x,), x.shape)

    def scale(self, x: Value, factor: float, bias: float = 0) -> Value:
        plus = f" plus {real(bias)}" if bias else ""
        return self.unary("scale", x, f"by {real(factor)}{plus}")

    def clamp(self, x: Value, low: float, high: float) -> Value:
        return self.unary("clamp", x, f"min {real(low)} max {real(high)}")

    def glu(self, kind: str, gate: Value, up: Value, parameters: str = "") -> Value:
        text = f"glu {kind} {gate}, {up} {parameters} : {{r}}"
        return self._add(text, (gate, up), gate.shape)

    def binary(self, op: str, a: Value, b: Value) -> Value:
        """`b` broadcasts to `a`."""
        swap = op in ("add", "mul") and self.rng is not None and self.rng.random() < 0.5
        return self.call(op, (b, a) if swap else (a, b), a.shape)

    def call(self, op: str, operands: tuple[Value, ...], shape: Shape) -> Value:
        values = ", ".join(map(str, operands))
        types = ", ".join(operand.type for operand in operands)
        return self._add(f"{op} {values} : ({types}) -> {{r}}", operands, shape)

    def mul_mat(self, weight: Value, x: Value) -> Value:
        return self.call("mul_mat", (weight, x), (*x.shape[:-1], weight.shape[0]))

    def get_rows(self, table: Value, ids: Value) -> Value:
        return self.call("get_rows", (table, ids), (*ids.shape, table.shape[-1]))

    def convert(self, op: str, x: Value, shape: Shape, parameters: str = "") -> Value:
        element = "i32" if op.startswith("argsort") else x.element
        text = f"{op} {x} {parameters} : {x.type} -> {{r}}"
        return self._add(text, (x,), shape, element)

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.convert("reshape", x, shape)

    def sum_rows(self, x: Value) -> Value:
        return self.convert("sum_rows", x, (*x.shape[:-1], 1))

    def view(self, x: Value, shape: Shape, offset: int, strides: Shape) -> Value:
        return self.convert("view", x, shape, f"offset {offset} strides {[*strides]}")

    def columns(self, x: Value, first: int, count: int) -> Value:
        return self.view(x, (*x.shape[:-1], count), 4 * first, x.strides)

    def top_k(self, keys: Value, k: int, order: str = "desc") -> Value:
        return self.columns(self.convert(f"argsort {order}", keys, keys.shape), 0, k)

    def sum_slots(self, rows: Value) -> Value:
        (_, slots, width), (per_token, per_slot, _) = rows.shape, rows.strides
        views = [
            self.view(rows, (T, width), slot * per_slot, (per_token, 4))
            for slot in range(slots)
        ]
        return functools.reduce(functools.partial(self.binary, "add"), views)

    def text(self) -> str:
        arguments = [f'{v}: {v.type} {{moe.name = "{v.name}"}}' for v in self.inputs]
        results = [f'{v.type} {{moe.name = "{n}"}}' for n, v in self.outputs.items()]
        values = ", ".join(map(str, self.outputs.values()))
        types = ", ".join(value.type for value in self.outputs.values())
        header = f"func.func @graph({', '.join(arguments)}) -> ({', '.join(results)})"
        lines = [*self._ordered_ops(), f"return {values} : {types}"]
        return header + " {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def _add(
        self, text: str, operands: tuple[Value, ...], shape: Shape, element: str = "f32"
    ) -> Value:
        result = Value(f"v{len(self._ops)}", shape, element)
        line = f"{result} = moe.{text.replace('{r}', result.type)}"
        self._ops.append((result, operands, line))
        return result

    def _ordered_ops(self) -> list[str]:
        """Any order in which each value is defined before its uses."""
        count = len(self._ops)
        ranks = range(count) if self.rng is None else self.rng.permutation(count)
        missing = [set(operands) - set(self.inputs) for _, operands, _ in self._ops]
        users = defaultdict(list)
        for index, operands in enumerate(missing):
            for operand in operands:
                users[operand].append(index)
        ready = sorted((ranks[i], i) for i in range(count) if not missing[i])
        lines = []
        while ready:
            result, _, line = self._ops[heapq.heappop(ready)[1]]
            lines.append(line)
            for user in users[result]:
                missing[user].remove(result)
                if not missing[user]:
                    heapq.heappush(ready, (ranks[user], user))
        return lines
