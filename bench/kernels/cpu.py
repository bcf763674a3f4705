#!/usr/bin/env python3
"""Times a whole MoE block, router to reduction, on the CPU beside ggml.

Exits with 1 if a result is wrong. docs/performance.md has the method."""

import argparse
import math
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin.

import numpy as np

from bench.kernels.accuracy import Reference, choose_tokens, error_limit, relative_error
from bench.kernels.graphs import Source
from bench.kernels.machine import Setup
from bench.kernels.moec_side import Moec
from bench.kernels.native import BenchError
from bench.kernels.timing import Measurement
from bench.kernels.workload import MAX_CALLS, Call, Experts, Floats, random_activations
from bench.peers.cpu_ggml_side import GgmlBlock, open_cpu
from bench.peers.cpu_ik_side import Ik, IkBlock
from moec_testing import settings
from moec_testing.models import MoeModel

TARGETS = {1: 1.1, 512: 2.0}
ERROR_RATIO_LIMIT = 1.25
F32_NOISE = 1e-5
SPIN_SECONDS = 0.3
"""ggml's own pool keeps its cores for up to this long after a graph."""
COLUMNS = ["Weights", "Tokens", "moec, ms", "ggml, ms", "Speed-up", "Of the rounds"]
COLUMNS += ["Error", "ggml's"]


class ColdExperts(Experts):
    @property
    def copies(self) -> int:
        """Together they also hold twice as much as the largest cache."""
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        kibibytes = [int(path.read_text().strip().removesuffix("K")) for path in sizes]
        layer_bytes = self.expert_bytes * self.model.experts
        needed = math.ceil(2 * 1024 * max(kibibytes, default=0) / layer_bytes)
        return max(super().copies, min(needed, MAX_CALLS))


def take_sweep(calls: list[Call], experts: int) -> list[Call]:
    """The first calls that together read every expert."""
    seen: set[int] = set()
    for count, call in enumerate(calls, 1):
        seen.update(call.ids.ravel().tolist())
        if len(seen) == experts:
            return calls[:count]
    return calls


def steer(call: Call, router: Floats) -> Call:
    """Moves x a little, so that the router makes the call's own choice."""
    chosen = np.log(call.route_weights / call.route_weights.min(1, keepdims=True))
    logits = np.full((len(call.x), len(router)), -0.5, np.float32)
    np.put_along_axis(logits, call.ids, chosen, 1)
    shift = np.linalg.solve(router @ router.T, (logits - call.x @ router.T).T).T
    return replace(call, x=(call.x + shift @ router).astype(np.float32))


class Comparison:
    """One shape and format, loaded on both sides."""

    def __init__(
        self,
        setup: Setup,
        backend: int,
        experts: Experts,
        repack: bool,
        ik: Ik | None,
        cleanup: ExitStack,
    ) -> None:
        self.experts = experts
        model, weights = experts.model, experts.weights()
        shape = (model.experts, model.hidden)
        self.router = np.random.default_rng(1).standard_normal(shape, np.float32)
        self.router /= model.hidden**0.5
        self.reference = Reference(experts.format, weights, setup.ggml())
        self.ggml = GgmlBlock(
            setup.ggml(), backend, experts, weights, self.router, repack, cleanup
        )
        self.forks = [
            IkBlock(ik, experts, weights, self.router, repacks, cleanup)
            for repacks in {False, repack}
            if ik and ik.has_type(experts)
        ]
        self.moec = Moec(setup.artifact(experts.name), setup, cleanup)
        tensors = {f"blk.0.ffn_{part}_exps.weight": w for part, w in weights.items()}
        tensors["blk.0.ffn_gate_inp.weight"] = self.router.view(np.uint8)
        for _ in range(experts.copies):
            self.moec.bind(tensors)

    def measure_moec(self, calls: list[Call]) -> Measurement:
        y = np.empty_like(calls[-1].x)
        time.sleep(SPIN_SECONDS)
        return Measurement(self.moec.run([[call.x] for call in calls], [y]), y)

    def measure_fork(self, calls: list[Call]) -> list[Measurement]:
        """The faster of its set-ups, if it has the type."""
        time.sleep(SPIN_SECONDS * bool(self.forks))
        found = [fork.measure(calls) for fork in self.forks]
        return sorted(found, key=lambda measurement: measurement.seconds)[:1]

    def report(self, tokens: int, rounds: int) -> bool:
        """Prints a row of the table, and says whether its results are right."""
        experts, model = self.experts, self.experts.model
        rows = random_activations((tokens + MAX_CALLS, model.hidden))
        sweep = take_sweep(experts.calls(rows, tokens, "uniform"), model.experts)
        steered = [steer(call, self.router) for call in sweep]
        calls = [call for call in steered for _ in range(experts.copies)]
        pairs = [
            (
                self.measure_moec(calls),
                self.ggml.measure(calls),
                *self.measure_fork(calls),
            )
            for _ in range(rounds)
        ]

        results = [side.y for side in pairs[-1]]
        sample = choose_tokens(results)
        (expected,) = self.reference.outputs([(calls[-1], sample)])
        error, peers, *forks = (relative_error(y[sample], expected) for y in results)
        limit = error_limit(experts.format)
        is_right = (
            error <= min(limit, ERROR_RATIO_LIMIT * max(peers, F32_NOISE))
            and peers <= 2 * limit
        )

        ours, theirs = (
            statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1)
        )
        ratios = [peer.seconds / own.seconds for own, peer, *_ in pairs]
        ratio = statistics.median(ratios)
        missed = f", below {TARGETS[tokens]}x" if ratio < TARGETS.get(tokens, 0) else ""
        over_fork = [
            fork.seconds / own.seconds for own, _, *rest in pairs for fork in rest
        ]
        fork_cell = f" {statistics.median(over_fork):.2f}x |" if over_fork else ""
        if forks and not forks[0] <= 2 * limit:
            fork_cell = f" its error is {forks[0]:.1e} |"
        print(
            f"| {experts.format.name} | {tokens} | {1e3 * ours:.3g} "
            f"| {1e3 * theirs:.3g}{' (repacked)' if self.ggml.is_repacked else ''} "
            f"| {ratio:.2f}x{missed} | {min(ratios):.2f} to {max(ratios):.2f} "
            f"| {error:.1e}{'' if is_right else ' WRONG'} | {peers:.1e} |" + fork_cell,
            flush=True,
        )
        return is_right


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("ggml", type=Path, help="the folder of a ggml build's shared libraries")
    add(
        "--ik", type=Path, help="the folder of ik_llama.cpp's libggml.so, a second peer"
    )
    add("--shape", default="qwen3-30b-a3b", help="a model's name, or HxExKxF")
    add("--types", nargs="+", default=["q4_k", "q6_k", "q8_0"])
    add("--tokens", nargs="+", type=int, default=list(TARGETS))
    add("--threads", type=int, help="of both sides (default: one for each core)")
    add("--rounds", type=int, default=5, help="the turns that each side gets")
    add("--no-repack", action="store_true", help="keep ggml's weights as in the file")
    add("--offload", action="store_true", help="keep moec's as in the file")
    add("--target", default="cpu")
    add("--artifacts", type=Path, help="keep artifacts here, and use those that exist")
    add("--compile-only", action="store_true", help="only fill --artifacts")
    arguments = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    if arguments.threads is not None and not 1 <= arguments.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}")
    if min(arguments.rounds, *arguments.tokens) < 1:
        parser.error("--rounds and --tokens must be positive")
    return arguments


def compile_missing(
    setup: Setup, experts: Experts, tokens: int, flags: list[str]
) -> None:
    if "ggml" not in experts.peers or not experts.has_whole_blocks:
        raise BenchError(f"ggml is no peer for {experts.name}; choose another type")
    if not setup.artifact(experts.name).exists():
        shape = experts.model
        sizes = (shape.hidden, shape.experts, shape.used, shape.width)
        model = MoeModel("qwen3moe", *sizes, weights=experts.format.name)
        Source(experts.name, model, tokens).compile(setup, flags)


def run(arguments: argparse.Namespace, scratch: Path) -> bool:
    folder = arguments.artifacts or scratch
    folder.mkdir(parents=True, exist_ok=True)
    tools = settings.tool("moe-compile").parent
    setup = Setup(tools, folder, scratch, arguments.ggml, None, "cpu")
    parsed = (Experts.parse(arguments.shape, name) for name in arguments.types)
    layers = [ColdExperts(**vars(experts)) for experts in parsed]
    flags = [f"--target={arguments.target}", *["--offload"] * arguments.offload]
    for experts in layers:
        compile_missing(setup, experts, max(arguments.tokens), flags)
    if arguments.compile_only:
        return True

    # Each side starts a thread for each core that the process may use.
    cores = sorted(os.sched_getaffinity(0))[: arguments.threads]
    os.sched_setaffinity(0, cores)
    ggml = setup.ggml()
    backend = open_cpu(ggml)
    processor = ggml.backend_dev_description(ggml.backend_get_device(backend)).decode()
    print(f"{processor}, {len(cores)} threads, ggml {ggml.version().decode()}\n")
    ik = Ik(arguments.ik) if arguments.ik else None
    columns = COLUMNS + ["Over ik_llama.cpp"] * bool(ik)
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    verdicts = []
    for experts in layers:
        with ExitStack() as cleanup:
            repack = not arguments.no_repack
            both = Comparison(setup, backend, experts, repack, ik, cleanup)
            verdicts += [both.report(t, arguments.rounds) for t in arguments.tokens]
    return all(verdicts)


def main() -> None:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            are_right = run(arguments, Path(scratch))
    except (BenchError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    sys.exit(0 if are_right else "error: a result is wrong")


if __name__ == "__main__":
    main()
