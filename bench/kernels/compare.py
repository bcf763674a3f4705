#!/usr/bin/env python3
"""Times moec beside its peers, on the same device, weights, inputs and routings, and
checks every result against float64."""

import argparse
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The checks bring their own threads.

from bench.kernels.gpu import Gpu, has_gpu
from bench.kernels.layer_job import LayerJob
from bench.kernels.machine import Setup
from bench.kernels.moec_side import check_runtime
from bench.kernels.native import BenchError
from bench.kernels.presets import PRESETS, Job, layers
from bench.kernels.results import HEADER, Report
from bench.kernels.schedule import Found, compile_artifacts, run_jobs
from bench.kernels.summarize import markdown, write_plot
from bench.kernels.workload import ROUTINGS
from bench.peers.catalog import PEERS
from bench.peers.vllm_kernel import find_sources

ALL = ("table", "parts", "types", "sweep")
DEFAULTS: dict[str, list[Any]] = {
    "shapes": ["qwen3-30b-a3b", "qwen3.5-35b-a3b"],
    "types": ["q4_k", "q8_0"],
    "tokens": [1, 16, 512, 2048],
    "routing": ["uniform"],
}


def narrow(job: Job, args: argparse.Namespace) -> list[Job]:
    """What the options leave of a preset's job."""
    if not isinstance(job, LayerJob):
        return [job]
    shape, weights = job.experts.shape_name, job.experts.type_name
    if shape not in (args.shapes or [shape]) or weights not in (
        args.types or [weights]
    ):
        return []
    tokens, routings = args.tokens or job.tokens, args.routing or job.routings
    return layers(job.preset, [shape], [weights], tokens, routings)


def keep_peers(job: Job, args: argparse.Namespace) -> list[Job]:
    if not isinstance(job, LayerJob):
        return [job]
    sampled = replace(job, rivals_at=tuple(args.rivals_at))
    kept = tuple(p for p in job.peers if p in args.peers and sampled.cells_of(p))
    return [replace(sampled, peers=kept)] if kept else []


def choose_jobs(args: argparse.Namespace, notes: list[str]) -> list[Job]:
    if args.preset:
        whole = (job for name in args.preset for job in PRESETS[name]())
        jobs = [narrowed for job in whole for narrowed in narrow(job, args)]
    else:
        axes = (getattr(args, axis) or usual for axis, usual in DEFAULTS.items())
        jobs = layers("table", *axes)
    jobs = [kept for job in jobs for kept in keep_peers(job, args)]
    skipped = []
    for job in list(jobs):
        if isinstance(job, LayerJob) and not job.experts.has_whole_blocks:
            shape, weights = job.experts.shape_name, job.experts.type_name
            skipped.append(f"the rows of {shape} are not whole {weights} blocks")
            jobs.remove(job)
    if not jobs:
        raise BenchError("; ".join(skipped) or "the options leave nothing to measure")

    peers = {peer for job in jobs if isinstance(job, LayerJob) for peer in job.peers}
    if peers:
        notes.append("Routed experts use SwiGLU without biases in every shape.")
    if "vllm" in peers:
        notes.append("vllm's sort is not timed, which favours it. All others' are.")
    if rounding := sorted(peers & {"vllm", "deep_gemm", "mega_moe"}):
        who = ", ".join(rounding)
        notes.append(f"With FP8 or MXFP4 weights, activations are FP8 too in: {who}.")
    notes += [f"Skipped: {reason}." for reason in skipped]
    return jobs


def measure(
    jobs: list[Job], setup: Setup, report: Report, args: argparse.Namespace
) -> None:
    started = time.monotonic()

    def on_progress(found: Found) -> None:
        if not found:
            print(report.machine, *report.notes, HEADER, sep="\n", flush=True)
        for item in found:
            print(item, flush=True)
        if args.json:
            report.write(args.json)

    # A peer may be missing, but a folder that the user names must be right.
    if setup.ggml_folder and not any(setup.ggml_folder.glob("libggml-base.so*")):
        raise BenchError(f"{setup.ggml_folder} has no libggml-base.so")
    if setup.vllm_folder:
        find_sources(setup.vllm_folder)
    for path in (args.json, args.summary, args.plot):
        if path and not path.parent.is_dir():
            raise BenchError(f"cannot write {path}: there is no such folder")
    check_runtime()
    # Vulkan's short bursts leave NVIDIA's clocks low. A CUDA context raises them.
    if setup.backend == "vulkan" and has_gpu():
        Gpu()

    with ExitStack() as cleanup:
        wanted = [] if args.artifacts else jobs
        artifacts = compile_artifacts(wanted, setup, args.flags, cleanup)
        run_jobs(jobs, setup, artifacts, report, on_progress)
    print(*report.failures(), f"{time.monotonic() - started:.0f} s", sep="\n")
    if args.summary:
        args.summary.write_text(markdown(report))
    if args.plot:
        write_plot(report, args.plot)
    causes = [p.failure for p in report.parts] + [c.moec.failure for c in report.cells]
    if any(causes):
        raise BenchError("moec failed, or a result is outside the error bound")


def choose_backend(target: str | None) -> str:
    if target and target.startswith("vulkan"):
        return "vulkan"
    return "cuda" if target != "cpu" and has_gpu() else "cpu"


def names(text: str) -> list[str]:
    return text.split(",")


def presets(text: str) -> list[str]:
    chosen = [n for name in names(text) for n in (ALL if name == "all" else [name])]
    if not set(chosen) <= set(PRESETS):
        raise argparse.ArgumentTypeError(f"choose from all, {', '.join(PRESETS)}")
    return list(dict.fromkeys(chosen))


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(names(text)) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {', '.join(choices)}")
        return names(text)

    return parse


def counts(text: str) -> list[int]:
    if min(numbers := [int(name) for name in names(text)]) < 1:
        raise argparse.ArgumentTypeError("token counts start at 1")
    return numbers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--preset", type=presets, help=f"all, or some of {', '.join(PRESETS)}")
    add("--ggml", type=Path, help="ggml's libraries, if not llama-cpp-python's")
    add("--vllm", type=Path, help="vLLM's package or unpacked wheel, if not installed")
    default_tools = Path(__file__).resolve().parents[2] / "build" / "bin"
    add("--tools", type=Path, default=default_tools, help="moec's programs")
    add("--target", help="what to compile for, if not this machine")
    add("--flags", type=shlex.split, default=[], help="more options for moe-compile")
    add("--shapes", type=names, help="models' names, or HxExKxF")
    add("--types", type=names, help="the weights' formats")
    add("--tokens", type=counts, help="token counts")
    add("--routing", type=some_of(ROUTINGS), help="uniform, skewed or both")
    add("--peers", type=some_of(PEERS), default=list(PEERS), help=", ".join(PEERS))
    add("--rivals-at", type=counts, default=[], help="token counts for the rivals")
    add("--json", type=Path, help="write the results here, as they come")
    add("--summary", type=Path, help="write a Markdown summary here")
    add("--plot", type=Path, help="write an SVG plot here")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--compile-to", type=Path, help="only write the artifacts to this folder")
    add("--artifacts", type=Path, help="take the artifacts from this folder")
    args = parser.parse_args()
    args.flags += [f"--target={args.target}"] if args.target else []
    return args


def main() -> None:
    args = parse_arguments()
    report = Report(commands=[shlex.join(["bench/compare.py", *sys.argv[1:]])])
    try:
        jobs = choose_jobs(args, report.notes)
        with ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            folder = args.compile_to or args.artifacts or scratch
            backend = choose_backend(args.target)
            os.environ["MOE_TOOLS"] = str(args.tools)  # For the package's libmoert.
            folders = (args.tools, folder, scratch, args.ggml, args.vllm)
            setup = Setup(*folders, backend, "--gemm=fp8" in args.flags)
            if args.compile_to:
                folder.mkdir(parents=True, exist_ok=True)
                compiled = compile_artifacts(jobs, setup, args.flags, cleanup)
                for artifact in compiled.values():
                    artifact.result()
            elif args.target not in (None, "cpu") and not setup.on_gpu:
                raise BenchError(f"there is no GPU to run {args.target} on")
            else:
                measure(jobs, setup, report, args)
    except (BenchError, OSError, ValueError) as error:
        sys.exit(f"compare.py: error: {error}")


if __name__ == "__main__":
    main()
