"""pytest's options for moec, and a copy of each execution test for each target."""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from moec_testing import executor, settings
from moec_testing.execution import ExecutionTest
from moec_testing.machine import find_gpu_target

# Tests and their child processes read the variables.
VALUES = {
    "--target": ("MOE_TARGET", "cpu (default), gpu, or a list such as sm_80,gfx906"),
    "--tools": ("MOE_TOOLS", "the folder of the tools (default: build/bin)"),
    "--cases": ("MOE_CASES", "folders of models with known answers, as in PATH"),
    "--wrapper": ("MOE_RUN_WRAPPER", "a command to run moe-run under"),
}
SWITCHES = {
    "--compile-only": ("MOE_COMPILE_ONLY", "stop each test before it runs code"),
    "--executor": ("MOE_USE_EXECUTOR", "run GPU kernels on this CPU"),
    "--full": ("MOE_FULL_MATRICES", "run each long matrix whole, not a sample"),
}


def pytest_addoption(parser):
    group = parser.getgroup("moec")
    for options, action in ((VALUES, "store"), (SWITCHES, "store_true")):
        for flag, (variable, meaning) in options.items():
            group.addoption(flag, action=action, help=f"{meaning}; or set {variable}")


def pytest_configure(config):
    for flag, (variable, _) in (VALUES | SWITCHES).items():
        if value := config.getoption(flag):
            os.environ[variable] = str(value)
    if not hasattr(config, "workerinput"):
        scratch = tempfile.TemporaryDirectory(prefix="moec-scratch-")
        config.add_cleanup(scratch.cleanup)
        os.environ["MOE_TEST_SCRATCH"] = scratch.name
    paths = [*map(str, config.getini("pythonpath")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if settings.target() == settings.ANY_GPU and not settings.why_no_gpu():
        os.environ["MOE_TARGET"] = find_gpu_target()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return len(os.sched_getaffinity(0))


def pytest_collectstart(collector):
    """A test imports the helpers beside it by their bare names."""
    if isinstance(collector, pytest.Module):
        sys.path.insert(0, str(collector.path.parent))


def follows_sample():
    return settings.uses_executor() and "MOE_TARGET" not in os.environ


def pytest_pycollect_makeitem(collector, name, obj):
    """pytest cannot give parameters to a TestCase, so Sort is collected as
    Sort-sm_80, Sort-gfx906 and so on."""
    is_copy = "-" in name
    if is_copy or not (isinstance(obj, type) and issubclass(obj, ExecutionTest)):
        return None
    if follows_sample():
        targets = executor.sample_targets()
    elif len(targets := settings.target().split(",")) == 1:
        return None
    copies = []
    for target in targets:
        setattr(collector.obj, f"{name}-{target}", obj)
        copy = collector.ihook.pytest_pycollect_makeitem(
            collector=collector, name=f"{name}-{target}", obj=obj
        )
        copy.add_marker(pytest.mark.target(target))
        copies.append(copy)
    return copies


def name_and_target(item):
    marker = item.get_closest_marker("target")
    return marker and (f"{item.cls.__name__}.{item.name}", *marker.args)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not follows_sample() or settings.full_matrices():
        return
    names = sorted({run[0] for run in map(name_and_target, items) if run})
    folder = executor.SAMPLE.parent
    if any(folder.is_relative_to(Path(path).resolve()) for path in config.args):
        for pattern in executor.unmatched_patterns(names):
            raise pytest.UsageError(f"{executor.SAMPLE}: '{pattern}' names no test")
    runs = executor.choose_runs(names)
    config.hook.pytest_deselected(
        items=[item for item in items if name_and_target(item) not in runs]
    )
    items[:] = [item for item in items if name_and_target(item) in runs]


@pytest.fixture(autouse=True)
def select_target(request, monkeypatch):
    if marker := request.node.get_closest_marker("target"):
        monkeypatch.setenv("MOE_TARGET", *marker.args)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[-1] for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} skipped: {reason.removeprefix('Skipped: ')}")
