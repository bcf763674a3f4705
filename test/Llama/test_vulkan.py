"""What is particular to ggml-vulkan. With --target=vulkan, the other files run on
it too."""

from llama_case import ON_VULKAN, PLUGIN, LlamaTest, tiny


class Vulkan(LlamaTest):
    def setUp(self):
        if not ON_VULKAN:
            self.skipTest("this needs --target=vulkan")
        super().setUp()

    def test_a_model_in_many_buffers_with_experts_that_grow(self):
        self.environment["GGML_VK_SUBALLOCATION_BLOCK_SIZE"] = "300000"
        run = self.compare(tiny("gpt-oss"))
        self.assertIn("Vulkan0: took layers 0-1", run.log)
        self.assertNotIn("to ggml", run.log)

    def test_a_shared_expert_beside_the_block(self):
        """ggml reorders such nodes, and runs them with no barrier between."""
        run = self.compare(tiny("qwen35moe", merged_gate_up=True))
        self.assertIn("Vulkan0: took layers 0-1", run.log)

    def test_it_has_to_be_preloaded(self):
        model = self.write(tiny("gpt-oss"))
        run = self.stock(model, GGML_BACKEND_PATH=str(PLUGIN))
        self.assertRegex(run.log, "Vulkan0: left all layers to ggml: .*LD_PRELOAD")
        self.assert_same_bits(run.logits, self.stock(model).logits)
