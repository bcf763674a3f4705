"""The base of the tests that run vLLM's layer in their own process."""

import functools
import importlib
import os

from moec_testing.testcase import ToolTest


@functools.cache
def _started():
    engine = importlib.import_module("engine")
    engine.start()
    return engine


class VllmTest(ToolTest):
    def setUp(self):
        if not os.environ.get("MOE_VLLM_FOLDER"):
            self.skipTest("MOE_VLLM_FOLDER names no installation of vLLM")
        super().setUp()
        self.engine = _started()

    def load(self, model, *arguments, **options):
        """Gives the block, and what moec has logged."""
        with self.assertLogs("vllm.moec") as logs:
            block = self.engine.Block(model, *arguments, **options).load(model)
        return block, "\n".join(logs.output)

    def check(self, block, model, tokens=9, tolerance=3e-2):
        inputs = self.engine.inputs_for(model, tokens, block.layer.params_dtype)
        y = block(*inputs).float().numpy()
        self.assert_close(y, self.engine.expected(model, *inputs), tolerance)
