"""Random MoE blocks in every spelling, whole or with one flaw."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from .gguf_writer import Tensor, write_gguf
from .graph import Graph, T, Value, real
from .testcase import Array

FLAWS: dict[str, str | None] = {
    "missing slot": "is missing from the sum",
    "repeated slot": "is added twice",
    "slots out of order": "not added from left to right",
    "wrong stride": "but this view has",
    "wrong offset": "but this view has",
    "partial sum is an output": "slots has another user",
    "weighted slots are an output": None,
    "gate is an output": "has a user outside the epilogue",
    "logits are an output": "have a user besides the router",
    "worst experts": "descending argsort",
    "groups masked with zero": "must be filled with -inf",
}
"""Each flaw, and a part of the remark that it earns. None is for a flaw that
only moves an op to another fusion."""

_Choice = TypeVar("_Choice")
_Activation = Callable[[Graph, Value, Value], Value]


def seeds(usual: int) -> range:
    """Set MOE_SEEDS for a longer search."""
    return range(int(os.environ.get("MOE_SEEDS", usual)))


def _situ(g: Graph, gate: Value, up: Value) -> Value:
    def cap(x: Value, beta: float) -> Value:
        return g.scale(g.unary("tanh", g.scale(x, 1 / beta)), beta)

    gated = g.binary("mul", cap(gate, 0.8), g.unary("sigmoid", gate))
    return g.binary("mul", gated, cap(up, 1.5))


def _glu(kind: str, parameters: str = "") -> _Activation:
    return lambda g, gate, up: g.glu(kind, gate, up, parameters)


_GATED: list[_Activation] = [
    *map(_glu, ["swiglu", "geglu", "geglu_erf", "reglu"]),
    _glu("swiglu_oai", "alpha 1.702 limit 1.0"),
    _glu("swiglu_clamp", "limit 1.0"),
    lambda g, gate, up: g.binary(
        "mul", g.clamp(g.unary("silu", gate), -math.inf, 0.7), g.clamp(up, -0.7, 0.7)
    ),
    _situ,
]
_UNGATED = [["silu"], ["gelu"], ["relu"], ["relu", "sqr"]]


class RandomBlock:
    def __init__(self, seed: int, flaw: str | None = None) -> None:
        self.rng = np.random.default_rng(seed)
        self.flaw = flaw
        self.hidden = self.pick(32, 63, 64, 96)
        self.experts = self.pick(8, 12, 16)
        self.used = self.pick(3, 4, 5) if flaw else self.pick(1, 2, 3, 4, 8)
        self.tokens = self.pick(1, 2, 7, 33)
        self.graph = self.new_graph()

        x = self.graph.input("x", (T, self.hidden))
        y = self._routed_experts(x, *self._route(x))
        if self.chance():
            y = self.graph.binary("add", y, self._shared_expert(x))
        if self.chance():
            y = self.graph.binary("add", y, x)
        self.graph.outputs["y"] = y

    def new_graph(self) -> Graph:
        return Graph(self.rng)

    def pick(self, *choices: _Choice) -> _Choice:
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def write_weights(self, path: Path) -> Path:
        tensors = {}
        for name, value in self.graph.weights.items():
            form = value.element.removeprefix("!moe.quant<").removesuffix(">")
            rms = 0.2 if name.startswith("bias") else None
            tensors[name] = (
                Tensor.of(self.rng.uniform(0.5, 1.5, value.shape))
                if name.startswith("scale")
                else Tensor.random(form, value.shape, self.rng, rms)
            )
        return write_gguf(path, {"general.architecture": "graph"}, tensors)

    def inputs(self) -> dict[str, Array]:
        """Supplied ids repeat, and some are out of range."""
        arrays: dict[str, Array] = {}
        for port in self.graph.inputs:
            shape = (self.tokens, *port.shape[1:])
            if port.element == "i32":
                ids = self.rng.integers(-1, self.experts + 1, shape, np.int32)
                ids[:, 0] %= self.experts
                arrays[port.name] = ids
            else:
                arrays[port.name] = self.rng.standard_normal(shape, np.float32)
        return arrays

    def _expose(self, flaw: str, value: Value) -> None:
        if self.flaw == flaw:
            self.graph.outputs["exposed"] = value

    def _matrix(self, *shape: int) -> Value:
        quantized = ("q8_0", "q4_0") if shape[-1] % 32 == 0 else ()
        return self.graph.weight("matrix", shape, self.pick("f16", "bf16", *quantized))

    def _route(self, x: Value) -> tuple[Value, Value]:
        g, experts, k = self.graph, self.experts, self.used
        routing = "top-k" if self.flaw else self.pick(*["top-k"] * 4, "ids", "external")
        if routing == "external":
            weights = g.input("route_weights", (T, k))
            return g.input("ids", (T, k), "i32"), g.reshape(weights, T, k, 1)

        logits = g.mul_mat(g.weight("router", (experts, self.hidden)), x)
        if self.chance():
            logits = g.binary("add", logits, g.weight("bias", (experts,)))
        self._expose("logits are an output", logits)
        gating = self.pick(["soft_max"], ["sigmoid"], ["softplus", "sqrt"], [])
        scores = functools.reduce(lambda v, op: g.unary(op, v), gating, logits)
        if routing == "ids":
            ids = g.input("ids", (T, k), "i32")
        else:
            ids = g.outputs["ids"] = self._select(self.pick(scores, scores, logits))

        weights = g.get_rows(g.reshape(scores, T, experts, 1), ids)
        weights = g.reshape(weights, T, k)
        if not gating:
            weights = g.unary("soft_max", weights)
        if self.chance():
            total = g.sum_rows(weights)
            guards = g.clamp(total, 2**-14, math.inf), g.scale(total, 1, 1e-20)
            weights = g.binary("div", weights, self.pick(*guards))
        weights = g.reshape(weights, T, k, 1)
        return ids, g.scale(weights, 2.5) if self.chance() else weights

    def _select(self, keys: Value) -> Value:
        g, groups, size = self.graph, 4, self.experts // 4
        if self.chance():
            keys = g.binary("add", keys, g.weight("bias", (self.experts,)))
        zero_mask = self.flaw == "groups masked with zero"
        if zero_mask or self.chance(0.3):
            rows = g.reshape(keys, T, groups, size)
            best = g.get_rows(g.reshape(rows, T, groups, size, 1), g.top_k(rows, 2))
            ranks = g.reshape(g.sum_rows(g.reshape(best, T, groups, 2)), T, groups)
            used = g.top_k(ranks, self.pick(2, 3, 4))
            mask = g.unary("fill", rows, f"with {real(0 if zero_mask else -math.inf)}")
            rows = g.call("set_rows", (mask, g.get_rows(rows, used), used), rows.shape)
            keys = g.reshape(rows, T, self.experts)
        order = "asc" if self.flaw == "worst experts" else "desc"
        return g.top_k(keys, self.used, order)

    def _expert_product(self, x: Value, ids: Value, width: int) -> Value:
        g, experts = self.graph, self.experts
        matrix = self._matrix(experts, width, x.shape[-1])
        y = g.call("mul_mat_id", (matrix, x, ids), (T, self.used, width))
        if self.chance(0.3):
            table = g.reshape(g.weight("scale", (experts,)), 1, experts, 1)
            table = g.convert("repeat", table, (T, experts, 1))
            y = g.binary("mul", y, g.get_rows(table, ids))
        if self.chance(0.3):
            y = g.call("add_id", (y, g.weight("bias", (experts, width)), ids), y.shape)
        return y

    def _dense_product(self, x: Value, width: int) -> Value:
        g = self.graph
        y = g.mul_mat(self._matrix(width, x.shape[-1]), x)
        return g.binary("add", y, g.weight("bias", (width,))) if self.chance(0.2) else y

    def _activate(self, project: Callable[[int], Value]) -> Value:
        g, width = self.graph, self.pick(32, 45, 64)
        if not self.flaw and self.chance(0.25):
            ops = self.pick(*_UNGATED)
            return functools.reduce(lambda v, op: g.unary(op, v), ops, project(width))
        if self.chance():
            gate, up = project(width), project(width)
        else:
            both = project(2 * width)
            gate, up = g.columns(both, 0, width), g.columns(both, width, width)
        self._expose("gate is an output", gate)
        return self.pick(*_GATED)(g, gate, up)

    def _routed_experts(self, x: Value, ids: Value, weights: Value) -> Value:
        g = self.graph
        rows = g.reshape(x, T, 1, self.hidden)
        weighs_first = not self.flaw and self.chance(0.2)
        if weighs_first:
            repeated = g.convert("repeat", rows, (T, self.used, self.hidden))
            rows = g.binary("mul", repeated, weights)
        hidden = self._activate(lambda width: self._expert_product(rows, ids, width))
        slots = self._expert_product(hidden, ids, self.hidden)
        return self._sum(slots if weighs_first else g.binary("mul", slots, weights))

    def _sum(self, slots: Value) -> Value:
        g, (per_token, per_slot, _) = self.graph, slots.strides
        self._expose("weighted slots are an output", slots)
        order = [*range(self.used)]
        order = {
            "missing slot": order[:1] + order[2:],
            "repeated slot": order[:2] + order[1:],
            "slots out of order": order[::-1],
        }.get(self.flaw or "", order)
        places = [(slot * per_slot, (per_token, 4)) for slot in order]
        if self.flaw == "wrong stride":
            places[0] = (0, (per_token, 8))
        if self.flaw == "wrong offset":
            places[0] = (4, (per_token, 4))

        total, *views = [g.view(slots, (T, self.hidden), *place) for place in places]
        for index, view in enumerate(views):
            total = g.binary("add", total, view)
            if index == 0:
                self._expose("partial sum is an output", total)
        return total if views else g.convert("cont", total, total.shape)

    def _shared_expert(self, x: Value) -> Value:
        g = self.graph
        hidden = self._activate(lambda width: self._dense_product(x, width))
        y = self._dense_product(hidden, self.hidden)
        if self.chance():
            return y
        logit = g.mul_mat(g.weight("gate", (1, self.hidden)), x)
        gates = (
            g.unary("sigmoid", logit),
            g.binary("div", g.unary("silu", logit), logit),
        )
        return g.binary("mul", y, self.pick(*gates))
