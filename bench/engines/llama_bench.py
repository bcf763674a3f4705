#!/usr/bin/env python3
"""Runs llama-bench with and without the plug-in, in turns, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "test/Support"))

from moec_testing import qwen3  # noqa: E402
from moec_testing.gguf_writer import write_gguf  # noqa: E402
from moec_testing.models import REAL_SHAPES  # noqa: E402

TESTS = [
    ["-p", "2048", "-n", "0", "-ub", "512,2048"],
    ["-p", "0", "-n", "128"],
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", help="the path of llama-bench")
    parser.add_argument("flags", nargs="*", help="after --: more flags for it")
    parser.add_argument(
        "--model", type=Path, help="default: random Q4_K_M, as wide as Qwen3-30B-A3B"
    )
    parser.add_argument("--layers", type=int, default=8, help="of the random model")
    parser.add_argument(
        "--experts",
        nargs=2,
        metavar=("GATE_UP", "DOWN"),
        help="other types for the random model's experts",
    )
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--plugin", default=str(ROOT / "build/lib/libggml-moec.so"))
    return parser.parse_intermixed_args()


def describe(row: dict[str, object]) -> str:
    if row["n_gen"]:
        return f"Generation of {row['n_gen']}"
    return f"Prompt of {row['n_prompt']}, micro-batch {row['n_ubatch']}"


def measure(command: list[str], plugin: str) -> dict[str, list[float]]:
    """Each test's tokens a second, for each repetition."""
    done = subprocess.run(
        command, env=os.environ | {"LD_PRELOAD": plugin}, capture_output=True, text=True
    )
    if done.returncode != 0 or (plugin and ": took " not in done.stderr):
        sys.exit(f"{done.stderr}error: llama-bench failed, or moec took no layer")
    for line in dict.fromkeys(done.stderr.splitlines()):
        if line.startswith("moec: "):
            print(line, file=sys.stderr)
    return {describe(row): row["samples_ts"] for row in json.loads(done.stdout)}


def compare(arguments: argparse.Namespace, model: Path) -> None:
    speeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    command = [arguments.llama_bench, "-m", str(model), "-o", "json", *arguments.flags]
    for test in TESTS * arguments.rounds:
        for plugin in ("", arguments.plugin):
            for name, samples in measure(command + test, plugin).items():
                speeds[name][plugin] += samples
    print("| Median tokens a second | Stock | With moec | Ratio |\n|---|---|---|---|")
    for name, sides in speeds.items():
        stock, ours = map(statistics.median, sides.values())
        print(f"| {name} | {stock:.0f} | {ours:.0f} | {ours / stock:.2f}x |")


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model
        if model is None:
            blocks = replace(REAL_SHAPES["qwen3-30b-a3b"], layers=arguments.layers)
            metadata, tensors = qwen3.q4_k_m(blocks)
            if arguments.experts:
                gate_up, down = arguments.experts
                downs = {f"blk.{i}.ffn_down": down for i in range(blocks.layers)}
                tensors |= replace(blocks, weights=gate_up, formats=downs).tensors()
            model = write_gguf(Path(folder) / "model.gguf", metadata, tensors)
        compare(arguments, model)


if __name__ == "__main__":
    main()
