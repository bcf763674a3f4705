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
# The PCI ids of Tiger Lake, Arc A and Arc B.
INTEL_CARDS = {
    "vulkan": "9a49",
    "vulkan-dot8": "9a49",
    "vulkan-m8n8k16": "56a0",
    "vulkan-m8n16k16": "e20b",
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

    def find_in_mesa(self, pattern):
        mesa = os.environ.get("MOE_MESA_FOLDER")
        if not mesa:
            self.skipTest("MOE_MESA_FOLDER names no Mesa 25 with amdgpu's DRM shim")
        return next(Path(mesa).rglob(pattern))

    def check_no_spills(self, artifact, driver, shim, statistic):
        self.environment |= {
            "LD_LIBRARY_PATH": str(self.find_in_mesa(f"libvulkan_{driver}.so").parent),
            "LD_PRELOAD": str(shim),
            "MESA_SHADER_CACHE_DISABLE": "true",
            "VK_DRIVER_FILES": str(self.find_in_mesa(f"{driver}_icd*.json")),
        }
        lavapipe.disguise(self, statistics=1)
        # Its kernels are compiled before it finds that there are no weights.
        weights = f"--weights={self.new_path('.gguf')}"
        done = self._launch([settings.tool("moe-bench"), artifact, weights])
        spills = re.findall(rf"(.*)\t{statistic}\t(\d+)", done.stdout)
        self.assertIn("moe_gemm", dict(spills), done.stderr)
        self.assertEqual([kernel for kernel in spills if kernel[1] != "0"], [])

    @each(with_each_format(RADEONS))
    def test_radv_does_not_spill(self, case):
        shim = self.find_in_mesa("libamdgpu_noop_drm_shim.so")
        artifact = self.compile(RADEONS[case[0]], case[1])
        self.environment["AMDGPU_GPU_ID"] = case[0]
        self.check_no_spills(artifact, "radeon", shim, "Scratch size")

    @each(with_each_format(INTEL_CARDS))
    def test_anv_does_not_spill(self, case):
        build = settings.tool("moe-run").parents[1]
        shim = build / "fake-vulkan/libmoe-test-fake-intel.so"
        if not shim.exists():
            self.skipTest(f"{shim} is not built; it needs libdrm's headers")
        artifact, node = self.compile(*case), self.new_path(".node")
        with node.open("wb") as file:
            file.truncate(64 << 30)
        self.environment["MOE_FAKE_INTEL_ID"] = INTEL_CARDS[case[0]]
        self.environment["MOE_FAKE_INTEL_NODE"] = node.name  # Mesa keeps 19 bytes.
        self.check_no_spills(artifact, "intel", shim, "Spill Count")
