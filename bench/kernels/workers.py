"""Runs jobs in other processes, which take turns on the device.

One makes weights or checks results while another measures. A side that aborts,
hangs or breaks the CUDA context ends its process alone, and the job runs again
without the step that did it.
"""

import fcntl
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from bench.kernels.machine import Setup
from bench.kernels.native import BenchError

T = TypeVar("T")

_PATIENCE_SECONDS = 20


def new_processes(count: int) -> ProcessPoolExecutor:
    """CUDA does not survive a fork."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


class Steps:
    """What a job does on the device, and which of it has ended a process."""

    def __init__(self, setup: Setup, journal: Path) -> None:
        self._setup = setup
        self._journal = journal
        self.fatal: dict[str, str] = {}

    @contextmanager
    def turn(self) -> Iterator[None]:
        with (self._setup.scratch / "device.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def attempt(
        self, name: str, action: Callable[[], T], patience: int = _PATIENCE_SECONDS
    ) -> T | BenchError:
        if name in self.fatal:
            return BenchError(self.fatal[name])
        self._journal.write_text(f"{name}\naborted, or hung for {patience} s")
        gpu = self._setup.gpu()
        signal.alarm(patience if gpu else 0)
        try:
            return action()
        except Exception as error:
            kind = "" if isinstance(error, BenchError) else f"{type(error).__name__}: "
            message = kind + " ".join(str(error).split())[:400]
            if gpu and not gpu.is_healthy():
                self._journal.write_text(f"{name}\n{message}")
                os._exit(1)
            return BenchError(message)
        finally:
            signal.alarm(0)
            self._journal.write_text("")

    def learn_from_crash(self) -> bool:
        """Whether another try would go differently."""
        name, _, message = self._journal.read_text().partition("\n")
        self._journal.write_text("")
        if name:
            self.fatal[name] = message
        return bool(name)


class Worker:
    """A process that stays for the next job, if that needs the same libraries."""

    def __init__(self, setup: Setup, number: int) -> None:
        self._setup = setup
        self._journal = setup.scratch / f"journal{number}"
        self._journal.write_text("")
        self._process = new_processes(1)
        self._has_torch = False

    def close(self) -> None:
        self._process.shutdown()

    def _restart(self) -> None:
        self.close()
        self._process = new_processes(1)

    def run(self, job: Callable[[Steps], T], uses_torch: bool) -> T:
        # torch and ggml may each need another cuBLAS of the same name.
        if uses_torch != self._has_torch:
            self._restart()
            self._has_torch = uses_torch
        steps = Steps(self._setup, self._journal)
        while True:
            try:
                return self._process.submit(job, steps).result()
            except BrokenProcessPool:
                self._restart()
                if not steps.learn_from_crash():
                    raise BenchError("its process died outside any step") from None
