"""Runs tests' GPU kernels on the host, in test/Executor."""

import itertools
import os
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from unittest import TestCase

from . import settings
from .testcase import ToolTest

SAMPLE = "executor-sample.txt"


def attach(test: ToolTest) -> None:
    """From now on the test's tools find the executor in place of a GPU."""
    if settings.target() in ("cpu", "sm_90a"):
        test.skipTest(f"the executor cannot run code for {settings.target()}")
    drivers = settings.tool("moe-run").parents[1] / "executor"
    is_amd = settings.target().startswith("gfx")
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
        "MOE_EXECUTOR": settings.target(),
        "MOE_EXECUTOR_SEED": os.environ.get("MOE_EXECUTOR_SEED", "0"),
        # The executor would not read what ptxas takes so long to make.
        "MOE_PTXAS": "",
    }


def advance_seed(test: ToolTest) -> None:
    """The next run has its blocks, waves and lanes in another order."""
    seed = int(test.environment["MOE_EXECUTOR_SEED"])
    test.environment["MOE_EXECUTOR_SEED"] = str(seed + 1)


def read_sample(folder: Path) -> list[tuple[str, list[str]]]:
    """Each line is a test's name, a colon, and the targets to run it on."""
    lines = (folder / SAMPLE).read_text().splitlines()
    entries = (line.rsplit(":", 1) for line in lines if line and line[0] != "#")
    return [(name, targets.split()) for name, targets in entries]


def choose_runs(tests: list[TestCase], folder: Path) -> list[tuple[TestCase, str]]:
    """The folder's sample, or all its tests on every target of the sample."""
    sample = read_sample(folder)
    if os.environ.get("MOE_EXECUTOR_MATRIX") == "full":
        every_target = sorted({target for _, targets in sample for target in targets})
        return [(test, target) for target in every_target for test in tests]
    runs = []
    for name, targets in sample:
        pattern = "*." + name.replace("[", "[[]")
        matches = [test for test in tests if fnmatchcase(test.id(), pattern)]
        if not matches:
            sys.exit(f"error: {folder / SAMPLE} names '{name}', which is no test")
        if len(matches) == 1:
            runs += [(matches[0], target) for target in targets]
        else:
            runs += zip(matches, itertools.cycle(targets))
    return runs
