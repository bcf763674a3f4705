"""The path for CUDA, which runs on a fake GPU where there is no real one."""

from llama_case import GpuTest, tiny

from moec_testing.testcase import each

LOADING = {"mapped": [], "read": ["load-mode=none"]}


class Resident(GpuTest):
    @each(LOADING)
    def test_layers_are_taken(self, loading):
        run = self.compare(tiny("llama"), options=loading)
        self.assertIn("CUDA0: took layers 0-1", run.log)
        self.assertNotIn("to ggml", run.log)

    def test_transfers_that_do_not_wait_see_the_loaded_experts(self):
        model = self.write(tiny("llama"))
        steps = ["find-experts", "prompt=8", "read=async", "zero=async", "read=async"]
        ours = self.plugged(model, steps)
        self.assertIn("CUDA0: took layers 0-1", ours.log)
        self.assertEqual(ours.numbers, self.stock(model, steps).numbers)
        self.assertNotEqual(*ours.numbers)
