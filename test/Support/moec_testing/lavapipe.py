"""Runs tests' Vulkan kernels on Mesa's driver for the CPU, under validation."""

import os
from pathlib import Path

from . import settings
from .testcase import ToolTest

# Newer ones overrun an array when they compile for 16 lanes.
_DEBIAN_12_DRIVER = Path("/usr/share/vulkan/icd.d/lvp_icd.x86_64.json")

# The subgroup size that each target is run with.
LANES = {"vulkan": 8, "vulkan-dot8": 16, "vulkan-m8n8k8": 8}


def find_folder(test: ToolTest) -> Path:
    folder = os.environ.get("MOE_VULKAN_FOLDER")
    if not folder:
        test.skipTest("MOE_VULKAN_FOLDER names no installation of lavapipe")
    return Path(folder)


def attach(test: ToolTest, target: str = "vulkan") -> None:
    """From now on the test's tools find lavapipe, and no other Vulkan device.
    A tool is stopped if the validation layer has anything to say."""
    if target not in LANES:
        test.skipTest(f"lavapipe lacks the subgroups or matrices of {target}")
    folder = find_folder(test)
    lanes = int(os.environ.get("MOE_LAVAPIPE_LANES", LANES[target]))
    driver = next(folder.glob("share/vulkan/icd.d/lvp_*"))
    if lanes > 8 and not (driver := _DEBIAN_12_DRIVER).exists():
        test.skipTest("16 lanes need Debian 12's mesa-vulkan-drivers")
    paths = [str(folder / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    test.environment |= {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths)),
        "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes),
        "MESA_SHADER_CACHE_DIR": str(settings.tool("moe-run").parents[1] / "mesa"),
        "VK_DRIVER_FILES": str(driver),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_DEBUG_ACTION": (
            "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK"
        ),
        "VK_LAYER_PATH": str(folder / "share/vulkan/explicit_layer.d"),
        "VK_LAYER_VALIDATE_SYNC": "1",
    }


def disguise(test: ToolTest, **changes: int) -> None:
    """Changes the device in the ways that test/Vulkan/FakeVulkan.cpp lists."""
    fake = settings.tool("moe-run").parents[1] / "fake-vulkan"
    paths = [str(fake), test.environment["LD_LIBRARY_PATH"]]
    test.environment |= {
        "LD_LIBRARY_PATH": os.pathsep.join(paths),
        "MOE_FAKE_VULKAN_LOADER": str(find_folder(test) / "lib/libvulkan.so.1"),
        **{f"MOE_FAKE_VULKAN_{k.upper()}": str(v) for k, v in changes.items()},
    }
