"""What the plug-in leaves to ggml is right, and it says why."""

import signal

import numpy as np
from llama_case import (
    ON_GPU,
    PLUGIN,
    USUAL,
    LlamaTest,
    tiny,
    tiny_q4_k,
    with_steady_routing,
)

from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.testcase import each

LOADING = {"mapped": [], "read": ["load-mode=none"]}


class Fallbacks(LlamaTest):
    def setUp(self):
        super().setUp()
        self.contents = tiny("llama")
        self.model = self.write(self.contents)

    def write_lora(self, layers=(0, 1), matrix="ffn_up_exps"):
        tensors = {}
        for layer in layers:
            name = f"blk.{layer}.{matrix}.weight"
            *experts, rows, columns = self.contents[1][name].shape
            for part, shape in {"a": (32, columns), "b": (rows, 32)}.items():
                tensor = Tensor.random("f32", (*experts, *shape), self.rng)
                tensors[f"{name}.lora_{part}"] = tensor
        tensors = with_steady_routing(tensors)
        metadata = {
            "general.architecture": "llama",
            "general.type": "adapter",
            "adapter.type": "lora",
        }
        return f"lora={write_gguf(self.new_path('.gguf'), metadata, tensors)}"

    def test_off_switch(self):
        self.assert_is_stock(self.model, "MOE_DISABLE is set", MOE_DISABLE="1")
        self.assertIn("took", self.plugged(self.model, MOE_DISABLE="0").log)

    @each(LOADING)
    def test_a_layer_that_is_left_is_repacked_by_ggml(self, loading):
        """ggml's kernels for its own layout give other bits than its plain ones."""
        model = self.write(tiny_q4_k())
        steps = [*loading, *USUAL]
        without = {"MOE_CACHE": str(self.folder / "cache"), "MOE_COMPILER": "false"}
        self.assert_is_stock(model, "status 1", steps, **without)

    def test_no_repack_is_obeyed_for_its_model_alone(self):
        if ON_GPU:
            self.skipTest("--no-repack is about the CPU")
        run = self.compare(tiny_q4_k(), options=["repack=0"])
        self.assert_log(run, "took layers 0-1 as loaded: .*--no-repack")
        turn = ["prompt=8", self.write_lora(), "close"]
        run = self.plugged(self.model, [*turn, "repack=0", *turn, "repack=1", *turn])
        self.assert_log(run, "took", "step repack=0", "switched off", "took")
        self.assertEqual(run.log.count("as loaded"), 1)

    @each(["bare-op", "borrowed-functions"])
    def test_an_odd_question_gets_stocks_answer(self, question):
        steps = [question, "prompt=8"]
        ours, stock = self.plugged(self.model, steps), self.stock(self.model, steps)
        self.assertEqual(ours.numbers, stock.numbers)

    def test_the_hosts_log_gets_every_message(self):
        run = self.plugged(self.model, ["no-log", "prompt=8"])
        self.assertNotIn("moec", run.log)

    def test_a_model_that_is_only_measured(self):
        cache = self.folder / "cache"
        run = self.plugged(self.model, ["measure-only", "open"], MOE_CACHE=str(cache))
        self.assertNotIn("moec", run.log)
        self.assertFalse(cache.exists())

    def test_lora_takes_only_its_own_layers_away(self):
        steps = [self.write_lora([1]), "prompt=40", "generate=12"]
        run = self.compare(self.contents, steps)
        self.assertIn("took layer 0\n", run.log)
        self.assertIn("left layer 1 to ggml: a LoRA adapter", run.log)

    def test_lora_on_the_router_leaves_the_routing_to_ggml(self):
        steps = ["prompt=8", self.write_lora(matrix="ffn_gate_inp"), "prompt=40"]
        run = self.compare(self.contents, [*steps, "generate=12"])
        self.assertNotIn("to ggml", run.log)

    @each(LOADING)
    def test_lora_after_repacking_sees_the_original_weights(self, loading):
        # The warm-up clears the cache, so that nothing of moec's is left.
        steps = [*loading, "prompt=8", "delete", self.write_lora(), "warm-up"]
        steps += ["prompt=20", "generate=4"]
        ours = self.plugged(self.model, steps)
        self.assert_log(ours, "took layers 0-1", "left layers 0-1 to ggml: a LoRA")
        stock = self.stock(self.write(self.contents), steps)
        self.assert_same_bits(ours.logits[10:], stock.logits[10:])

    @each(LOADING)
    def test_graphs_that_alternate_end_up_with_ggml(self, loading):
        cycle = ["prompt=8", self.write_lora(), "prompt=8", "no-lora"]
        run = self.compare(self.contents, [*loading, *cycle * 4])
        self.assert_log(run, "took", "LoRA", "keeps needing the weights")

    def test_a_late_warm_up(self):
        steps = ["load-mode=none", "prompt=20", "warm-up", "prompt=20", "generate=8"]
        self.assertNotIn("keeps needing", self.compare(self.contents, steps).log)

    def test_a_callback_sees_the_values_inside_a_block(self):
        steps = ["observe", "prompt=8"]
        ours = self.assert_is_stock(self.model, "wanted outside", steps)
        self.assertEqual(len(ours.numbers), 2)
        self.assertEqual(ours.numbers, self.stock(self.model, steps).numbers)

    def test_a_saved_model_has_the_original_weights(self):
        saved = self.new_path(".gguf")
        run = self.plugged(self.model, ["load-mode=none", "prompt=8", f"save={saved}"])
        self.assertIn("took layers 0-1", run.log)
        for name, tensor in self.contents[1].items():
            self.assertTrue(
                np.asarray(tensor.blocks).tobytes() in saved.read_bytes(), name
            )

    def test_weights_are_not_overwritten_without_their_file(self):
        steps = ["load-mode=none", "load", "append", "prompt=8"]
        reason = "the model's file has changed"
        if ON_GPU:
            self.assert_is_stock(self.model, reason, steps)
        else:
            self.assert_log(self.compare(tiny("llama"), steps), f"as loaded: {reason}")

    def test_a_file_that_changed_is_an_error_and_no_misread(self):
        steps = ["load-mode=none", "prompt=8", "append", self.write_lora(), "prompt=8"]
        done = self.launch(self.model, "logits", steps, {"LD_PRELOAD": str(PLUGIN)})
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "(?s)has changed; load the model.*cannot decode")

    def test_reading_weights_whose_file_changed_aborts(self):
        steps = ["load-mode=none", "find-experts", "prompt=8", "append", "read=plain"]
        done = self.launch(self.model, "logits", steps, {"LD_PRELOAD": str(PLUGIN)})
        self.assertEqual(done.returncode, -signal.SIGABRT)
        self.assertIn("has changed; load the model", done.stderr)
