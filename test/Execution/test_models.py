"""Whole blocks, router included."""

from dataclasses import replace

import numpy as np

from moec_testing.execution import ExecutionTest
from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor, write_split_gguf
from moec_testing.models import MoeModel
from moec_testing.testcase import each

SMALL = MoeModel(hidden=128, width=64, experts=16, used=4)


class Models(ExecutionTest):
    @each(FAMILIES)
    def test_family(self, model):
        inputs = {"x": self.normal(100, model.hidden)}
        self.compile(model, 100).check(inputs, tokens=[1])

    @each(["gpt-oss", "llama4", "nemotron_h_moe"])
    def test_family_with_supplied_ids(self, name):
        model = replace(FAMILIES[name], used=3)
        ids = self.rng.integers(-1, model.experts + 1, (100, model.used))
        ids[0] = [-1, 2, model.experts]
        inputs = self.routed_inputs(model, ids)
        self.compile(model, 100, external=True).check(inputs, tokens=[2])

    @each([(1, 1), (3, 3), (60, 4), (128, 8), (512, 22), (896, 16), (4096, 64)])
    def test_experts_and_slots(self, case):
        self.need_room_for(case[0])
        model = MoeModel(hidden=64, width=32, experts=case[0], used=case[1])
        self.compile(model, 24).check({"x": self.normal(24, 64)}, tokens=[1])

    @each(["bf16", "q8_0"])
    def test_router_format(self, name):
        model = replace(SMALL, formats={"ffn_gate_inp": name})
        self.compile(model, 70).check({"x": self.normal(70, 128)}, tokens=[1])

    def test_layers_of_different_formats(self):
        model = replace(SMALL, layers=4, dense_layers=1, formats={"2.ffn_down": "q5_0"})
        compiled = self.compile(model, 40)
        self.assertEqual(compiled.inspect()["layers"], [1, 2, 3])
        for layer in (1, 2, 3):
            compiled.check({"x": self.normal(40, 128)}, layer=layer)

    def test_split_model(self):
        shards = write_split_gguf(
            self.new_path(".gguf"), SMALL.metadata(), SMALL.tensors(), 3
        )
        self.compile(shards[0], 8).check({"x": self.normal(5, 128)})

    def test_imported_ir_with_other_weights(self):
        """An artifact holds no weights, so it serves any model of its shape."""
        ir = self.tool("moe-import", SMALL.write(self.new_path(".gguf")))
        other = replace(SMALL, seed=1).write(self.new_path(".gguf"))
        self.compile(ir, 8, weights=other).check({"x": self.normal(5, 128)})

    def test_router_with_its_own_input(self):
        model = replace(
            SMALL, architecture="smallthinker", keys={"expert_gating_func": 2}
        )
        inputs = {"x": self.normal(70, 128), "router_input": self.normal(70, 128)}
        self.compile(model, 70).check(inputs, tokens=[1])

    def test_ids_from_a_table(self):
        base = FAMILIES["deepseek4"]
        model = replace(base, keys={**base.keys, "hash_layer_count": 1})
        table = self.random_ids(model, 50)
        tensors = {"blk.0.ffn_gate_tid2eid.weight": Tensor.of_integers(table)}
        tokens = self.rng.integers(0, 50, 70)
        compiled = self.compile(model.write(self.new_path(".gguf"), tensors), 70)
        outputs = compiled.check({"x": self.normal(70, 128), "tokens": tokens}, [1])
        np.testing.assert_array_equal(outputs["ids"], table[tokens])

    def test_token_counts(self):
        """Counts near the powers of two, where one variant hands over to the next."""
        model = FAMILIES["qwen35moe"]
        counts = [1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 129]
        self.compile(model, 257).check({"x": self.normal(257, 128)}, counts)

    def test_chunks_under_a_workspace_limit(self):
        model = FAMILIES["qwen35moe"]
        limit = self.compile(model, 500).inspect()["workspace_bytes"] // 2
        compiled = self.compile(model, 500, f"--workspace-limit={limit}")
        self.assertLessEqual(compiled.inspect()["workspace_bytes"], limit)
        self.assertGreater(compiled.inspect()["chunks"], 1)
        compiled.check({"x": self.normal(499, 128)})
