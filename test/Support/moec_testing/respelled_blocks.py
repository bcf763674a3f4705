"""Random blocks as other programs write them: with a fixed token count, with
weights as arguments, and with reshapes around any elementwise op."""

import math
from collections.abc import Callable

import numpy as np

from .graph import Graph, Shape, T, Value
from .random_blocks import RandomBlock
from .testcase import Array


class RespelledGraph(Graph):
    """Draws from a generator of its own, so the block is that of a `Graph`."""

    def __init__(self, seed: int, fixed: bool, weights_are_ports: bool) -> None:
        super().__init__()
        self.spelling = np.random.default_rng(seed)
        self.fixed = fixed
        self.weights_are_ports = weights_are_ports
        self.tokens = T

    def weight(self, role: str, shape: Shape, form: str = "f32") -> Value:
        if not self.weights_are_ports:
            return super().weight(role, shape, form)
        name = f"{role}.{len(self.inputs)}"
        if form not in ("f16", "bf16"):
            return self.input(name, shape)
        port = self.input(name, shape, form)
        return self._add(f"cast {port} : {port.type} -> {{r}}", (port,), shape)

    def unary(self, op: str, x: Value, parameters: str = "") -> Value:
        build = super().unary
        return self._respell(lambda v: build(op, v, parameters), x, op=op)

    def glu(self, kind: str, gate: Value, up: Value, parameters: str = "") -> Value:
        build = super().glu
        return self._respell(lambda g, u: build(kind, g, u, parameters), gate, up)

    def binary(self, op: str, a: Value, b: Value) -> Value:
        build = super().binary
        return self._respell(lambda x, y: build(op, x, y), a, b)

    def text(self) -> str:
        text = super().text()
        return text.replace("?x", f"{self.tokens}x") if self.fixed else text

    def _respell(
        self, build: Callable[..., Value], *operands: Value, op: str = ""
    ) -> Value:
        shape, count = operands[0].shape, self.tokens
        spellings: list[Callable[[Shape], Shape]] = [lambda s: (T, 1, *s[1:])]
        if self.fixed:
            spellings.append(lambda s: (1, *s))
            spellings.append(lambda s: (count * math.prod(s[1:-1]), s[-1]))
        if self.fixed and count == 1:
            spellings.append(lambda s: s[1:])
        if op != "soft_max" and all(v.shape == shape for v in operands):
            spellings.append(lambda s: (T, math.prod(s[1:])))
            if self.fixed:
                spellings.append(lambda s: (count * math.prod(s[1:]),))
        if self.spelling.random() < 0.5:
            return build(*operands)
        spell = spellings[self.spelling.integers(len(spellings))]
        others = [
            self.reshape(v, *spell(v.shape)) if v.shape[0] == T else v for v in operands
        ]
        return self.reshape(build(*others), *shape)


class RespelledBlock(RandomBlock):
    """`tokens` is a count to fix, the name of a size to equal, or None for T."""

    def __init__(
        self,
        seed: int,
        tokens: int | str | None,
        weights_are_ports: bool = False,
        flaw: str | None = None,
    ) -> None:
        self._wanted = tokens
        self._respelled = RespelledGraph(seed, tokens is not None, weights_are_ports)
        super().__init__(seed, flaw)

    def new_graph(self) -> Graph:
        if isinstance(self._wanted, str):
            self.tokens = getattr(self, self._wanted)
        elif self._wanted:
            self.tokens = self._wanted
        self._respelled.rng, self._respelled.tokens = self.rng, self.tokens
        return self._respelled

    def inputs(self) -> dict[str, Array]:
        arrays = super().inputs()
        for port in self.graph.inputs:
            if port.name.startswith("scale"):
                arrays[port.name] = self.rng.uniform(0.5, 1.5, port.shape)
            elif port.shape[0] != T:
                values = self.rng.standard_normal(port.shape)
                arrays[port.name] = values / math.sqrt(port.shape[-1])
        return {
            name: array.astype(np.float32) if array.dtype.kind == "f" else array
            for name, array in arrays.items()
        }
