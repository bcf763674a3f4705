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


def uses_executor() -> bool:
    """GPU kernels run on the host, in test/Executor."""
    return bool(os.environ.get("MOE_USE_EXECUTOR"))


def executor_drivers() -> Path:
    return tool("").parent / "executor"


def executor_variables(dumps: Path) -> dict[str, str]:
    """Makes the tools leave their IR in `dumps`, and run it on the executor."""
    paths = [str(executor_drivers()), os.environ.get("LD_LIBRARY_PATH", "")]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths)),
        "MOE_EXECUTOR": target(),
        "MOE_DUMP_KERNELS": str(dumps),
        # The executor would not read what ptxas takes so long to make.
        "MOE_PTXAS": "",
    }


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
