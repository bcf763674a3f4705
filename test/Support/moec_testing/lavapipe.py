"""Runs tests' Vulkan kernels on Mesa's driver for the CPU, under validation."""

import os
from pathlib import Path

from .testcase import ToolTest

# The others have none of their own, and run on any.
_SUBGROUP_LANES = {
    "vulkan-dot": 16,
    "vulkan-m8n16k16": 16,
    "vulkan-m16n16k16": 32,
}


def find_folder(test: ToolTest) -> Path:
    folder = os.environ.get("MOE_VULKAN_FOLDER")
    if not folder:
        test.skipTest("MOE_VULKAN_FOLDER names no installation of lavapipe")
    return Path(folder)


def attach(test: ToolTest, target: str, lanes: int | None = None) -> None:
    """From now on the test's tools find lavapipe, and no other Vulkan device.
    A tool is stopped if the validation layer has anything to say."""
    folder = find_folder(test)
    lanes = lanes or int(
        os.environ.get("MOE_LAVAPIPE_LANES", _SUBGROUP_LANES.get(target, 8))
    )
    paths = [str(folder / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    test.environment |= {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths)),
        "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes),
        "VK_DRIVER_FILES": str(next(folder.glob("share/vulkan/icd.d/lvp_*"))),
        "VK_LAYER_PATH": str(folder / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
    }
