"""Runs artifacts for AArch64 under qemu."""

import functools
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from moec_testing import settings

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARIES = Path("/usr/aarch64-linux-gnu")
WITH_DOT_PRODUCT = "neoverse-n1"
WITHOUT_DOT_PRODUCT = "cortex-a72"

_lock = threading.Lock()


def why_unavailable():
    has_tools = shutil.which("qemu-aarch64") and shutil.which("clang++-22")
    if not has_tools or not (LIBRARIES / "include/c++").is_dir():
        return "needs qemu-user and libstdc++-12-dev-arm64-cross"
    return None


@functools.cache
def _build():
    """Returns the folder that holds the program. One unit compiles fastest."""
    folder = tempfile.TemporaryDirectory(prefix="moec-replay-")
    includes = [CHECKOUT / "include", CHECKOUT / "runtime", settings.tool("../include")]
    driver = sorted(CHECKOUT.glob("runtime/cpu/*.cpp"))
    driver += [CHECKOUT / "lib/Support/Cores.cpp", CHECKOUT / "lib/Target/HostCpu.cpp"]
    subprocess.run(
        [
            *("clang++-22", "--target=aarch64-linux-gnu", "-std=c++20", "-fuse-ld=lld"),
            *(f"-I{path}" for path in includes),
            *(f"--include={source}" for source in driver),
            *(Path(__file__).with_name("Replay.cpp"), "-o", f"{folder.name}/replay"),
        ],
        check=True,
    )
    return folder


def replay(compiled, tensors, inputs, processor=WITH_DOT_PRODUCT):
    """Returns the finished process, and the folder of its raw files."""
    with _lock:
        program = Path(_build().name) / "replay"
    folder = compiled.test.new_path("")
    folder.mkdir()
    for name, tensor in tensors.items():
        with (folder / name).open("wb") as file:
            tensor.write(file)
    for name, array in inputs.items():
        array.tofile(folder / name)
    qemu = ["qemu-aarch64", "-cpu", processor, "-L", LIBRARIES]
    command = [*qemu, program, compiled.path, str(len(inputs["x"])), folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=300), folder


def run(compiled, tensors, inputs):
    done, folder = replay(compiled, tensors, inputs)
    compiled.test.assertEqual(done.returncode, 0, done.stderr)
    types = {"f32": np.float32, "i32": np.int32}
    return {
        port["name"]: np.fromfile(folder / port["name"], types[port["type"]]).reshape(
            port["shape"]
        )
        for port in compiled.inspect()["outputs"]
    }
