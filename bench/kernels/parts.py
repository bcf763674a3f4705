"""Jobs that time something else than the routed experts: a whole block and each of
its launches, and the sort, the reduction and a grouped GEMM alone."""

import importlib
import json
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bench.kernels.accuracy import (
    PEER_ERROR_LIMIT,
    Reference,
    error_limit,
    relative_error,
)
from bench.kernels.graphs import Source, lone_gemm, lone_reduction, lone_sort, run_tool
from bench.kernels.machine import Machine, Setup
from bench.kernels.moec_side import Arrays, Moec
from bench.kernels.native import BenchError
from bench.kernels.results import Part
from bench.kernels.workers import Steps
from bench.kernels.workload import (
    MAX_CALLS,
    TYPES,
    Experts,
    Weights,
    random_activations,
    random_matrices,
)

T = TypeVar("T")

SORTED_PAIRS = 65_536
SORT_LIMIT_US = 15
REDUCED_TOKENS = 2048
REDUCTION_PERCENT = 85
MOST_LAUNCHES_AT_ONE_TOKEN = 3
_BF16 = TYPES["bf16"]


def _require(outcome: T | BenchError) -> T:
    if isinstance(outcome, BenchError):
        raise outcome
    return outcome


def _time_launches(
    setup: Setup, source: Source, tokens: tuple[int, ...]
) -> list[dict[str, Any]]:
    counts = ",".join(map(str, tokens))
    command = (setup.tools / "moe-bench", setup.artifact(source.name), "--launches")
    patience = 40 if setup.on_gpu else None
    output = run_tool(*command, "--tokens", counts, "--json", seconds=patience)
    return list(json.loads(output)["cells"])


def _list_launches(cell: dict[str, Any]) -> str:
    return ", ".join(f"{k['kernel']} {k['microseconds']:.1f}" for k in cell["launches"])


def _spent_in(cell: dict[str, Any], word: str) -> float:
    return sum(k["microseconds"] for k in cell["launches"] if word in k["kernel"])


def _time_graph(
    setup: Setup,
    source: Source,
    inputs_of_calls: list[Arrays],
    outputs: Arrays,
    weights: Weights,
) -> float:
    with ExitStack() as cleanup:
        moec = Moec(setup.artifact(source.name), setup, cleanup)
        moec.bind(weights)
        return 1e6 * moec.run(inputs_of_calls, outputs)


def _share_of_copy(name: str, moved: int, us: float, machine: Machine) -> list[Part]:
    if not machine.bytes_per_second or us <= 0:
        return []
    percent = 1e8 * moved / us / machine.bytes_per_second
    detail = f"{moved / 1e6:.0f} MB in {us:.1f} us"
    unit = "% of the copy bandwidth"
    return [Part(name, percent, unit, at_least=REDUCTION_PERCENT, detail=detail)]


@dataclass(frozen=True)
class BlockJob:
    """With the model's own router, shared expert, biases and activation."""

    experts: Experts
    tokens: tuple[int, ...]
    uses_torch = False

    @property
    def source(self) -> Source:
        model = replace(self.experts.model, weights=self.experts.format.name)
        return Source(f"{self.experts.name}-block", model, max(self.tokens))

    def run(self, setup: Setup, machine: Machine, steps: Steps) -> list[Part]:
        with steps.turn():
            cells = _time_launches(setup, self.source, self.tokens)
        model, parts = self.experts.model, []
        for cell in cells:
            tokens, launches = cell["tokens"], cell["launches"]
            name = f"{self.experts.shape_name} {self.experts.format.name} {tokens}"
            detail = _list_launches(cell)
            parts.append(Part(f"block {name}", cell["microseconds"], detail=detail))
            if tokens == 1:
                most = MOST_LAUNCHES_AT_ONE_TOKEN
                parts.append(Part(f"launches {name}", len(launches), "", at_most=most))
            sort_us = _spent_in(cell, "sort")
            if sort_us and (tokens * model.used, model.experts) == (SORTED_PAIRS, 256):
                parts.append(Part(f"sort in {name}", sort_us, at_most=SORT_LIMIT_US))
        return parts


@dataclass(frozen=True)
class SortJob:
    tokens: int = SORTED_PAIRS // 8
    used: int = 8
    experts: int = 256
    uses_torch = False

    @property
    def source(self) -> Source:
        graph = lone_sort(self.experts, self.used)
        return Source(f"sort-{self.tokens}", graph, self.tokens)

    def run(self, setup: Setup, machine: Machine, steps: Steps) -> list[Part]:
        shape = (MAX_CALLS, self.tokens, self.used)
        ids = np.random.default_rng(0).integers(0, self.experts, shape, np.int32)
        order, position = np.empty((2, *shape[1:]), np.int32)
        outputs = [order, position, np.empty(self.experts, np.int32)]
        inputs: list[Arrays] = [[of_call] for of_call in ids]
        action = partial(_time_graph, setup, self.source, inputs, outputs, {})
        with steps.turn():
            us = _require(steps.attempt("moec", action))
        if not np.array_equal(order.ravel(), np.argsort(ids[-1], None, "stable")):
            raise BenchError("WRONG: the order is not a stable sort's")
        name = f"sort alone, {order.size} pairs over {self.experts} experts"
        return [Part(name, us, at_most=SORT_LIMIT_US)]


@dataclass(frozen=True)
class ReductionJob:
    tokens: int = REDUCED_TOKENS
    used: int = 8
    width: int = 2048
    uses_torch = False

    @property
    def source(self) -> Source:
        graph = lone_reduction(self.used, self.width)
        return Source(f"reduction-{self.tokens}", graph, self.tokens)

    def run(self, setup: Setup, machine: Machine, steps: Steps) -> list[Part]:
        slots = random_activations((self.tokens, self.used, self.width))
        factors = random_activations((self.tokens, self.used))
        y = np.empty((self.tokens, self.width), np.float32)
        inputs: list[Arrays] = [[slots, factors]] * 4
        action = partial(_time_graph, setup, self.source, inputs, [y], {})
        with steps.turn():
            us = _require(steps.attempt("moec", action))
        exact = np.einsum("tkw,tk->tw", slots, factors, dtype=np.float64)
        if (error := relative_error(y, exact)) > 1e-6:
            raise BenchError(f"WRONG: the error is {error:.1e}")
        name = f"reduction alone, f32 {self.tokens}x{self.used}x{self.width}"
        moved = slots.nbytes + y.nbytes
        return _share_of_copy(name, moved, us, machine) or [Part(name, us)]


@dataclass(frozen=True)
class GemmJob:
    """moec transposes [E, K, N] as it loads it, so one time serves both orders."""

    experts: int = 16
    rows: int = 256
    columns: int = 16384
    depth: int = 5120
    uses_torch = True

    @property
    def source(self) -> Source:
        graph = lone_gemm(self.experts, self.columns, self.depth)
        return Source(f"gemm-{self.columns}", graph, self.rows)

    def run(self, setup: Setup, machine: Machine, steps: Steps) -> list[Part]:
        shape = (self.experts, self.columns, self.depth)
        weights = random_matrices(_BF16, {"weight": shape})
        x = random_activations((self.rows, self.experts, self.depth))
        ids = np.tile(np.arange(self.experts, dtype=np.int32), (self.rows, 1))
        y = np.empty((self.rows, self.experts, self.columns), np.float32)
        by_expert = np.ascontiguousarray(x.swapaxes(0, 1))
        with suppress(Exception):  # It is slow, so it comes before the turn.
            importlib.import_module("bench.peers.torch_side")

        def time_torch(transposed: bool) -> Any:
            from bench.peers.torch_side import time_grouped_mm

            return time_grouped_mm(setup, by_expert, weights["weight"], transposed)

        action = partial(_time_graph, setup, self.source, [[x, ids]], [y], weights)

        def trace() -> float:
            from bench.peers.torch_side import time_kernel

            return time_kernel(action, "gemm")

        with steps.turn():
            _require(steps.attempt("moec", action))
            # moe-bench runs for longer than torch does, and so at lower clocks.
            traced = steps.attempt("trace", trace) if setup.on_cuda else None
            peers = {
                order: steps.attempt(order, partial(time_torch, order == "[E,K,N]"), 60)
                for order in ("[E,N,K]", "[E,K,N]")
            }
            (cell,) = _time_launches(setup, self.source, (self.rows,))
        last = by_expert[-1, -2:].astype(np.float64)
        exact = Reference(_BF16, weights, None).multiply("weight", -1, last)
        if (error := relative_error(y[-2:, -1], exact)) > error_limit(_BF16):
            raise BenchError(f"WRONG: the error is {error:.1e}")

        us = _spent_in(cell, "gemm") or cell["microseconds"]
        us = traced if isinstance(traced, float) else us
        name = f"GEMM alone, {self.experts}x{self.rows} rows"
        name += f", N {self.columns}, K {self.depth}"
        rate = f"{2e-6 * y.size * self.depth / us:.0f} TFLOP/s"
        parts = [Part(name, us, detail=f"{rate}; {_list_launches(cell)}")]
        for order, peer in peers.items():
            part = Part(f"{name}, over torch on {order}", unit="x", at_least=1)
            if isinstance(peer, BenchError):
                part.detail = f"no torch: {peer}"
            elif relative_error(peer.y[-1, -2:], exact) > PEER_ERROR_LIMIT:
                part.detail = "no torch: its result is wrong"
            else:
                part.value = 1e6 * peer.seconds / us
                part.detail = f"torch takes {1e6 * peer.seconds:.1f} us"
            parts.append(part)
        return parts
