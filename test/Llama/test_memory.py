"""There is one copy of the weights, and running allocates nothing."""

from llama_case import ON_GPU, LlamaTest

from moec_testing import qwen3
from moec_testing.models import MoeModel
from moec_testing.testcase import each


class Memory(LlamaTest):
    @each({"mapped": [], "read": ["no-mmap"]})
    def test_repacked_weights_replace_the_loaded_ones(self, loading):
        blocks = MoeModel(experts=256, width=1024, layers=2)
        model = self.write(qwen3.q4_k_m(blocks, vocabulary=64))
        size = model.stat().st_size
        measure = "free-on-gpu" if ON_GPU else "resident"
        steps = [*loading, "open", measure, "warm-up", "prompt=8", measure]
        steps += ["close", measure]
        stock, ours = self.stock(model, steps), self.plugged(model, steps)
        self.assertIn("took layers 0-1", ours.log)
        if ON_GPU:
            # Other processes share the device, so only one run's steps compare.
            opened, running, closed = (-number for number in ours.numbers)
        else:
            opened, running, closed = ours.numbers
            self.assertLess(running - stock.numbers[1], 0.2 * size)
        self.assertLess(running - opened, 0.5 * size)
        self.assertGreater(running - closed, 0.95 * size)
