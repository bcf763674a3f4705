"""What the compiler builds for each Vulkan target, at a real layer's shape."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from moec_testing import lavapipe, settings
from moec_testing.formats import FORMATS
from moec_testing.gguf_writer import write_gguf
from moec_testing.models import REAL_SHAPES
from moec_testing.testcase import ToolTest, each

QWEN = REAL_SHAPES["qwen3-30b-a3b"]
# With what its GEMM multiplies.
TARGETS = {
    "vulkan": "Fma",
    "vulkan-dot8": "OpSDot",
    "vulkan-fma32": "Fma",
    "vulkan-dot32": "OpSDot",
    "vulkan-m8n8k8": "OpCooperativeMatrixMulAddKHR",
    "vulkan-m8n8k16": "OpCooperativeMatrixMulAddKHR",
    "vulkan-m8n16k16": "OpCooperativeMatrixMulAddKHR",
    "vulkan-m16n16k16": "OpCooperativeMatrixMulAddKHR",
}
WEIGHTS = list(FORMATS) if settings.full_matrices() else ["q4_k"]
RADEONS = {
    "polaris10": "vulkan-fma32",
    "navi21": "vulkan-dot32",
    "navi31": "vulkan-m16n16k16",
}


def with_each_format(names):
    return {f"{name}-{kind}": (name, kind) for name in names for kind in WEIGHTS}


class Code(ToolTest):
    def compile(self, target, weights, shape=QWEN, *flags):
        model = replace(shape, weights=weights)
        path = write_gguf(
            self.new_path(".gguf"), model.metadata(), model.tensors(), sparse=True
        )
        artifact = self.new_path(".moe")
        flags = [f"--target={target}", "--max-tokens=2048", *flags]
        self.tool("moe-compile", path, *flags, "-o", artifact)
        return artifact

    @each(with_each_format(TARGETS))
    def test_modules_are_valid(self, case):
        tools = lavapipe.find_folder(self) / "bin"
        self.environment["MOE_DUMP_KERNELS"] = str(self.folder)
        self.compile(*case)
        gemms = []
        for module in self.folder.glob("*.bin"):
            done = self._launch(
                [tools / "spirv-val", "--target-env", "vulkan1.3", module]
            )
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            if b"moe_gemm" in module.read_bytes():
                gemms.append(subprocess.check_output([tools / "spirv-dis", module]))
        self.assertTrue(gemms)
        takes_floats = not FORMATS[case[1]].is_quantized or case[1] == "f8_e4m3"
        wanted = TARGETS[case[0]]
        wanted = "Fma" if wanted == "OpSDot" and takes_floats else wanted
        for text in gemms:
            self.assertIn(wanted.encode(), text)

    @each({"small": ("q4_k", False), "large": ("bf16", True)})
    def test_only_large_experts_are_scattered(self, case):
        shape = replace(QWEN, width=2048)
        text = self.compile("vulkan", case[0], shape, "--emit=scheduled").read_text()
        self.assertEqual("scattered = true" in text, case[1])

    @each(with_each_format(RADEONS))
    def test_radv_does_not_spill(self, case):
        mesa = os.environ.get("MOE_MESA_FOLDER")
        if not mesa:
            self.skipTest("MOE_MESA_FOLDER names no Mesa 25 with amdgpu's DRM shim")
        artifact = self.compile(RADEONS[case[0]], case[1])
        (shim,) = Path(mesa).rglob("libamdgpu_noop_drm_shim.so")
        self.environment |= {
            "AMDGPU_GPU_ID": case[0],
            "LD_LIBRARY_PATH": str(shim.parent),
            "LD_PRELOAD": str(shim),
            "MESA_SHADER_CACHE_DISABLE": "true",
            "VK_DRIVER_FILES": str(next(Path(mesa).rglob("radeon_icd*.json"))),
        }
        lavapipe.disguise(self, statistics=1)
        # Its kernels are compiled before it finds that there are no weights.
        weights = f"--weights={self.new_path('.gguf')}"
        done = self._launch([settings.tool("moe-bench"), artifact, weights])
        scratch = re.findall(r"(.*)\tScratch size\t(\d+)", done.stdout)
        self.assertIn("moe_gemm", dict(scratch), done.stderr)
        self.assertEqual([kernel for kernel in scratch if kernel[1] != "0"], [])
