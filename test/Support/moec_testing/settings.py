"""What a test run is for, taken from the environment."""

import ctypes
import functools
import itertools
import os
import shlex
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[3]

ANY_GPU = "gpu"
"""The target that stands for this machine's card, until that is known."""


def tool(name: str) -> Path:
    return Path(os.environ.get("MOE_TOOLS", _CHECKOUT / "build/bin")).resolve() / name


def target() -> str:
    return os.environ.get("MOE_TARGET", "cpu")


def is_vulkan() -> bool:
    return target().startswith("vulkan")


def run_wrapper() -> list[str]:
    """A command to run moe-run under, such as compute-sanitizer."""
    return shlex.split(os.environ.get("MOE_RUN_WRAPPER", ""))


def cases() -> list[Path]:
    """Each is a model with known answers, or a folder of such."""
    folders = os.environ.get("MOE_CASES", "").split(os.pathsep)
    return [Path(folder).resolve() for folder in folders if folder]


def full_matrices() -> bool:
    """A long matrix of tests runs whole, and not a sample of it."""
    return bool(os.environ.get("MOE_FULL_MATRICES"))


def scratch() -> Path:
    """A folder that all tests of one run share, for work that they would repeat."""
    return Path(os.environ["MOE_TEST_SCRATCH"])


def compile_only() -> bool:
    return bool(os.environ.get("MOE_COMPILE_ONLY"))


def uses_executor() -> bool:
    """GPU kernels run on the host, in test/Executor."""
    return bool(os.environ.get("MOE_USE_EXECUTOR"))


@functools.cache
def _why_no_nvidia_gpu() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "this machine has no NVIDIA driver"
    return "the NVIDIA driver finds no GPU" if driver.cuInit(0) else None


@functools.cache
def _why_no_amd_gpu() -> str | None:
    folders = ["", os.environ.get("ROCM_PATH", "/opt/rocm") + "/lib/"]
    for folder, version in itertools.product(folders, (7, 6, 5)):
        try:
            hip = ctypes.CDLL(f"{folder}libamdhip64.so.{version}")
        except OSError:
            continue
        count = ctypes.c_int()
        failed = hip.hipGetDeviceCount(ctypes.byref(count))
        return "HIP finds no AMD GPU" if failed or not count.value else None
    return "HIP is not installed"


@functools.cache
def _why_no_vulkan() -> str | None:
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return "Vulkan is not installed"
    return None


def why_no_gpu() -> str | None:
    """Asks the drivers, so that a fault in moec cannot skip its own tests."""
    if is_vulkan():
        return _why_no_vulkan()
    if target().startswith("gfx"):
        return _why_no_amd_gpu()
    nvidia = _why_no_nvidia_gpu()
    if nvidia and target() == ANY_GPU:
        amd = _why_no_amd_gpu()
        return amd and f"{nvidia}, and {amd}"
    return nvidia
