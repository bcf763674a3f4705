"""Inputs that broke other engines. The runtime's own tests have those that need
its API: null pointers, aliasing and CUDA graphs."""

from dataclasses import replace

import numpy as np

from moec_testing import settings
from moec_testing.execution import ExecutionTest, take
from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.models import MoeModel
from moec_testing.testcase import each

SMALL = MoeModel(hidden=128, width=64, experts=4, used=2)
TOO_LARGE = "it takes gigabytes, so only the GPU suite runs it"


def sigmoid_router(guarded_sum):
    return f"""
    func.func @router(%logits: tensor<?x4xf32> {{moe.name = "x"}})
        -> (tensor<?x2xf32> {{moe.name = "weights"}}) {{
      %scores = moe.sigmoid %logits : tensor<?x4xf32>
      %bias = moe.weight "bias" : tensor<4xf32>
      %keys = moe.add %scores, %bias
          : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
      %order = moe.argsort desc %keys : tensor<?x4xf32> -> tensor<?x4xi32>
      %ids = moe.view %order offset 0 strides [16, 4]
          : tensor<?x4xi32> -> tensor<?x2xi32>
      %rows = moe.reshape %scores : tensor<?x4xf32> -> tensor<?x4x1xf32>
      %chosen = moe.get_rows %rows, %ids
          : (tensor<?x4x1xf32>, tensor<?x2xi32>) -> tensor<?x2x1xf32>
      %flat = moe.reshape %chosen : tensor<?x2x1xf32> -> tensor<?x2xf32>
      %sum = moe.sum_rows %flat : tensor<?x2xf32> -> tensor<?x1xf32>
      %divisor = {guarded_sum} : tensor<?x1xf32>
      %weights = moe.div %flat, %divisor
          : (tensor<?x2xf32>, tensor<?x1xf32>) -> tensor<?x2xf32>
      return %weights : tensor<?x2xf32>
    }}"""


class SuppliedIds(ExecutionTest):
    def test_duplicates_count_twice(self):
        inputs = self.routed_inputs(SMALL, [[0, 0], [0, 1], [0, -1]])
        inputs["x"][2] = inputs["x"][0]
        inputs["route_weights"][:] = 0.5
        compiled = self.compile(SMALL, 300, external=True)
        y = compiled.check(inputs, tokens=[2])["y"]
        self.assert_close(y[0], 2 * y[2], 1e-6)
        compiled.check_repeated(inputs, 300)

    def test_invalid_ids_contribute_zero(self):
        ids = [[-1, 2], [1, 2], [4, -5], [2**31 - 1, -(2**31)]]
        inputs = self.routed_inputs(SMALL, ids)
        inputs["x"][1] = inputs["x"][0]
        inputs["route_weights"][:2] = [[1, 1], [0, 1]]
        compiled = self.compile(SMALL, 300, external=True)
        y = compiled.check(inputs, tokens=[1])["y"]
        self.assert_close(y[0], y[1], 1e-6)
        self.assertFalse(y[2:].any())
        compiled.check_repeated(inputs, 300)
        compiled.check_repeated(take(inputs, slice(2, 4)), 300)

    @each(["llama", "gpt-oss", "llama4"])
    def test_weights_of_invalid_ids_do_not_matter(self, architecture):
        """Engines pad a batch with the id -1, and leave its weight unset."""
        model = replace(FAMILIES[architecture], experts=4, used=2)
        inputs = self.routed_inputs(model, [[-1, 2], [1, 4], [-1, -1]] * 100)
        weights = inputs["route_weights"].copy()
        weights[np.isin(inputs["ids"], [-1, 4])] = [np.nan, np.inf, -np.inf] * 133 + [0]
        compiled = self.compile(model, 300, external=True)
        for rows in (slice(1), slice(None)):
            spoiled = take(inputs | {"route_weights": weights}, rows)
            self.assert_same_bits(
                compiled.run(spoiled)["y"], compiled.run(take(inputs, rows))["y"]
            )


class Routers(ExecutionTest):
    def assert_chooses(self, model, logits, expected, bias=None):
        tensors = {
            "blk.0.ffn_gate_inp.weight": Tensor.of(np.eye(model.experts, model.hidden))
        }
        if bias:
            tensors["blk.0.exp_probs_b.bias"] = Tensor.of(bias)
        x = self.normal(100, model.hidden)
        x[:, : model.experts] = logits
        compiled = self.compile(model.write(self.new_path(".gguf"), tensors), 100)
        ids = compiled.check({"x": x}, tokens=[1])["ids"]
        self.assertEqual(ids.tolist(), [expected] * 100)

    def test_ties_go_to_the_lowest_ids(self):
        self.assert_chooses(replace(SMALL, experts=32, used=4), 0.25, [0, 1, 2, 3])

    def test_three_experts(self):
        self.assert_chooses(replace(SMALL, experts=3), [0, 2, 1], [1, 2])

    def test_masked_groups_are_minus_infinity(self):
        keys = {"expert_group_count": 2, "expert_group_used_count": 1}
        model = replace(SMALL, architecture="glm4moe", keys=keys)
        self.assert_chooses(model, 0, [0, 1], bias=[-1, -1, -2, -2])

    def test_sigmoid_implied_by_the_architecture(self):
        """Expert 0 scores 0.99 after a sigmoid and 0.68 after a softmax; the
        bias lifts expert 1 past it only when that scores 0.98, not 0.25."""
        model = replace(SMALL, architecture="glm4moe", used=1)
        self.assert_chooses(model, [5, 4, 2, 2], [1], bias=[0, 0.1, 0, 0])

    @each(
        {
            "added": ("moe.scale %sum by 1.0 plus 1.0e-20", 0.5),
            "clamped": ("moe.clamp %sum min 6.103515625e-5 max 0x7F800000", 6.783e-4),
        }
    )
    def test_epsilon_of_tiny_scores(self, case):
        guarded_sum, expected = case
        bias = write_gguf(self.new_path(".gguf"), {}, {"bias": Tensor.of([12] * 4)})
        compiled = self.compile(sigmoid_router(guarded_sum), 4, weights=bias)
        weights = compiled.run({"x": np.full((3, 4), -17, np.float32)})["weights"]
        self.assert_close(weights, np.full((3, 2), expected), 1e-4)


class Sizes(ExecutionTest):
    def test_no_tokens(self):
        outputs = self.compile(SMALL, 8).run({"x": self.normal(0, 128)})
        self.assertEqual((outputs["y"].shape, outputs["ids"].shape), ((0, 128), (0, 2)))

    def test_nine_tokens_in_an_exact_workspace(self):
        self.compile(SMALL, 9).check({"x": self.normal(9, 128)})

    def test_block_sum_beyond_f16(self):
        model = MoeModel(weights="q4_k")
        inputs = self.routed_inputs(model, self.random_ids(model, 100))
        inputs["x"][:, 32:64] = 3000
        self.compile(model, 100, external=True).check(inputs, tokens=[1])

    def test_more_pairs_than_a_grid_dimension(self):
        model = replace(SMALL, experts=16, used=8)
        compiled = self.compile(model, 8192)
        x = self.normal(8192, 128)
        whole = compiled.run({"x": x})
        for half in (slice(4096), slice(4096, None)):
            part = compiled.run({"x": x[half]})
            np.testing.assert_array_equal(whole["ids"][half], part["ids"])
            self.assert_close(whole["y"][half], part["y"], 1e-3)
        self.assert_close(whole["y"][-9:], compiled.reference({"x": x[-9:]})["y"], 3e-2)

    def test_activation_offsets_beyond_2_to_the_31(self):
        self.skip_on_cpu(TOO_LARGE)
        model = MoeModel(hidden=4096, width=128, experts=16, used=10)
        # A Vulkan buffer holds less than 4 GiB.
        flags = ["--workspace-limit=4000M"] if settings.is_vulkan() else []
        compiled = self.compile(model, 52_430, *flags)
        compiled.check_repeated({"x": self.normal(13, 4096)}, 52_430)

    @each({"q8_0": "!moe.quant<q8_0>", "bf16": "bf16"})
    def test_weight_offsets_beyond_2_to_the_31(self, element):
        self.skip_on_cpu(TOO_LARGE)
        name = element.removeprefix("!moe.quant<").removesuffix(">")
        tensor = Tensor.random(name, (257, 2048, 4096), self.rng)
        weights = write_gguf(self.new_path(".gguf"), {}, {"w": tensor})
        matrix = f"tensor<257x2048x4096x{element}>"
        graph = f"""
        func.func @product(%x: tensor<?x1x4096xf32> {{moe.name = "x"}},
            %ids: tensor<?x1xi32> {{moe.name = "ids"}}) -> tensor<?x1x2048xf32> {{
          %w = moe.weight "w" : {matrix}
          %y = moe.mul_mat_id %w, %x, %ids
              : ({matrix}, tensor<?x1x4096xf32>, tensor<?x1xi32>)
              -> tensor<?x1x2048xf32>
          return %y : tensor<?x1x2048xf32>
        }}"""
        compiled = self.compile(graph, 3000, weights=weights)
        inputs = {"x": self.normal(3, 1, 4096), "ids": np.int32([[256], [0], [255]])}
        compiled.check_repeated(inputs, 1, 3000)
