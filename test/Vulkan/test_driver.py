"""libmoert's Vulkan driver, on lavapipe and on devices that it is disguised as."""

import json
import signal
import sys
from dataclasses import replace

import numpy as np

from moec_testing import lavapipe, settings
from moec_testing.execution import Compiled
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

MODEL = MoeModel(hidden=128, width=128, experts=6)
MIB = 1 << 20

PYTHON = """
import os, sys, moec, numpy as np
artifact, model, x, y = sys.argv[1:]
weights = dict(np.load(model)) if model.endswith(".npz") else model
layer = moec.load(artifact).bind(weights, device="vulkan")
np.save(y, layer(np.load(x)))
if os.fork() == 0:
    try:
        layer(np.load(x))
    except moec.Error as error:
        print(error, flush=True)
    del layer
    os._exit(0)
assert os.wait()[1] == 0
"""


class Driver(ToolTest):
    def setUp(self):
        super().setUp()
        lavapipe.attach(self)
        self.model = MODEL.write(self.new_path(".gguf"))
        self.inputs = {"x": self.normal(5, MODEL.hidden)}

    def compile(self, target="vulkan", *flags, source=None):
        path = self.new_path(".moe")
        flags = [f"--target={target}", "--max-tokens=5", *flags]
        self.tool("moe-compile", source or self.model, *flags, "-o", path)
        return Compiled(self, path, self.model, self.model, [])

    def assert_run_fails(self, message, compiled, *flags):
        files = [f"--input={self.save(self.inputs['x'])}", "--output=y.npy"]
        flags = [f"--weights={self.model}", *files, *flags]
        self.assert_refuses(message, "moe-run", compiled.path, *flags)

    def bench(self, compiled, *flags):
        flags = ["--tokens=1", "--json", *flags]
        return json.loads(self.tool("moe-bench", compiled.path, *flags))

    @each(
        {
            "vulkan": {"shape": 40404},
            "vulkan-dot8": {"shape": 40404, "dots": 1},
            "vulkan-m8n8k8": {},
            "vulkan-m8n8k16": {"shape": 80816, "dots": 1},
        }
    )
    def test_the_native_target(self, changes):
        lavapipe.disguise(self, **changes)
        target = self.compile("vulkan-native").inspect()["target"]
        self.assertTrue(self.id().endswith(f"[{target}]"), target)

    def test_the_best_code_that_runs_is_chosen(self):
        compiled = self.compile("vulkan,vulkan-dot32,vulkan-dot8,cpu")
        self.assertEqual(self.bench(compiled)["target"][:3], "cpu")
        report = self.bench(compiled, "--device=vulkan")
        self.assertEqual(report["target"], "vulkan-dot8")
        self.assertIn("llvmpipe", report["device"])
        self.assertGreater(report["cells"][0]["microseconds"], 0)

    def test_a_token_takes_three_dispatches(self):
        self.assertEqual(len(self.compile().inspect("--tokens=1")["launches"]), 3)

    @each(
        {
            "version": ("Vulkan 1.3", {"version": 2}),
            "feature": ("shaderInt64", {"lacks_int64": 1}),
            "limit": ("16384 bytes of shared memory", {"shared": 8192}),
        }
    )
    def test_a_missing_feature(self, case):
        lavapipe.disguise(self, **case[1])
        message = f"vulkan needs {case[0]}, which llvmpipe.* lacks; update its driver"
        self.assert_run_fails(message, self.compile())

    def test_code_for_another_device(self):
        message = "needs subgroups of 32 lanes.*compile with --target vulkan-m8n8k8"
        self.assert_run_fails(message, self.compile("vulkan-m16n16k16"))
        message = "is for cpu.* and the GPU is vulkan-m8n8k8"
        self.assert_run_fails(message, self.compile("cpu"), "--device=vulkan")

    def test_no_driver(self):
        self.environment["VK_DRIVER_FILES"] = str(self.new_path(".json"))
        self.assert_run_fails("no Vulkan driver works; install one", self.compile())
        self.compile("vulkan,cpu").check(self.inputs)

    @each([1, 8 * MIB + 4096, 8 * MIB + 300_000])
    def test_too_little_memory(self, room):
        lavapipe.disguise(self, memory=room)
        message = r"cannot allocate \d+ bytes for the GPU: the GPU is out of memory"
        self.assert_run_fails(message, self.compile())

    @each([1, 5, 20])
    def test_a_lost_device(self, submissions):
        lavapipe.disguise(self, lost_after=submissions)
        self.assert_run_fails("the GPU is lost", self.compile(), "--poison")

    def test_more_blocks_than_a_dimension_has(self):
        lavapipe.disguise(self, grid=7)
        self.compile().check(self.inputs, tokens=[1])

    def test_experts_in_several_buffers(self):
        """Only layers of over 1000 MiB are scattered unasked."""
        large = replace(MODEL, hidden=1024, width=768, weights="f32", experts=5)
        self.model = large.write(self.new_path(".gguf"))
        self.inputs = {"x": self.normal(5, large.hidden)}
        flags = ["--target=vulkan", "--max-tokens=5", "--emit=scheduled"]
        text = self.tool("moe-compile", self.model, *flags)
        lavapipe.disguise(self, buffer=10 * MIB)
        self.assert_run_fails("a buffer of llvmpipe.* holds at most", self.compile())
        text = text.replace("in_place = true", "scattered = true")
        self.compile(source=self.save_ir(text)).check(self.inputs, tokens=[1])

    def test_a_mapped_file_is_copied_and_not_offered_to_the_driver(self):
        lavapipe.disguise(self, refuses_pages=1, spoils=1)
        self.compile("vulkan", "--offload").check(self.inputs)

    def test_arrays_that_the_driver_refuses_are_copied(self):
        compiled, arrays = self.compile("vulkan", "--offload"), self.new_path(".npz")
        np.savez(arrays, **MODEL.arrays())
        expected = compiled.run(self.inputs)["y"]
        lavapipe.disguise(self, refuses_pages=1)
        self.assert_same_bits(self.run_python(compiled, arrays)[0], expected)

    def run_python(self, compiled, weights):
        x, y = self.save(self.inputs["x"]), self.new_path(".npy")
        done = self._launch(
            [sys.executable, "-c", PYTHON, compiled.path, weights, x, y]
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return np.load(y), done.stdout

    def test_python_and_a_forked_child(self):
        compiled = self.compile()
        y, printed = self.run_python(compiled, self.model)
        self.assertIn("was forked after the GPU's driver had started", printed)
        self.assert_same_bits(y, compiled.run(self.inputs)["y"])

    def test_the_validation_layer_is_heeded(self):
        """This device claims matrices that the layer knows it lacks."""
        lavapipe.disguise(self, shape=80816)
        done = self._launch(
            [settings.tool("moe-bench"), self.compile("vulkan-m8n8k16").path]
        )
        self.assertEqual(done.returncode, -signal.SIGTRAP)
        self.assertIn("VUID-RuntimeSpirv", done.stdout)
