"""Measures and checks the routed experts of one shape and type, on every side."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

from bench.kernels.accuracy import (
    PEER_ERROR_LIMIT,
    Reference,
    choose_tokens,
    error_limit,
    relative_error,
)
from bench.kernels.graphs import Source, routed_experts
from bench.kernels.machine import Machine, Setup
from bench.kernels.moec_side import Moec
from bench.kernels.native import BenchError
from bench.kernels.results import Cell, Side
from bench.kernels.timing import Measurement
from bench.kernels.workers import Steps
from bench.kernels.workload import MAX_CALLS, Call, Experts, Weights, random_activations
from bench.peers.catalog import BASELINES, PEERS
from bench.peers.ggml_side import GgmlExperts

Key = tuple[int, str]
"""A cell's token count and routing."""
Outcome = Measurement | BenchError
Measure = Callable[[list[Call]], Measurement]

_PATIENCE_SECONDS = {"moec": 20, "ggml": 20, "sonic_moe": 400}
_COMPILING_SECONDS = 120
"""The patience with the other sides, which may have to compile."""


@dataclass(frozen=True)
class LayerJob:
    preset: str
    experts: Experts
    tokens: tuple[int, ...]
    routings: tuple[str, ...]
    peers: tuple[str, ...]
    rivals_at: tuple[int, ...] = ()
    """If given, peers that are no baseline get these counts, and the first routing."""

    @property
    def uses_torch(self) -> bool:
        return "ggml" not in self.experts.peers

    @property
    def source(self) -> Source:
        experts, most = self.experts, max(self.tokens)
        flags = (f"--activations={experts.activations}",)
        return Source(f"{experts.name}-{most}", routed_experts(experts), most, flags)

    def cells_of(self, side: str) -> list[Key]:
        keys = list(product(self.tokens, self.routings))
        if side == "moec":
            return sorted({key for p in self.peers for key in self.cells_of(p)})
        if side in BASELINES or not self.rivals_at:
            return keys
        return [key for key in keys[:: len(self.routings)] if key[0] in self.rivals_at]

    def counts_of(self, side: str) -> list[int]:
        return sorted({tokens for tokens, _ in self.cells_of(side)})

    def run(self, setup: Setup, machine: Machine, steps: Steps) -> list[Cell]:
        experts = self.experts
        weights = experts.weights()
        shape = (max(self.tokens) + MAX_CALLS, experts.model.hidden)
        rows = random_activations(shape, experts.activations)
        batches = {key: experts.calls(rows, *key) for key in self.cells_of("moec")}
        if self.uses_torch:
            with suppress(Exception):  # It is slow, so it comes before the turn.
                importlib.import_module("bench.peers.vllm_side")
        outcomes: dict[Key, dict[str, Outcome]] = {key: {} for key in batches}
        with steps.turn(), ExitStack() as cleanup:
            upload = cache(partial(self._upload, setup, weights, cleanup))
            for side in ("moec", *self.peers):
                load = partial(self._load, side, setup, weights, upload)
                own = {key: batches[key] for key in self.cells_of(side)}
                for key, outcome in _measure(side, load, steps, own).items():
                    outcomes[key][side] = outcome
        cells = [
            Cell(
                *(self.preset, experts.shape_name, experts.type_name, *key),
                floor_us=machine.floor_us(experts, batches[key]),
                sides={name: _record(outcome) for name, outcome in of_cell.items()},
                error_limit=error_limit(experts.format, setup.allows_fp8),
            )
            for key, of_cell in outcomes.items()
        ]
        self._check(setup, weights, [*batches.values()], [*outcomes.values()], cells)
        return cells

    def _upload(self, setup: Setup, weights: Weights, cleanup: ExitStack) -> Any:
        """The device and the layers, which the peers in PyTorch share."""
        from bench.peers.torch_device import TorchDevice

        device = TorchDevice(setup.on_cuda, cleanup)
        return device, device.upload_layers(self.experts, weights, cleanup)

    def _load(
        self,
        side: str,
        setup: Setup,
        weights: Weights,
        upload: Callable[[], tuple[Any, Any]],
        cleanup: ExitStack,
    ) -> Measure:
        experts = self.experts
        if side == "moec":
            artifact = setup.artifact(self.source.name)
            moec = Moec(artifact, setup, cleanup)
            for _ in range(experts.copies):
                moec.bind(weights)
            return moec.measure
        if side == "ggml":
            ggml, backends = setup.ggml(), setup.ggml_backends()
            return GgmlExperts(ggml, backends, experts, weights, cleanup).measure
        if side == "vllm":
            from bench.peers.vllm_side import VllmExperts

            return VllmExperts(setup, experts, *upload()).measure
        if not setup.on_cuda and not PEERS[side].is_baseline:
            raise BenchError("it needs CUDA")
        from bench.peers.torch_method import MethodExperts, find_method

        device, layers = upload()
        method = find_method(side)(setup, experts, self.counts_of(side)[-1])
        return MethodExperts(method, device, layers, cleanup).measure

    def _check(
        self,
        setup: Setup,
        weights: Weights,
        batches: list[list[Call]],
        outcomes: list[dict[str, Outcome]],
        cells: list[Cell],
    ) -> None:
        form = self.experts.format
        try:
            ggml = None if self.uses_torch else setup.ggml()
        except BenchError:
            return  # Nothing can decode the weights, and no error is reported.
        samples, checked = [], []
        for calls, of_cell, cell in zip(batches, outcomes, cells, strict=True):
            results = {n: o.y for n, o in of_cell.items() if isinstance(o, Measurement)}
            if results:
                tokens = choose_tokens(list(results.values()))
                samples.append((calls[-1], tokens))
                checked.append((cell, {n: y[tokens] for n, y in results.items()}))
        if not samples:
            return
        expected = Reference(form, weights, ggml).outputs(samples)
        for (cell, results), exact in zip(checked, expected, strict=True):
            for name, y in results.items():
                error = relative_error(y, exact)
                cell.sides[name].error = min(error, 1e9)  # JSON has no infinity.
                if error > (cell.error_limit if name == "moec" else PEER_ERROR_LIMIT):
                    cell.sides[name].failure = f"WRONG: the error is {error:.1e}"


def _measure(
    side: str,
    load: Callable[[ExitStack], Measure],
    steps: Steps,
    batches: dict[Key, list[Call]],
) -> dict[Key, Outcome]:
    patience = _PATIENCE_SECONDS.get(side, _COMPILING_SECONDS)
    attempt = partial(steps.attempt, patience=patience)
    outcomes: dict[Key, Outcome] = {}
    with ExitStack() as cleanup:
        measure = attempt(side, partial(load, cleanup))
        for key, calls in batches.items():
            if isinstance(measure, BenchError):
                outcomes[key] = measure
                continue
            outcomes[key] = attempt(f"{side} {key}", partial(measure, calls))
            if f"{side} {key}" in steps.fatal:
                measure = BenchError("not run, after a crash at fewer tokens")
    return outcomes


def _record(outcome: Outcome) -> Side:
    if isinstance(outcome, BenchError):
        return Side(failure=str(outcome))
    return Side(1e6 * outcome.seconds, None, outcome.workspace_bytes, outcome.note)
