"""What a test run is for, taken from the environment."""

import ctypes
import functools
import os
import shlex
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]


def tool(name: str) -> Path:
    return Path(os.environ.get("MOE_TOOLS", _CHECKOUT / "build/bin")).resolve() / name


def target() -> str:
    return os.environ.get("MOE_TARGET", "cpu")


def run_wrapper() -> list[str]:
    """A command to run moe-run under, such as compute-sanitizer."""
    return shlex.split(os.environ.get("MOE_RUN_WRAPPER", ""))


def cases() -> Path | None:
    """A folder of models with known answers."""
    folder = os.environ.get("MOE_CASES")
    return Path(folder).resolve() if folder else None


def compile_only() -> bool:
    return bool(os.environ.get("MOE_COMPILE_ONLY"))


@functools.cache
def why_no_gpu() -> str | None:
    """Asks the driver itself, so that a fault in moec cannot skip its own tests."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "this machine has no NVIDIA driver"
    return "the NVIDIA driver finds no GPU" if driver.cuInit(0) else None
