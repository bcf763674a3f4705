"""There is one copy of the weights, and it goes with its model."""

import os
import resource

from llama_case import LIBRARIES, ON_GPU, PLUGIN, LlamaTest, tiny

from moec_testing import qwen3
from moec_testing.models import MoeModel
from moec_testing.testcase import each


class Memory(LlamaTest):
    @each({"mapped": [], "read": ["no-mmap"]})
    def test_repacked_weights_replace_the_loaded_ones(self, loading):
        if ON_GPU and not os.environ.get("MOE_GPU_IS_IDLE"):
            self.skipTest("others' GPU memory would count: set MOE_GPU_IS_IDLE and -j1")
        blocks = MoeModel(experts=256, width=1024, layers=8 if ON_GPU else 2)
        model = self.write(qwen3.q4_k_m(blocks, vocabulary=64))
        size = model.stat().st_size
        measure = "gpu-memory" if ON_GPU else "resident"
        steps = [*loading, "warm-up", "prompt=8", measure, "close", measure]
        stock, ours = self.stock(model, steps), self.plugged(model, steps)
        self.assertIn(f"took layers 0-{blocks.layers - 1}", ours.log)
        running, closed = ours.numbers
        self.assertLess(running - stock.numbers[0], 0.2 * size)
        self.assertGreater(running - closed, 0.95 * size)

    def test_the_workspace_is_reserved_before_the_long_batch(self):
        steps = ["batch=512", "generate=1", "prompt=512", "generate=2"]
        libraries = f"{PLUGIN} {LIBRARIES}/libmoe-test-spy.so"
        # The first token repacks. A long batch makes llama.cpp allocate too.
        model = self.write(tiny("llama"))
        stock, ours = (
            self.stock(model, steps, LD_PRELOAD=libraries, MOE_DISABLE=off).log
            for off in ("1", "0")
        )
        self.assertIn("took layers 0-1", ours)
        early, late = (
            ours.split("step prompt")[i].count("allocating")
            - stock.split("step prompt")[i].count("allocating")
            for i in (0, 1)
        )
        self.assertGreater(early, 0)
        self.assertEqual(late, 0)

    def test_locked_weights_are_not_doubled(self):
        if ON_GPU:
            self.skipTest("only host memory is locked")
        model = self.write(tiny("llama"))
        if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 4 << 20:
            self.skipTest("this user may not lock 4 MiB")
        self.assert_is_stock(model, "locked in memory", ["mlock", "prompt=8"])
