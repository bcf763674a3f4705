#!/usr/bin/env python3
"""Times moec's routed experts beside ggml's, on the same device, weights, inputs
and routings, and checks both results against float64."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from accuracy import error_limit, relative_errors
from ggml_library import Ggml, packaged_folder
from ggml_side import GgmlExperts
from gpu import Gpu
from moec_side import Moec
from native import BenchError, Library
from workload import MAX_CALLS, ROUTINGS, Call, Experts, make_calls

HEADER = (
    "shape            type    tokens  routing   moec us   ggml us  speed-up"
    "  floor us  x floor  moec error  ggml error"
)


@dataclass(frozen=True)
class Cell:
    shape: str
    weights: str
    tokens: int
    routing: str
    moec_us: float
    ggml_us: float
    floor_us: float | None
    moec_error: float
    ggml_error: float
    correct: bool

    def __str__(self) -> str:
        floor = f"{'-':>10}{'-':>9}"
        if self.floor_us:
            floor = f"{self.floor_us:10.1f}{self.moec_us / self.floor_us:9.2f}"
        return (
            f"{self.shape:17}{self.weights:7}{self.tokens:7}{self.routing:>9}"
            f"{self.moec_us:10.1f}{self.ggml_us:10.1f}"
            f"{self.ggml_us / self.moec_us:10.2f}{floor}"
            f"{self.moec_error:12.1e}{self.ggml_error:12.1e}"
            + ("" if self.correct else "  WRONG")
        )


class Machine:
    """The device that both sides run on. Only a GPU's ceilings are measured."""

    def __init__(self, ggml: Ggml, on_gpu: bool) -> None:
        self.ggml = ggml
        self.backends = [ggml.open_backend("cpu")[0]]
        self.gpu = Gpu() if on_gpu else None
        self.bytes_per_second = self.operations_per_second = 0.0
        if self.gpu:
            backend, library = ggml.open_backend("cuda")
            self.backends.insert(0, backend)
            self.bytes_per_second = self.gpu.copy_bandwidth()
            # ggml links cuBLAS, and a look-up searches a library's dependencies.
            if library.has("cublasGemmEx"):
                self.operations_per_second = self.gpu.matmul_rate(library)
        device = ggml.backend_get_device(self.backends[0])
        self.name: str = ggml.backend_dev_description(device).decode()

    def __str__(self) -> str:
        facts = [self.name, f"ggml {self.ggml.version().decode()}"]
        if self.bytes_per_second:
            facts.append(f"copy {self.bytes_per_second / 1e12:.2f} TB/s")
        if self.operations_per_second:
            facts.append(f"bf16 matmul {self.operations_per_second / 1e12:.0f} TFLOP/s")
        return ", ".join(facts)

    def floor_us(self, experts: Experts, calls: list[Call]) -> float | None:
        """The time to move the chosen experts, x and y, or to do the arithmetic."""
        if not self.gpu:
            return None
        touched = float(np.mean([len(np.unique(call.ids)) for call in calls]))
        moved = touched * experts.expert_bytes + 2 * calls[0].x.nbytes
        seconds = moved / self.bytes_per_second
        if self.operations_per_second:
            operations = 2 * calls[0].ids.size * experts.expert_elements
            seconds = max(seconds, operations / self.operations_per_second)
        return 1e6 * seconds


def compile_all(layers: list[Experts], folder: Path, args: argparse.Namespace) -> None:
    def compile_one(experts: Experts) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            command = [
                args.tools / "moe-compile",
                experts.write_header(Path(scratch) / "model.gguf"),
                *(["--target", args.target] if args.target else []),
                *("--max-tokens", str(max(args.tokens)), "--routing", "external"),
                *("-o", folder / f"{experts.name}.moe"),
            ]
            if subprocess.run(command, check=False).returncode:
                raise BenchError(f"cannot compile {experts.name}")

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_one, layers))


def measure(
    machine: Machine,
    moec: Moec,
    experts: Experts,
    args: argparse.Namespace,
    cleanup: ExitStack,
) -> Iterator[Cell]:
    weights = experts.weights()
    moec.load(experts, weights)
    peer = GgmlExperts(machine.ggml, machine.backends, experts, weights, cleanup)
    for tokens, routing in product(args.tokens, args.routing):
        count = max(2048 // tokens, 4) if machine.gpu else max(MAX_CALLS // tokens, 1)
        calls = make_calls(experts.model, tokens, routing, min(count, MAX_CALLS))
        moec_seconds, moec_y = moec.measure(calls, machine.gpu)
        ggml_seconds, ggml_y = peer.measure(calls)
        errors = relative_errors(
            machine.ggml, experts.format, weights, calls[-1], (moec_y, ggml_y)
        )
        yield Cell(
            shape=experts.shape_name,
            weights=experts.format.name,
            tokens=tokens,
            routing=routing,
            moec_us=1e6 * moec_seconds,
            ggml_us=1e6 * ggml_seconds,
            floor_us=machine.floor_us(experts, calls),
            moec_error=errors[0],
            ggml_error=errors[1],
            correct=all(error <= error_limit(experts.format) for error in errors),
        )


def compare(layers: list[Experts], args: argparse.Namespace, scratch: Path) -> None:
    ggml = Ggml(args.ggml or packaged_folder())
    runtime = Library(args.tools.resolve().parent / "lib" / "libmoert.so")
    if not args.artifacts:
        compile_all(layers, scratch, args)
    machine = None
    cells = []
    for experts in layers:
        with ExitStack() as cleanup:
            path = (args.artifacts or scratch) / f"{experts.name}.moe"
            moec = Moec(runtime, path, cleanup)
            if not machine:
                machine = Machine(ggml, moec.on_gpu)
                print(machine, HEADER, sep="\n")
            if moec.on_gpu != bool(machine.gpu):
                raise BenchError(f"{path} is for another target than the others")
            for cell in measure(machine, moec, experts, args, cleanup):
                print(cell, flush=True)
                cells.append(cell)
    if args.json:
        report = {"machine": str(machine), "cells": [asdict(cell) for cell in cells]}
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    if not all(cell.correct for cell in cells):
        raise BenchError("a result is outside the error bound")


def names(text: str) -> list[str]:
    return text.split(",")


def routings(text: str) -> list[str]:
    if not set(names(text)) <= set(ROUTINGS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(ROUTINGS)}")
    return names(text)


def counts(text: str) -> list[int]:
    if min(numbers := [int(name) for name in names(text)]) < 1:
        raise argparse.ArgumentTypeError("token counts start at 1")
    return numbers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--ggml", type=Path, help="ggml's libraries, if not llama-cpp-python's")
    default_tools = Path(__file__).resolve().parents[1] / "build" / "bin"
    add("--tools", type=Path, default=default_tools, help="moec's programs")
    add("--target", help="what to compile for, if not this machine")
    shapes = "qwen3-30b-a3b,qwen3.5-35b-a3b"
    add("--shapes", type=names, default=shapes, help="models' names, or HxExKxF")
    add("--types", type=names, default="q4_k,q8_0", help="the weights' formats")
    add("--tokens", type=counts, default="1,16,512,2048", help="token counts")
    add("--routing", type=routings, default="uniform", help="uniform, skewed or both")
    add("--json", type=Path, help="also write the table to this file")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--compile-to", type=Path, help="only write the artifacts to this folder")
    add("--artifacts", type=Path, help="take the artifacts from this folder")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    try:
        layers = [Experts.parse(*pair) for pair in product(args.shapes, args.types)]
        if args.compile_to:
            compile_all(layers, args.compile_to, args)
            return
        with tempfile.TemporaryDirectory() as scratch:
            compare(layers, args, Path(scratch))
    except (BenchError, OSError, ValueError) as error:
        sys.exit(f"compare.py: error: {error}")


if __name__ == "__main__":
    main()
