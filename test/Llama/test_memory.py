"""There is one copy of the weights, and it goes with its model."""

import os

from llama_case import ON_GPU, LlamaTest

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
