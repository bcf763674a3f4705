"""The plug-in enters a program however that loads ggml, or says why not."""

import json
import sys

import numpy as np
from llama_case import (
    DEVICE,
    INSTALLATION,
    LIBRARIES,
    ON_VULKAN,
    PLUGIN,
    LlamaTest,
    tiny,
)
from server_case import tiny_with_tokenizer

from moec_testing import settings
from moec_testing.testcase import each

IMPOSTOR = LIBRARIES / "libmoe-test-impostor.so"
MOEC = settings.tool("moec")

PYTHON_PROGRAM = """
import json, sys, llama_cpp
model = llama_cpp.Llama(sys.argv[1], n_threads=1, n_threads_batch=1, logits_all=True)
model.eval(list(range(70, 110)))
print(json.dumps(model.eval_logits[-1]))
"""


class Versions(LlamaTest):
    def setUp(self):
        super().setUp()
        self.model = self.write(tiny("llama"))

    def test_ggml_can_load_the_plugin_itself(self):
        if ON_VULKAN:
            self.skipTest("on Vulkan it has to be preloaded")
        loaded = self.stock(self.model, GGML_BACKEND_PATH=str(PLUGIN))
        self.assertIn(f"{DEVICE}: took layers 0-1", loaded.log)
        self.assert_same_bits(loaded.logits, self.plugged(self.model).logits)

    def test_a_later_ggml_with_the_same_tables(self):
        later = self.plugged(self.model, LD_PRELOAD=f"{PLUGIN} {IMPOSTOR}")
        self.assertIn(f"{DEVICE}: took layers 0-1", later.log)
        self.assert_same_bits(later.logits, self.plugged(self.model).logits)

    @each(["tensors", "devices", "scheduler"])
    def test_a_ggml_that_has_changed(self, part):
        reason = f"ggml 99.0.0 has changed its {part}"
        for way in ("LD_PRELOAD", "GGML_BACKEND_PATH"):
            variables = {"LD_PRELOAD": "", way: str(PLUGIN), "MOE_TEST_CHANGE": part}
            variables["LD_PRELOAD"] += f" {IMPOSTOR}"
            self.assert_is_stock(self.model, reason, **variables)


class Python(LlamaTest):
    """llama-cpp-python opens llama.cpp late and privately, with ctypes."""

    def setUp(self):
        super().setUp()
        if ON_VULKAN:
            self.skipTest("this program puts no layer on a GPU")
        if not (INSTALLATION / "llama_cpp").exists():
            self.skipTest("this llama.cpp is not llama-cpp-python's")
        self.environment["PYTHONPATH"] = str(INSTALLATION)
        model = self.write(tiny_with_tokenizer())
        self.command = [sys.executable, "-c", PYTHON_PROGRAM, model]

    def test_run(self):
        stock, ours = (
            self._launch([*front, *self.command]) for front in ([], [MOEC, "run"])
        )
        self.assertIn("took layers 0-1", ours.stderr)
        self.assertNotEqual(ours.stdout, stock.stdout)
        logits = (np.array(json.loads(done.stdout)) for done in (ours, stock))
        self.assert_close(*logits, 0.03)

    def test_check(self):
        report = self._launch([MOEC, "check", *self.command]).stdout
        self.assertRegex(report, r"(?s)took layers 0-1.*Logits +differ by [0-4]\.")
