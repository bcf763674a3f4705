"""Experts that stay in host memory beside a GPU."""

import re

from llama_case import ON_GPU, GpuTest, tiny, tiny_q4_k

from moec_testing.testcase import each

CPU_MOE = "on-cpu=_exps"
STEPS = ["warm-up", "prompt=40", "generate=6"]
MIB = 1 << 20


class Offload(GpuTest):
    def setUp(self):
        super().setUp()
        # So that the CPU is worth asking even about tiny experts.
        self.environment["MOE_EXECUTOR_SLOW_LINK"] = "1"

    def assert_taken(self, run, layers="layers 0-1"):
        self.assertIn(f"CUDA0: took {layers}\n", run.log)
        self.assertNotIn("to ggml", run.log)

    @each({"mapped": [], "pinned by ggml": ["load-mode=none"]})
    def test_the_gpu_takes_them(self, loading):
        run = self.compare(tiny("llama"), STEPS, [CPU_MOE, *loading])
        self.assert_taken(run)
        self.assertIn("CUDA0: keeps 16 experts", run.log)

    def test_biases_in_host_memory_too(self):
        run = self.compare(tiny("gpt-oss"), STEPS, [CPU_MOE], MOE_EXPERT_CACHE="0")
        self.assert_taken(run)
        self.assertIn("CUDA0: keeps 0 experts", run.log)

    def test_some_layers_and_two_contexts(self):
        steps = ["prompt=8", "generate-twice=4" if ON_GPU else "generate=4"]
        run = self.compare(tiny("llama"), steps, [r"on-cpu=blk\.1\..*_exps"])
        self.assert_taken(run)
        self.assertIn("CUDA0: keeps 8 experts", run.log)

    def test_the_gpu_alone_gives_the_bits_of_resident_experts(self):
        model = self.write(tiny("llama"))
        steps = STEPS[1:]
        resident = self.plugged(model, steps)
        for size in ("0", "100K"):
            variables = {"MOE_GPU_ONLY": "1", "MOE_EXPERT_CACHE": size}
            run = self.plugged(model, [CPU_MOE, *steps], **variables)
            self.assert_same_bits(run.logits, resident.logits)

    def test_layers_of_two_kinds_share_the_cache(self):
        run = self.compare(tiny_q4_k(), ["prompt=3", "generate=2"], [CPU_MOE])
        self.assert_taken(run)
        self.assertEqual(len(re.findall("keeps 16 experts", run.log)), 1)

    def test_without_op_offload_the_cpu_takes_them(self):
        run = self.compare(tiny("llama"), STEPS, [CPU_MOE, "no-op-offload"])
        self.assertIn("CPU: took layers 0-1\n", run.log)

    def test_a_layer_that_is_partly_on_the_gpu_is_left(self):
        run = self.compare(tiny("llama"), STEPS, ["on-cpu=(up|down)_exps"])
        self.assertIn("CUDA0: left layers 0-1 to ggml: only some of the", run.log)

    def test_no_compiler(self):
        model = self.write(tiny("llama"))
        variables = {"MOE_COMPILER": "/nowhere", "MOE_CACHE": str(self.folder / "new")}
        self.assert_is_stock(model, "compiler", [CPU_MOE, *STEPS], **variables)

    @each({"short": "prompt=3", "long": "prompt=40"})
    def test_a_callback_that_reads_inside_the_block(self, prompt):
        """That shows only when the graph runs, with its stand-ins."""
        steps = ["observe", prompt, "generate=2"]
        run = self.compare(tiny("llama"), steps, [CPU_MOE])
        self.assertRegex(run.log, "CUDA0: left layers? 0")

    def test_a_full_card_takes_single_tokens(self):
        self.need_idle_gpu()
        steps = ["load", "fill-gpu=900", "prompt=40", "generate=6", "gpu-memory"]
        run = self.compare(tiny("llama"), steps, [CPU_MOE])
        self.assertIn("no room for batches of over 1 tokens", run.log)

    def test_a_callback_reads_the_experts_of_a_node(self):
        ways = [f"read={way}" for way in ("plain", "rows", "async", "async-rows")]
        steps = [CPU_MOE, "find-experts", "generate=1", *ways]
        model = self.write(tiny("llama"))
        run = self.plugged(model, steps)
        self.assertIn("CUDA0: keeps", run.log)
        self.assertEqual(run.numbers, self.stock(model, steps).numbers)

    def test_experts_that_change_are_fetched_anew(self):
        if not ON_GPU:
            self.skipTest("the fake driver copies what it pins")
        steps = ["find-experts", "prompt=8", "zero=plain", "generate=4"]
        self.compare(tiny("llama"), steps, [CPU_MOE, "load-mode=none"])

    def test_the_memory_of_llamas_own_cache_serves(self):
        model = tiny("llama")
        options = [CPU_MOE, "moe-cache=700+0.5"]
        run = self.compare(model, STEPS, options)
        self.assert_taken(run)
        kept = int(re.search(r"keeps (\d+) experts", run.log)[1])
        self.assertTrue(8 <= kept < 16, run.log)

    def test_a_cache_of_less_than_a_layer_gets_spare_slots_for_prompts(self):
        run = self.compare(tiny("llama"), STEPS, [CPU_MOE, "moe-cache=400+0.5"])
        self.assert_taken(run)
        self.assertLess(int(re.search(r"keeps (\d+) experts", run.log)[1]), 8)
        self.assertNotIn("no room", run.log)

    def test_llamas_own_cache_stays_if_a_layer_is_refused(self):
        model = self.write(tiny("llama"))
        steps = [CPU_MOE, "moe-cache=700+0.5", *STEPS]
        variables = {"MOE_COMPILER": "/nowhere", "MOE_CACHE": str(self.folder / "new")}
        run = self.assert_is_stock(model, "compiler", steps, **variables)
        self.assertIn("to llama.cpp's cache", run.log)
