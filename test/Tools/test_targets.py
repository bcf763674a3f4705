"""Artifacts with several targets, and the choice of a device."""

import ctypes.util
import json
import os
from pathlib import Path

from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

MODEL = MoeModel(hidden=64, width=32)
LAYER = Path(__file__).parents[1] / "Runtime/Inputs/version-1.mlir"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}


class Targets(ToolTest):
    def compile(self, source, targets):
        path = self.new_path(".moe")
        self.tool(
            "moe-compile", source, "--target", targets, "--max-tokens=1", "-o", path
        )
        return path

    def inspect(self, *arguments):
        return json.loads(self.tool("moe-inspect", *arguments, "--json"))

    def test_each_part_is_what_its_target_gives_alone(self):
        model = MODEL.write(self.new_path(".gguf"))
        several = self.compile(model, "gfx1100,sm_86,cpu,sm_86")
        self.assertEqual(self.inspect(several)["target"], "gfx1100")
        for target in ("sm_86", "cpu"):
            alone = self.compile(model, target)
            self.assertEqual(
                self.inspect(several, "--target", target),
                self.inspect(alone) | {"targets": ["gfx1100", "sm_86", "cpu"]},
            )
        x = {"x": self.normal(1, MODEL.hidden)}
        results = [
            self.evaluate("moe-run", [path, "--weights", model, "--device=cpu"], x, "y")
            for path in (several, alone)
        ]
        self.assert_same_bits(results[0]["y"], results[1]["y"])

    def test_refuses_bad_lists(self):
        for message, flags in {
            "unknown target 'sm_1'; choose one of": "--target=cpu,sm_1",
            "unknown target ''": "--target=cpu,",
            "only an artifact holds several": "--target=cpu,sm_86 --emit=plan",
        }.items():
            self.assert_refuses(message, "moe-compile", LAYER, "-o=a", *flags.split())

    def test_refuses_a_device_or_target_that_it_lacks(self):
        path = self.compile(LAYER, "sm_86,gfx1100")
        for message, (tool, flag) in {
            "no target cpu; it has sm_86,gfx1100": ("moe-inspect", "--target=cpu"),
            "'tpu' is not cpu, cuda, hip or vulkan": ("moe-bench", "--device=tpu"),
            "is for sm_86,gfx1100 and not for the CPU": ("moe-bench", "--device=cpu"),
            "there is no GPU: .*; compile with --target cpu": ("moe-bench", "--json"),
        }.items():
            self.assert_refuses(message, tool, path, flag, environment=NO_GPU)

    @each({"system": "", "rocm6": "MOE_HIP_FOLDER"})
    def test_the_real_hip_library_finds_no_gpu(self, variable):
        folder = os.environ.get(variable, "")
        if variable and not folder:
            self.skipTest(f"{variable} does not name a folder with libamdhip64")
        if not variable and not ctypes.util.find_library("amdhip64"):
            self.skipTest("HIP is not installed")
        environment = NO_GPU | ({"LD_LIBRARY_PATH": folder} if folder else {})
        self.assert_refuses(
            "is for gfx1100 and there is no GPU: HIP finds no AMD GPU",
            "moe-bench",
            self.compile(LAYER, "gfx1100"),
            environment=environment,
        )
