"""Runs tests' GPU kernels on the host, in test/Executor."""

import fnmatch
import itertools
import os
import tempfile
from pathlib import Path

from . import lavapipe, settings
from .testcase import ToolTest

SAMPLE = Path(__file__).resolve().parents[2] / "Execution/executor-sample.txt"


def attach(test: ToolTest, target: str | None = None) -> None:
    """From now on the test's tools find the executor in place of a GPU."""
    target = target or settings.target()
    if target == "cpu":
        test.skipTest(f"the executor cannot run code for {target}")
    if target.startswith("vulkan"):
        return lavapipe.attach(test, target)
    drivers = settings.tool("moe-run").parents[1] / "executor"
    is_amd = target.startswith("gfx")
    driver = drivers / ("libamdhip64.so.7" if is_amd else "libcuda.so.1")
    if not driver.exists():
        needs = "x86-64 with AVX2" + (", and HIP's headers" if is_amd else "")
        test.skipTest(f"{driver} is not built; it needs {needs}")

    dumps = tempfile.TemporaryDirectory(prefix="moec-kernels-")
    test.addCleanup(dumps.cleanup)
    paths = [str(drivers), os.environ.get("LD_LIBRARY_PATH", "")]
    test.environment |= {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths)),
        "MOE_DUMP_KERNELS": dumps.name,
        "MOE_EXECUTOR": target,
        "MOE_EXECUTOR_CACHE": str(settings.scratch()),
        "MOE_EXECUTOR_SEED": os.environ.get("MOE_EXECUTOR_SEED", "0"),
        # The executor would not read what ptxas takes so long to make.
        "MOE_PTXAS": "",
    }


def advance_seed(test: ToolTest) -> None:
    """The next run has its blocks, waves and lanes in another order."""
    seed = int(test.environment.get("MOE_EXECUTOR_SEED", "0"))
    test.environment["MOE_EXECUTOR_SEED"] = str(seed + 1)


def _read_sample() -> dict[str, list[str]]:
    """Each line is a pattern of names, a colon, and the targets to run them on."""
    lines = SAMPLE.read_text().splitlines()
    entries = (line.rsplit(":", 1) for line in lines if line and line[0] != "#")
    return {pattern: targets.split() for pattern, targets in entries}


def _matching(names: list[str], pattern: str) -> list[str]:
    return fnmatch.filter(names, pattern.replace("[", "[[]"))


def sample_targets() -> list[str]:
    return sorted(set(itertools.chain(*_read_sample().values())))


def unmatched_patterns(names: list[str]) -> list[str]:
    return [pattern for pattern in _read_sample() if not _matching(names, pattern)]


def choose_runs(names: list[str]) -> set[tuple[str, str]]:
    """The pairs of a name and a target that are in the sample."""
    runs: set[tuple[str, str]] = set()
    for pattern, targets in _read_sample().items():
        matches = _matching(names, pattern)
        if len(matches) == 1:
            runs.update(itertools.product(matches, targets))
        else:
            runs.update(zip(matches, itertools.cycle(targets)))
    return runs
