#!/usr/bin/env python3
"""Times llama.cpp with its experts in host memory: as it comes, tuned, and with the
plug-in. It needs a llama.cpp that has --moe-cache-mib."""

import argparse
import json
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
Speeds = dict[str, float]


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
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    return parser.parse_args()


def run(command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}error: {command[0]} failed")
    return done


@dataclass(frozen=True)
class Bench:
    arguments: argparse.Namespace
    command: list[str]
    expert_bytes: int

    def measure(self, flags: list[str], rounds: int, **variables: str) -> Speeds:
        """Median tokens a second. Each prompt is followed by 32 tokens."""
        prompts = ",".join(map(str, PROMPTS * rounds))
        done = run([*self.command, "-npp", prompts, *flags], **variables)
        if variables and not re.search(r"moec: CUDA0: took layers 0-", done.stderr):
            sys.exit(f"{done.stderr}error: moec did not take the layers")
        samples = defaultdict(list)
        for line in re.findall(r'{"n_kv_max.*}', done.stdout):
            row = json.loads(line)
            samples["Generation"].append(row["speed_tg"])
            samples[f"Prompt of {row['pp']}"].append(row["speed_pp"])
        return {name: statistics.median(speeds) for name, speeds in samples.items()}

    def compare(self, set_up: str) -> None:
        percent, _, count = set_up.partition(":")
        threads = ["-t", count, "-tb", count] if count else []
        mebibytes = self.expert_bytes * int(percent) // 100 >> 20
        cache = ["--moe-cache-mib", str(mebibytes)] if mebibytes else []
        shares = [["--moe-cache-cpu-share", s] for s in self.arguments.cpu_shares]
        rounds = self.arguments.rounds

        plain = self.measure(threads, 1)
        tunings = [
            self.measure([*threads, "--load-mode", "none", *cache, *share], rounds)
            for share in (shares if cache else [[]])
        ]
        ours = self.measure(
            threads + cache,
            rounds,
            LD_PRELOAD=str(self.arguments.build / "lib/libggml-moec.so"),
            MOE_EXPERT_CACHE=f"{mebibytes}M",
        )
        for name, speed in ours.items():
            tuned = max(speeds[name] for speeds in [plain, *tunings])
            print(
                f"| {percent}% | {count or 'default'} | {name} | {plain[name]:.0f} "
                f"| {tuned:.0f} | {speed:.0f} | {speed / tuned:.2f}x "
                f"| {speed / plain[name]:.1f}x |",
                flush=True,
            )


def main() -> None:
    arguments = parse_arguments()
    make, blocks = MODELS[arguments.like]
    metadata, tensors = make(replace(blocks, layers=arguments.layers))
    experts = [t.size for name, t in tensors.items() if name.endswith("_exps.weight")]
    with tempfile.TemporaryDirectory() as folder:
        model = write_gguf(Path(folder) / "model.gguf", metadata, tensors)
        command = [arguments.batched_bench, "-m", str(model), "-cmoe", "-ngl", "99"]
        command += ["-c", "4096", "-b", "2048", "-ub", "2048", "-ntg", "32"]
        command += ["-npl", "1", "--output-format", "jsonl"]
        moec = str(arguments.build / "bin/moec")
        check = [moec, "check", *command, "-npp", "64"]
        print(run(check, MOE_EXPERT_CACHE=str(sum(experts) // 4)).stdout)
        print("| Cache | Threads | Tokens a second | -cmoe | Tuned | moec ", end="")
        print("| Over tuned | Over -cmoe |\n" + "|---" * 8 + "|")
        for set_up in arguments.set_ups:
            Bench(arguments, command, sum(experts)).compare(set_up)


if __name__ == "__main__":
    main()
