#!/usr/bin/env python3
"""Times llama.cpp with its experts in host memory: as it comes, tuned, and with the
plug-in. It needs a llama.cpp that has --moe-cache-mib."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "test/Support"))

from moec_testing import gpt_oss, qwen3  # noqa: E402
from moec_testing.gguf_writer import write_gguf  # noqa: E402
from moec_testing.models import REAL_SHAPES  # noqa: E402

PROMPTS = (64, 256, 512, 2048)
MODELS = {
    "qwen3-30b-a3b": (qwen3.q4_k_m, REAL_SHAPES["qwen3-30b-a3b"]),
    "gpt-oss-120b": (gpt_oss.mxfp4, replace(REAL_SHAPES["gpt-oss-20b"], experts=128)),
}
MEMORY = "Host memory, MiB"
Figures = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batched_bench", help="the path of llama-batched-bench")
    parser.add_argument("--like", choices=MODELS, default="qwen3-30b-a3b")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument(
        "--set-ups",
        nargs="+",
        default=["25", "0", "25:8", "25:4"],
        metavar="PERCENT[:THREADS]",
        help="the experts that the cache has room for, and the host's threads",
    )
    parser.add_argument(
        "--cpu-shares", nargs="+", default=["0.3", "0.5", "0.7"], help="for tuning"
    )
    parser.add_argument("--ik", help="ik_llama.cpp's llama-batched-bench: see the docs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    return parser.parse_args()


def run(command: list[str], **variables: str) -> tuple[str, int]:
    """Gives all that it prints, and its peak of resident memory in MiB."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        text = log.read()
    # The table is to say where moec is slower.
    if process.returncode != 0 and "the plug-in is slower" not in text:
        sys.exit(f"{text}error: {command[0]} failed")
    return text, usage.ru_maxrss >> 10


def measure(command: list[str], rounds: int, **variables: str) -> Figures:
    """Median tokens a second. Each prompt is followed by 32 tokens."""
    prompts = ",".join(map(str, PROMPTS * rounds))
    text, memory = run([*command, "-npp", prompts], **variables)
    if variables and not re.search(r"moec: CUDA0: took layers 0-", text):
        sys.exit(f"{text}error: moec did not take the layers")
    samples = defaultdict(list)
    for line in re.findall(r"(?:\| *[\d.]+ ){10}", text):
        tokens, *_, prompt, _, generation, _, _ = map(float, line.split("|")[1:])
        samples["Generation"].append(generation)
        samples[f"Prompt of {tokens:.0f}"].append(prompt)
    speeds = {name: statistics.median(values) for name, values in samples.items()}
    return speeds | {MEMORY: memory}


@dataclass(frozen=True)
class Bench:
    arguments: argparse.Namespace
    flags: list[str]
    expert_bytes: int

    def compare(self, set_up: str) -> None:
        arguments = self.arguments
        percent, _, count = set_up.partition(":")
        flags = self.flags + (["-t", count, "-tb", count] if count else [])
        stock = [arguments.batched_bench, *flags, "-cmoe"]
        mebibytes = self.expert_bytes * int(percent) // 100 >> 20
        cache = ["--moe-cache-mib", str(mebibytes)] if mebibytes else []
        shares = [["--moe-cache-cpu-share", s] for s in arguments.cpu_shares]

        plain = measure(stock, 1)
        tunings = [
            measure([*stock, "--load-mode", "none", *cache, *share], arguments.rounds)
            for share in (shares if cache else [[]])
        ]
        ours = measure(
            stock + cache,
            arguments.rounds,
            LD_PRELOAD=str(arguments.build / "lib/libggml-moec.so"),
            MOE_EXPERT_CACHE=f"{mebibytes}M",
        )
        fork = {}
        if arguments.ik:
            # It has no cache, so whole layers take that memory.
            on_host = arguments.layers - arguments.layers * int(percent) // 100
            place = ["--no-mmap", "--n-cpu-moe", str(on_host)]
            fork = measure([arguments.ik, *flags, *place], arguments.rounds)

        for name, figure in ours.items():
            best = min if name == MEMORY else max
            peers = [plain[name], best(other[name] for other in [plain, *tunings])]
            peers += [fork[name]] if fork else []
            cells = [f"{percent}%", count or "default", name, f"{figure:.0f}"]
            cells += [f"{peer:.0f} ({figure / peer:.2f}x)" for peer in peers]
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    arguments = parse_arguments()
    make, blocks = MODELS[arguments.like]
    metadata, tensors = make(replace(blocks, layers=arguments.layers))
    experts = [t.size for name, t in tensors.items() if name.endswith("_exps.weight")]
    with tempfile.TemporaryDirectory() as folder:
        model = write_gguf(Path(folder) / "model.gguf", metadata, tensors)
        flags = ["-m", str(model), "-ngl", "99", "-c", "4096", "-b", "2048"]
        flags += ["-ub", "2048", "-ntg", "32", "-npl", "1"]
        check = [str(arguments.build / "bin/moec"), "check", arguments.batched_bench]
        check += [*flags, "-cmoe", "-npp", "64"]
        print(run(check, MOE_EXPERT_CACHE=str(sum(experts) // 4))[0])
        columns = ["Cache", "Threads", "Tokens a second", "moec", "-cmoe", "Tuned"]
        columns += ["ik_llama.cpp"] if arguments.ik else []
        print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
        for set_up in arguments.set_ups:
            Bench(arguments, flags, sum(experts)).compare(set_up)


if __name__ == "__main__":
    main()
