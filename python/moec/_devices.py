"""Names devices as torch does."""

import re
import sys
from ctypes import c_char_p
from typing import NamedTuple

from . import _native
from ._native import ANY_DEVICE, CPU, CUDA, HIP, VULKAN, Error

_NAMES = {CPU: "cpu", CUDA: "cuda", HIP: "hip", VULKAN: "vulkan"}


class Device(NamedTuple):
    kind: int
    ordinal: int = 0

    def __str__(self) -> str:
        return _NAMES[self.kind] + ("" if self.kind == CPU else f":{self.ordinal}")

    def target(self) -> str:
        """What to compile for."""
        name: bytes = _native.query(c_char_p, "device_target", *self).value
        return name.decode()


HOST = Device(CPU)


def parse_device(device: object) -> Device:
    """A GPU without an ordinal is torch's current one, else the first."""
    torch = sys.modules.get("torch")
    current = (
        torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0
    )
    if device is None:
        return Device(ANY_DEVICE, current)
    match = re.fullmatch(r"(cpu|cuda|hip|vulkan)(?::([0-9]{1,4}))?", str(device))
    if not match:
        raise Error(
            f"the device must be cpu, cuda[:N], hip[:N] or vulkan[:N], "
            f"but is '{device}'"
        )
    if match[1] == "cpu":
        return HOST
    if match[1] == "vulkan":
        return Device(VULKAN, int(match[2] or 0))
    is_hip = match[1] == "hip" or (torch and torch.version.hip)
    return Device(HIP if is_hip else CUDA, int(match[2] or current))


def device_of_target(target: str, ordinal: int) -> Device:
    if target.startswith("cpu"):
        return HOST
    if target.startswith("vulkan"):
        return Device(VULKAN, ordinal)
    return Device(HIP if target.startswith("gfx") else CUDA, ordinal)
