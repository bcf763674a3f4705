"""The path for CUDA and ROCm, which runs on a fake GPU where there is no real one."""

from llama_case import ON_GPU, GpuTest, tiny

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


class Rocm(GpuTest):
    fake_target = "gfx1100"

    def setUp(self):
        if ON_GPU:
            self.skipTest("this is ggml-hip on the fake GPU")
        super().setUp()

    def test_layers_are_taken(self):
        run = self.compare(tiny("llama"))
        self.assertRegex(run.log, "ROCm0: took layers 0-1")
        self.assertNotIn("to ggml", run.log)

    def test_experts_in_host_memory(self):
        steps = ["batch=16", "warm-up", "prompt=20", "generate=2"]
        run = self.compare(tiny("llama"), steps, ["on-cpu=_exps"])
        self.assert_log(run, "ROCm0: took layers 0-1")
        self.assertIn("ROCm0: keeps 16 experts", run.log)
