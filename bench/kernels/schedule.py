"""Runs jobs in order, while the later ones are compiled in the background."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from bench.kernels.layer_job import LayerJob
from bench.kernels.machine import Machine, Setup, probe
from bench.kernels.native import BenchError
from bench.kernels.presets import Job
from bench.kernels.results import Cell, Part, Report
from bench.kernels.workers import Steps, Worker, new_processes
from bench.kernels.workload import Experts
from bench.peers.catalog import PEERS
from bench.peers.vllm_kernel import Config, candidates, find_sources

_CORES = len(os.sched_getaffinity(0))
_COMPILERS = max(_CORES // 2 - 1, 1)
_GPU_WORKERS = 4
_REHEARSAL_SECONDS = 300

Preparation = list[Future[None]]
Found = Sequence[Cell | Part]


def _precompile(sources: Path, experts: Experts, tokens: int, config: Config) -> None:
    """A failure here recurs, and is reported, when the kernel is launched."""
    os.nice(1)
    with suppress(Exception):
        from bench.peers.vllm_side import precompile

        precompile(sources, experts, tokens, config)


def _rehearse(setup: Setup, job: LayerJob, peer: str) -> None:
    """As with _precompile, a failure recurs when the peer is timed."""
    os.nice(1)
    signal.alarm(_REHEARSAL_SECONDS)
    with suppress(Exception):
        from bench.peers.torch_method import rehearse

        steps = Steps(setup, Path(os.devnull))
        rehearse(setup, steps, peer, job.experts, job.counts_of(peer))
    signal.alarm(0)


def compile_artifacts(
    jobs: list[Job], setup: Setup, flags: list[str], cleanup: ExitStack
) -> dict[str, Future[None]]:
    pool = ThreadPoolExecutor(_COMPILERS)
    cleanup.callback(pool.shutdown, cancel_futures=True)
    sources = {job.source.name: job.source for job in jobs}
    return {
        name: pool.submit(source.compile, setup, flags)
        for name, source in sources.items()
    }


def _compile_peers(
    jobs: list[Job], setup: Setup, cleanup: ExitStack
) -> dict[int, Preparation]:
    """By the job's position."""
    try:
        sources = find_sources(setup.vllm_folder)
    except BenchError:
        return {}
    # A process that has precompiled cannot rehearse.
    precompilers, rehearsers = (new_processes(_COMPILERS) for _ in range(2))
    for pool in (precompilers, rehearsers):
        cleanup.callback(pool.shutdown, cancel_futures=True)

    def start(job: LayerJob) -> Preparation:
        return [
            precompilers.submit(_precompile, sources, job.experts, tokens, config)
            for tokens in (job.tokens if "vllm" in job.peers else ())
            for config in candidates(sources, job.experts, tokens)
        ] + [
            rehearsers.submit(_rehearse, setup, job, peer)
            for peer in job.peers
            if not (PEERS[peer].is_baseline or PEERS[peer].tunes_itself)
        ]

    return {at: start(job) for at, job in enumerate(jobs) if isinstance(job, LayerJob)}


def run_jobs(
    jobs: list[Job],
    setup: Setup,
    artifacts: dict[str, Future[None]],
    report: Report,
    on_progress: Callable[[Found], None],
) -> None:
    """Fills `report`. `artifacts` are those that are still being compiled."""
    # The peers in PyTorch come last, since they are slow to compile.
    jobs = sorted(jobs, key=lambda job: job.uses_torch)
    with ExitStack() as cleanup:
        with Steps(setup, Path(os.devnull)).turn(), new_processes(1) as process:
            kernels = _compile_peers(jobs, setup, cleanup) if setup.on_cuda else {}
            machine: Machine = process.submit(probe, setup).result()
        report.machine = str(machine)
        on_progress([])

        # On the CPU, a second job would take cores from the one that is timed.
        count = _GPU_WORKERS if setup.on_gpu else 1
        if not setup.on_gpu:
            wait(artifacts.values())
        idle: SimpleQueue[Worker] = SimpleQueue()
        for number in range(count):
            idle.put(worker := Worker(setup, number))
            cleanup.callback(worker.close)
        reporting = threading.Lock()

        def run(position: int, job: Job) -> None:
            worker = idle.get()
            found: Found
            try:
                if job.source.name in artifacts:
                    artifacts[job.source.name].result()
                wait(kernels.get(position, []))
                work: Callable[[Steps], Found] = partial(job.run, setup, machine)
                found = worker.run(work, job.uses_torch)
            except Exception as error:
                found = [Part(job.source.name, failure=str(error) or repr(error))]
            idle.put(worker)
            with reporting:
                report.cells += [item for item in found if isinstance(item, Cell)]
                report.parts += [item for item in found if isinstance(item, Part)]
                on_progress(found)

        pool = ThreadPoolExecutor(count)
        cleanup.callback(pool.shutdown, cancel_futures=True)
        list(pool.map(run, range(len(jobs)), jobs))
