"""Runs a folder of tests in parallel, and says why any were skipped."""

import argparse
import copy
import os
import re
import sys
import time
import unittest
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from . import settings
from .machine import find_gpu_target

NOTHING_RAN = 77
"""The exit status when every test was skipped."""

_VARIABLES = {
    "target": ("MOE_TARGET", "cpu (default), gpu, or a list such as sm_80,gfx906"),
    "tools": ("MOE_TOOLS", "the folder of the tools (default: build/bin)"),
    "cases": ("MOE_CASES", "a folder of models with known answers"),
    "wrapper": ("MOE_RUN_WRAPPER", "a command to run moe-run under"),
}


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str
    detail: str
    seconds: float


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from _flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def _run(test: unittest.TestCase, target: str, name: str) -> Outcome:
    settings.target_of_thread.set(target)
    result = unittest.TestResult()
    start = time.monotonic()
    # A test may run for several targets at once.
    copy.deepcopy(test).run(result)
    status, detail = "passed", ""
    if problems := result.errors + result.failures:
        status, detail = "FAILED", "\n".join(trace for _, trace in problems)
    elif result.skipped:
        status, detail = "skipped", result.skipped[0][1]
    return Outcome(name, status, detail, time.monotonic() - start)


def _parse_arguments(folder: Path | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    if folder is None:
        parser.add_argument("folder", type=Path)
    for flag, (variable, meaning) in _VARIABLES.items():
        parser.add_argument(f"--{flag}", help=f"{meaning}; or set {variable}")
    parser.add_argument(
        "--compile-only", action="store_true", help="stop each test before it runs code"
    )
    parser.add_argument(
        "--executor",
        action="store_true",
        help="run GPU kernels on this CPU; with no --target, a sample of the tests on "
        "each target, or all of them if MOE_EXECUTOR_MATRIX is 'full'",
    )
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("-k", "--only", default="", help="a pattern of test names")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every test")
    return parser.parse_args(namespace=argparse.Namespace(folder=folder))


def _summarize(outcomes: list[Outcome], seconds: float) -> int:
    reasons = Counter(o.detail for o in outcomes if o.status == "skipped")
    for reason, count in reasons.most_common():
        print(f"{count} skipped: {reason}")
    failed = sorted(o.name for o in outcomes if o.status == "FAILED")
    for name in failed:
        print(f"FAILED {name}")
    passed = len(outcomes) - len(failed) - reasons.total()
    print(
        f"{passed} passed, {len(failed)} failed, {reasons.total()} skipped "
        f"in {seconds:.0f} s"
    )
    return 1 if failed else 0 if passed else NOTHING_RAN


def _pair_with_targets(
    tests: list[unittest.TestCase], folder: Path
) -> list[tuple[unittest.TestCase, str]]:
    if settings.uses_executor() and "MOE_TARGET" not in os.environ:
        sys.exit(
            "error: for the executor's sample, run: pytest test/Execution --executor"
        )
    if settings.target() == settings.ANY_GPU and not settings.why_no_gpu():
        os.environ["MOE_TARGET"] = find_gpu_target()
        print(f"This machine's GPU takes {settings.target()}", flush=True)
    return [(test, each) for each in settings.target().split(",") for test in tests]


def main(folder: Path | None = None) -> None:
    arguments = _parse_arguments(folder)
    for flag, (variable, _) in _VARIABLES.items():
        if value := getattr(arguments, flag):
            os.environ[variable] = value
    if arguments.compile_only:
        os.environ["MOE_COMPILE_ONLY"] = "1"
    if arguments.executor:
        os.environ["MOE_USE_EXECUTOR"] = "1"

    suite = unittest.defaultTestLoader.discover(str(arguments.folder))
    runs = _pair_with_targets(list(_flatten(suite)), arguments.folder)
    has_several_targets = len({target for _, target in runs}) > 1
    jobs = [
        (test, target, f"{test.id()} on {target}" if has_several_targets else test.id())
        for test, target in runs
    ]
    jobs = [job for job in jobs if re.search(arguments.only, job[2])]
    if not jobs:
        sys.exit(f"error: no test in {arguments.folder} matches '{arguments.only}'")

    start = time.monotonic()
    outcomes = []
    # Threads are enough: the work is in the tools' processes.
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        for future in as_completed([pool.submit(_run, *job) for job in jobs]):
            outcome = future.result()
            outcomes.append(outcome)
            if arguments.verbose or outcome.status == "FAILED":
                line = f"{outcome.status} {outcome.name} ({outcome.seconds:.1f} s)"
                print(f"{line}\n{outcome.detail}".rstrip(), flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    sys.exit(_summarize(outcomes, time.monotonic() - start))


if __name__ == "__main__":
    main()
