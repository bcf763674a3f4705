"""Runs the code blocks of today's docs, and of the release's."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import made_up
import pytest
from blocks import read_steps
from commands import LLAMA_PROGRAMS

from moec_testing import settings

CHECKOUT = Path(__file__).resolve().parents[2]
RELEASE = CHECKOUT / "test/Release/Inputs/manual"
BUILD = settings.tool("").parent
TIME_LIMIT_SECONDS = 600

PAGES = {
    str(path.relative_to(CHECKOUT)): path
    for path in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
} | {f"release/{path.name}": path for path in sorted(RELEASE.glob("*.md"))}
STEPS = {name: read_steps(path.read_text()) for name, path in PAGES.items()}


@pytest.fixture(scope="module")
def given_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    made_up.write_files(folder)
    return folder


@pytest.fixture
def folder(given_files, tmp_path):
    """Looks like a built checkout, with the made-up files in it."""
    shutil.copytree(given_files, tmp_path, dirs_exist_ok=True)
    for name in ("examples", "test"):
        ignore = shutil.ignore_patterns("__pycache__", "Release", "lit.cfg.py")
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=ignore)
    for name in ("bench", "include", "python"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    (tmp_path / "build").mkdir()
    for name in ("bin", "executor", "lib"):
        (tmp_path / "build" / name).symlink_to(BUILD / name)
    (tmp_path / "moec.pc").write_text(
        "Name: moec\nDescription: The build\nVersion: 0\n"
        "Cflags: -Iinclude\nLibs: -Lbuild/lib -lmoert -Wl,-rpath,build/lib\n"
    )
    return tmp_path


def run(steps, folder):
    """Returns the failure, or nothing."""
    finder = "llvm-config" if "MOE_TOOLCHAIN" in os.environ else "llvm-config-22"
    llvm = subprocess.check_output([finder, "--bindir"], text=True).strip()
    paths = [BUILD / "bin", Path(sys.executable).parent, llvm, os.environ["PATH"]]
    environment = os.environ | {
        "PATH": os.pathsep.join(map(str, [*paths, LLAMA_PROGRAMS])),
        "PKG_CONFIG_PATH": str(folder),
        "HOME": str(folder),
        "MOE_CACHE": str(folder / "cache"),
        "MOE_NO_TRIAL": "1",
        "TMPDIR": str(folder),
        # Nothing leaves this machine.
        "HF_HUB_OFFLINE": "1",
        "PET_LOCAL_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    script = Path(__file__).with_name("shell.sh").read_text()
    script += "".join(f"step {s.line} {shlex.quote(s.command)}\n" for s in steps)
    (folder / ".page").write_text(script)
    with subprocess.Popen(
        ["bash", ".page"],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            output = shell.communicate(timeout=TIME_LIMIT_SECONDS)[0]
        except BaseException:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
    return (output or "the shell ended") if shell.returncode else ""


@pytest.mark.parametrize(
    "page", [page for page, steps in STEPS.items() if any(s.command for s in steps)]
)
def test_page(page, folder):
    if page.startswith("release/"):
        shutil.copytree(RELEASE / "examples", folder / "examples", dirs_exist_ok=True)
    if any("from_pretrained" in step.command for step in STEPS[page]):
        made_up.write_hub_model(folder)
    if failure := run(STEPS[page], folder):
        pytest.fail(f"{page}, {failure}", pytrace=False)


@pytest.mark.parametrize(
    "reason",
    [
        pytest.param(step.skip, id=f"{page}:{step.line}")
        for page, steps in STEPS.items()
        for step in steps
        if step.skip
    ],
)
def test_not_run(reason):
    """Counts each command that test_page leaves out."""
    pytest.skip(reason)


@pytest.mark.parametrize("headers", [RELEASE, CHECKOUT], ids=["release", "current"])
def test_the_releases_c_program(headers, folder):
    """With the release's header it stands for a program that was built then."""
    source, include = RELEASE / "examples/run-layer.c", headers / "include"
    page = f"""
```sh
cc -I'{include}' '{source}' $(pkg-config --libs moec)
diff <(./a.out model.moe model.gguf || echo failed) <(moe-example model.moe model.gguf)
```"""
    assert not run(read_steps(page), folder)


TUTORIAL = """
```mlir
// RUN: moe-opt %s | FileCheck %s
// CHECK: moe.abs
func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = moe.abs %x : tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
```
<!-- setup: cp mine.mlir copy.mlir -->
```sh
moe-opt mine.mlir \\
  --cse && cat <<END
moe-opt copy.mlir
END
```
<!-- output -->
```mlir
func.func @f(...
  %0 = moe.abs %arg0
```
"""


@pytest.mark.parametrize(
    ("right", "wrong", "line"),
    [
        ("", "", None),
        ("CHECK: moe.abs", "CHECK: moe.exp", 2),
        ("--cse", "--no-such-pass", 12),
        ("moe.abs %arg0", "moe.abs %arg1", 18),
    ],
)
def test_finds_each_kind_of_mistake(right, wrong, line, folder):
    failure = run(read_steps(TUTORIAL.replace(right, wrong)), folder)
    assert failure.partition(":")[0] == (f"line {line} failed" if line else ""), failure
